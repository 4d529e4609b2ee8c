"""A change to any one layer's weights that makes an engine poor fails its self-test, though the hashes are redone."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.bundle.helpers import FAILED, PASSED, Rows, redo_hashes, self_test
from tests.bundle.real_networks import REAL_KINDS
from tests.bundle.small_networks import KINDS
from tests.targets.engines import build
from workbench.measure.accuracy import AccuracyAccumulator, Evaluation, run_each
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import Reference
from workbench.targets.registry import target_named
from workbench_resources.ort_cpu.engine import Engine

# Its ties are so many that the engine is poor to begin with.
SEGNET_INT8 = ("segnet", "int8")
NEAR_THE_LIMIT = pytest.mark.xfail(
    reason="an int8 engine that is only fair can turn poor by a change that is no larger than its rounding noise",
    raises=AssertionError,
    strict=False,
)


def noisy(weights, strength):
    return weights + strength * np.sqrt(np.mean(weights**2)) * np.random.default_rng(7).normal(size=weights.shape)


def shrunk(weights, strength):
    return weights * (1 - strength)


def one_row(weights, strength):
    """Only the largest row along the first long axis."""
    changed = weights.copy()
    rows = np.squeeze(changed)
    rows[np.abs(rows).reshape(len(rows), -1).sum(axis=1).argmax()] *= 1 - strength
    return changed


class Victim:
    """An `ort-cpu` bundle, whose engine is its `model.onnx`."""

    def __init__(self, folder, model, data, precision, **facts):
        self.bundle, self._signature = folder / "bundle", signature_of(model)
        engine = build(model, target_named("ort-cpu"), folder / "engine", precision, samples=data)
        engine.export(self.bundle, samples=data, **facts)
        self._rows, self._examination = data.read(0, data.count), Evaluation(data, "validation")
        self._expected = run_each(self._signature, Reference(model).run, self._rows, 1)
        self._judge = self._examination.judge(model, self._expected[0])
        self._stored = onnx.load(self.bundle / "model.onnx")
        makers = {node.output[0]: node.input[0] for node in self._stored.graph.node if "Dequantize" in node.op_type}
        weighted = (node for node in self._stored.graph.node if node.op_type in ("Conv", "Gemm", "MatMul", "LSTM"))
        names = [makers.get(name, name) for node in weighted for name in node.input[1 : 2 + (node.op_type == "LSTM")]]
        self.layers = [tensor for tensor in self._stored.graph.initializer if tensor.name in names]

    def change(self, tensor, how, strength):
        weights = numpy_helper.to_array(tensor)
        changed = how(weights.astype(float), strength)
        changed = changed.round().clip(-127, 127) if weights.dtype == np.int8 else changed
        tensor.CopyFrom(numpy_helper.from_array(changed.astype(weights.dtype), tensor.name))
        onnx.save(self._stored, self.bundle / "model.onnx")
        tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))

    def quality(self):
        tally, actual = AccuracyAccumulator(self._judge, self._examination), Engine(self.bundle, 1).run
        for index, pair in enumerate(
            zip(self._expected, run_each(self._signature, actual, self._rows, 1), strict=True)
        ):
            tally.add(index, *pair)
        return tally.result("cpu").grade.quality

    def outcome(self):
        redo_hashes(self.bundle)
        return self_test(self.bundle)[-1]

    def just_poor(self, tensor, how, low=2.0**-11, high=2.0, steps=7):
        """Make the weakest change that leaves the engine poor. False if even the strongest does not."""
        self.change(tensor, how, high)
        if self.quality() != "poor":
            return False
        for _ in range(steps):
            self.change(tensor, how, middle := (low * high) ** 0.5)
            low, high = (low, middle) if self.quality() == "poor" else (middle, high)
        self.change(tensor, how, high)
        return True


@pytest.mark.sweep(2)
@pytest.mark.parametrize("how", [noisy, shrunk, one_row])
@pytest.mark.parametrize(
    ("kind", "precision"), [(kind, each) for kind in KINDS for each in ("fp32", "int8") if (kind, each) != SEGNET_INT8]
)
def test_a_change_that_is_just_enough_fails_in_each_layer(tmp_path, kind, precision, how):
    victim = Victim(tmp_path, *KINDS[kind](tmp_path), precision)
    assert victim.quality() in ("good", "fair")
    assert victim.outcome() == PASSED
    outcomes = {tensor.name: victim.outcome() for tensor in victim.layers if victim.just_poor(tensor, how)}
    assert set(outcomes.values()) == {FAILED}, outcomes
    # Scaling a layer, or one row of it, need not change any answer.
    assert len(outcomes) == len(victim.layers) >= 3 or how is not noisy


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    ("kind", "precision"),
    [*((kind, "fp32") for kind in REAL_KINDS), pytest.param("resnet18", "int8", marks=NEAR_THE_LIMIT)],
)
def test_each_layer_of_a_real_network_fails_the_test_before_it_makes_the_engine_poor(tmp_path, kind, precision):
    model, data, steps = REAL_KINDS[kind]()
    data = Rows(**data.read(0, 40)) if (kind, precision) == ("resnet18", "fp32") else data
    victim, missed = Victim(tmp_path, model, data, precision, preprocessing=steps), []
    assert victim.quality() in ("good", "fair")
    assert victim.outcome() == PASSED
    assert len(victim.layers) >= 3
    for tensor in victim.layers:
        for strength in 2.0 ** np.arange(-9 if precision == "fp32" else -6, 2):
            victim.change(tensor, noisy, strength)
            if victim.outcome() == FAILED:
                break
        print(tensor.name, strength, quality := victim.quality())
        # Where that is already poor, a weaker change may be too.
        if quality == "poor" and victim.just_poor(tensor, noisy, strength / 4, strength, steps=3):
            missed += [tensor.name] * (victim.outcome() != FAILED)
    assert missed == []
