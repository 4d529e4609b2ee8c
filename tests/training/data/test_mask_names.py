import numpy as np
import pytest
from PIL import Image

from tests.support import write_network
from tests.training.data.support import save, shapes
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.training.data.records import TrainingData
from workbench.training.planning import Planner
from workbench.training.requests import TrainingRequest

NAMES = ("ground", "cat", "dog")


@pytest.mark.parametrize(("order", "names"), [((0, 1, 2), NAMES), ((2, 0, 1), ("0", "1", "2"))])
def test_masks_take_the_network_s_names_only_if_it_answers_as_they_do(tmp_path, order, names):
    """The network finds the nearest of the three levels of red, at half the size of its input."""
    text = "g (float[N,3,32,48] x) => (float[N,3,16,24] y) { y = Conv<strides=[2, 2]>(x, w, b) }"
    levels, weight = np.array([0, 100, 200]) / 255, np.zeros((3, 3, 1, 1))
    weight[:, 0, 0, 0] = levels
    model = read_onnx(write_network(tmp_path / "net.onnx", text, {"w": weight, "b": -(levels**2) / 2}))
    for index in range(6):
        picture, classes = shapes(index)
        save(picture, tmp_path / "data" / "images" / f"{index}.png")
        save(Image.fromarray(np.uint8(order)[classes]), tmp_path / "data" / "masks" / f"{index}.png")
    request = TrainingRequest(data=TrainingData(location=str(tmp_path / "data")))
    plan = Planner(model, request, NAMES, np.zeros(0, np.uint64), Reporter()).plan(
        PRESETS["unit"], is_known=True, frozen=()
    )
    assert plan.class_names == names
