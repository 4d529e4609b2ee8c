from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import network, workbench, write_network
from workbench import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.emulation import Emulator
from workbench.precision.pipeline import TRAINED_FOR, Mix, simplified_fp32, write_mix
from workbench.precision.settings import Calibration
from workbench.targets.registry import target_named
from workbench.training.module.network import TrainableNetwork
from workbench.training.qat.rounding import HeldSamples, find_rounding
from workbench.training.qat.simulation import Int8Simulation
from workbench.training.qat.student import prepare
from workbench.training.settings import TrainingSettings

MOBILE = """
mobile (float[N, 8, 6, 6] x) => (float[N, 4] y) {
    a = Conv(x, expand, expand_bias)
    b = HardSwish(a)
    c = Conv<group=16, pads=[1, 1, 1, 1]>(b, depthwise)
    d = Relu(c)
    pooled = GlobalAveragePool(d)
    e = Conv(pooled, gate)
    f = HardSigmoid(e)
    g = Mul(d, f)
    h = Conv(g, project)
    i = Flatten(h)
    y = Gemm(i, dense)
}
"""


def mobile_weights():
    """The channels differ in size by a factor of 30, so that smoothing has work."""
    random, sizes = np.random.default_rng(0), np.geomspace(0.1, 3, 16)[:, None, None, None]
    return {
        "expand": random.normal(size=(16, 8, 1, 1)) * sizes / 3,
        "expand_bias": np.ones(16),
        "depthwise": random.normal(size=(16, 1, 3, 3)) / 3,
        "gate": random.normal(size=(16, 16, 1, 1)) / 8,
        "project": random.normal(size=(8, 16, 1, 1)) / sizes.reshape(1, 16, 1, 1) / 4,
        "dense": random.normal(size=(288, 4)) / 17,
    }


@pytest.fixture
def mobile(tmp_path):
    samples = {"x": np.random.default_rng(1).normal(1, 1, (64, 8, 6, 6)).astype(np.float32)}
    model = network(tmp_path, MOBILE, mobile_weights())
    module = TrainableNetwork(model)
    simulation = Int8Simulation(module, module.as_inputs(samples)).eval()
    simulation.rounding = find_rounding(model, samples)
    return model, simulation, samples


def in_int8(model, samples, *, plain):
    calibration = Calibration(ranges=calibrate(model, HeldSamples(samples), Reporter()), method="mse")
    written = simplified_fp32(model)
    return written, write_mix(written, Mix("int8", {}, target_named("ort-cpu").scheme, calibration, plain))


def test_the_simulation_errs_about_as_much_as_the_engine(mobile):
    model, simulation, samples = mobile
    expected = Reference(model).run(samples)["y"]
    exact, rounded = (each.detach().numpy() for each in simulation(torch.tensor(samples["x"])))
    engine = Emulator(in_int8(model, samples, plain=True)[0]).run(samples)["y"]
    assert exact == pytest.approx(expected, abs=1e-4)
    assert 0.5 < np.std(rounded - expected) / np.std(engine - expected) < 2
    # The gate's pooling does not keep the depthwise layer's result from having a scale for each channel.
    assert [len(steps.sizes) for steps in simulation.rounding.tensors["d"]] == [16]


def test_the_written_network_computes_what_was_trained_and_a_checkpoint_keeps_the_rounding(mobile):
    model, simulation, samples = mobile
    with torch.no_grad():
        for weight in simulation.parameters():
            weight.mul_(1.1)
    exact, rounded = simulation(torch.tensor(samples["x"]))
    trained = simulation.to_onnx()
    assert Reference(trained).run(samples)["y"] == pytest.approx(exact.detach().numpy(), abs=1e-4)
    assert [node.name for node in trained.graph] == [node.name for node in model.graph]

    module = TrainableNetwork(model)
    resumed = Int8Simulation(module, module.as_inputs(samples)).eval()
    resumed.load_state_dict(simulation.state_dict())
    assert torch.equal(resumed(torch.tensor(samples["x"]))[1], rounded)


def test_the_mark_leaves_the_predicted_exclusions_out_until_the_network_is_trained_again(mobile):
    model, _, samples = mobile
    usual = in_int8(model, samples, plain=False)[1]
    model.metadata_props[TRAINED_FOR] = "int8"
    assert set(usual.int8_layers) < set(in_int8(model, samples, plain=False)[1].int8_layers)
    assert TRAINED_FOR not in TrainableNetwork(model).to_onnx().metadata_props


def test_only_changed_weights_earn_the_mark(mobile):
    model, _, samples = mobile
    student = prepare(
        model,
        SimpleNamespace(
            settings=TrainingSettings(),
            read_samples=lambda count: {"x": samples["x"][:count]},
            frozen=(),
            reporter=Reporter(),
            summary=SimpleNamespace(training_count=64),
        ),
    )
    assert TRAINED_FOR not in student.to_onnx().metadata_props
    with torch.no_grad():
        next(student.module.parameters()).mul_(1.01)
    assert student.to_onnx().metadata_props[TRAINED_FOR] == "int8"


def test_training_needs_no_labels_and_lowers_the_engines_error(tmp_path):
    """The outputs lean on the difference of two like channels, which a third tells better."""
    random = np.random.default_rng(0)
    first = random.normal(size=(16, 16))
    first[:, 1], first[:, 2] = first[:, 0] + first[:, 2] / 30, np.abs(first[:, 0]).sum() / 16 * first[:, 2]
    second = random.normal(size=(16, 16)) / 4
    second[0], second[1] = -3, 3
    weights = {"first": first, "second": second, "last": random.normal(size=(16, 2)) / 4}
    text = "g (float[N, 16] x) => (float[N, 2] y) { a = Gemm(x, first) b = Gemm(a, second) y = Gemm(b, last) }"
    project, samples = tmp_path / "p.wbproj", {"x": random.normal(size=(400, 16)).astype(np.float32)}
    np.save(tmp_path / "x.npy", samples["x"])
    workbench("new", write_network(tmp_path / "g.onnx", text, weights), "-o", project)
    workbench("data", project, "--calibration", tmp_path / "x.npy")
    run = workbench("train", project, "--for", "int8", "--epochs", 15, "--json")
    assert run["score"] < 0.9 * run["score_before"]
    assert workbench("build", project, "--target", "ort-cpu", "--precision", "int8", "--json")


def test_a_narrow_training_precision_is_refused(workspace):
    workspace.set_source("sample:digits").result()
    with pytest.raises(InputError, match="cannot run in bf16"):
        workspace.train(settings={"precision": "bf16"}, goal="int8").result()
