import numpy as np
import pytest

from tests.support import network
from workbench import InputError
from workbench.data.array_samples import ArraySamples
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, Evaluation, measure_accuracy
from workbench.measure.latency import summarize_times
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.ort_cpu.spec import TARGET

SHIFT = "g (float[N,2] x) => (float[N,2] y) { y = Add(x, shift) }"
SCORES = np.array([[3, 0], [1, 0], [0, 1], [0, 4], [5, 0]])


def accuracy_of(tmp_path, shift, **arrays):
    """A real engine, of a network that is off by `shift` from the one that it is compared with."""
    spec = TARGET.engine_spec("fp32", 2)
    build_engine(simplify(network(tmp_path, SHIFT, {"shift": shift})), TARGET, spec, tmp_path / "engine", Reporter())
    model = network(tmp_path, SHIFT, {"shift": [0.0, 0.0]})
    np.savez(tmp_path / "data.npz", x=SCORES, **arrays)
    samples = ArraySamples(tmp_path / "data.npz", signature_of(model), PRESETS["none"])
    with load_backend(TARGET).open(tmp_path / "engine", spec) as runner:
        return measure_accuracy(model, [Candidate(runner, 2)], Evaluation(samples, "validation"), Reporter())[0]


def test_agreement_top1_and_error(tmp_path):
    found = accuracy_of(tmp_path, [0.0, 2.0], labels=[0, 0, 1, 0, 1])
    assert (found.samples, found.agreement, found.top1, found.reference_top1) == (5, 80, 40, 60)
    (error,) = found.outputs
    assert (error.largest, error.mean, error.not_finite) == (2, 1, 0)
    assert error.snr_db == pytest.approx(10 * np.log10(52 / 20))


def test_a_policy_has_no_agreement_and_nan_is_counted(tmp_path):
    found = accuracy_of(tmp_path, [0.0, np.nan])
    assert (found.agreement, found.top1, found.outputs[0].not_finite, found.largest_error) == (None, None, 5, np.inf)


def test_a_label_beyond_the_classes_is_named(tmp_path):
    with pytest.raises(InputError, match="row 3 is labelled 2, but the network has only 2 classes"):
        accuracy_of(tmp_path, [0.0, 0.0], labels=[1, 1, 1, 2, 1])


def test_percentiles_come_from_all_the_runs():
    latency = summarize_times(np.random.default_rng(0).permutation(1001).tolist(), 3, "cpu", None)
    assert (latency.p50_ms, latency.p99_ms, latency.runs) == (500, 990, 1001)
    assert latency.quantiles_ms == tuple(range(0, 1001, 5))
