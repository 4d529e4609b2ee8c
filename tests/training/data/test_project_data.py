import numpy as np
import pytest

from tests.support import write_network
from workbench.data.loading import open_dataset
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.training.data.records import TrainingData
from workbench.training.data.scanning import scan
from workbench.training.project_data import datasets_of

CLASSES = np.arange(30) % 3


@pytest.mark.parametrize(
    ("targets", "has_labels"),
    [
        ({"labels": np.array(["apple", "Pear", "plum"])[CLASSES]}, True),
        ({"labels": np.eye(3)[CLASSES]}, True),
        ({"y": CLASSES}, False),
        ({"targets": np.linspace(2, 3, 90).reshape(30, 3)}, False),
    ],
)
def test_the_arrays_that_a_run_learns_from_become_the_data_of_its_engines(tmp_path, targets, has_labels):
    network = write_network(tmp_path / "net.onnx", "g (float[N,3] state) => (float[N,3] out) { out = Tanh(state) }")
    signature, steps = signature_of(read_onnx(network)), Preprocessing()
    rows = np.stack([CLASSES, np.arange(30), np.ones(30)], 1).astype(np.float32)
    np.savez(path := tmp_path / "data.npz", X=rows, **targets)
    split = scan(TrainingData(location=str(path)), None, signature, steps, (), Reporter())
    found = datasets_of(split, signature)
    for dataset, side in ((found.calibration, split.training), (found.validation, split.validation)):
        samples = open_dataset(dataset, signature, steps)
        np.testing.assert_array_equal(samples.read(0, samples.count)["state"], rows[side.used])
        np.testing.assert_array_equal(samples.labels, CLASSES[side.used] if has_labels else None)
