"""Real plans from the real TensorRT-RTX, which builds with no GPU."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.support import network, real_file
from tests.targets.engines import build, residual_cnn
from workbench import Cancelled, InputError, WorkbenchError
from workbench.jobs.reporter import Reporter
from workbench.network.graph import pin_shape
from workbench.network.importers.reading import read_network
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace
from workbench.targets.backend import LayersRefused
from workbench.targets.blockers import find_blockers
from workbench.targets.tensorrt.spec import RTX_TARGET, TARGET
from workbench_resources.tensorrt.build import Watcher, build_plan, parse
from workbench_resources.tensorrt.library import load_library, plain
from workbench_resources.tensorrt.settings import RTX, Settings

pytestmark = pytest.mark.usefixtures("rtx", "no_gpu")


def repaired(location):
    model, _ = read_network(str(location), Reporter())
    for finding in find_blockers(model, RTX_TARGET):
        model = apply_edit(model, Replace(layer=finding.layer, replacement=finding.replacements[0]))
    return model


NETWORKS = {
    "yaw agent": lambda folder: repaired(real_file("matlab/yaw_ddpg_agent_scaling3.mat")),
    "cart-pole policy": lambda folder: repaired("sample:cartpole"),
    "residual CNN": residual_cnn,
}


def run_bundle(bundle, *arguments):
    done = subprocess.run([sys.executable, "run.py", *arguments], cwd=bundle, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, each) for name in NETWORKS for each in ("fp32", "fp16", "int8")]
    + [("residual CNN", "tf32"), ("residual CNN", "bf16")],
)
def test_a_plan_builds_with_its_precision_in_the_graph(rtx, tmp_path, name, precision):
    built = build(NETWORKS[name](tmp_path), RTX_TARGET, tmp_path / "engine", precision)
    assert built.outcome.ran_on == ""
    assert built.outcome.ran_in.startswith(precision)
    assert built.outcome.run_note.startswith("Built for compute capability 8.0, 8.6, 8.9, 12.0, 12.1, and not run.")
    assert built.outcome.size_bytes == (built.folder / "engine.plan").stat().st_size > 0
    # What TensorRT itself has made of the file that it was given.
    parsed = parse(load_library(RTX), built.folder / Settings.read(built.folder).network)
    layers = [parsed.network.get_layer(index) for index in range(parsed.network.num_layers)]
    first = next(each for each in layers if each.type in (rtx.LayerType.CONVOLUTION, rtx.LayerType.MATRIX_MULTIPLY))
    assert any(each.type == rtx.LayerType.QUANTIZE for each in layers) == (precision == "int8")
    assert first.get_output(0).dtype == {"fp16": rtx.float16, "bf16": rtx.bfloat16}.get(precision, rtx.float32)


@pytest.mark.parametrize("name", NETWORKS)
def test_fp8_is_for_the_generations_that_have_it(rtx, tmp_path, name):
    built = build(NETWORKS[name](tmp_path), RTX_TARGET, tmp_path / "engine", "fp8")
    assert built.outcome.ran_in.startswith("fp8")
    assert built.outcome.run_note.startswith("Built for compute capability 8.9, 12.0, 12.1, and not run.")
    parsed = parse(load_library(RTX), built.folder / Settings.read(built.folder).network)
    network = parsed.network
    assert rtx.fp8 in [network.get_layer(index).get_output(0).dtype for index in range(network.num_layers)]


def test_the_plan_is_for_the_generations_that_the_user_picks(tmp_path):
    model = residual_cnn(tmp_path)
    one, two = (build(model, RTX_TARGET, tmp_path / x, "fp16", compute_capabilities=x) for x in ("7.5", "8.6, 12.0"))
    with pytest.raises(LayersRefused, match=r"hidden \(Gemm\): TensorRT-RTX refuses it: Cannot.*\nBuild it in fp16"):
        build(model, RTX_TARGET, tmp_path / "fp32", compute_capabilities="7.5")
    assert one.outcome.run_note.startswith("Built for compute capability 7.5,")
    assert (one.folder / "engine.plan").read_bytes() != (two.folder / "engine.plan").read_bytes()
    with pytest.raises(InputError, match=r"bf16 needs compute capability 8\.0"):
        build(model, RTX_TARGET, tmp_path / "bf16", "bf16", compute_capabilities="7.5")
    with pytest.raises(InputError, match=r"builds for no compute capability '9\.0'"):
        build(model, RTX_TARGET, tmp_path / "hopper", compute_capabilities="8.6,9.0")


def test_open_axes_become_an_optimization_profile(tmp_path):
    model = residual_cnn(tmp_path, "H,W")
    pin_shape(model.graph.inputs[0], ("N", 3, 8, 8))
    built = build(model, RTX_TARGET, tmp_path / "a", batch=2, min_shapes="image=1x3x4x4", max_shapes="image=4x3x32x32")
    assert Settings.read(built.folder).shapes == {"image": [[1, 3, 4, 4], [2, 3, 8, 8], [4, 3, 32, 32]]}
    assert built.export(tmp_path / "bundle").shape_ranges == {"image": ((1, 3, 4, 4), (4, 3, 32, 32))}
    built = build(residual_cnn(tmp_path), RTX_TARGET, tmp_path / "b", batch=2, max_batch=16)
    assert Settings.read(built.folder).shapes == {"image": [[1, 3, 8, 8], [2, 3, 8, 8], [16, 3, 8, 8]]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_batch": 1}, "measured at 2 × 3 × 8 × 8, which does not lie between"),
        ({"max_shapes": "image=2x3x16x16"}, "fixes axis 2 of 'image' at 8"),
        ({"max_batch": 8, "max_shapes": "image=2x3x8x8"}, "from 1 to 8, but max_shapes gives 'image' a batch of 2"),
        ({"max_batch": 8, "min_shapes": "image=2x3x8x8"}, "from 1 to 8, but min_shapes gives 'image' a batch of 2"),
        ({"max_shapes": "imag=2x3x8x8"}, "Did you mean 'image'"),
        ({"min_shapes": "1x3x8x8"}, "must be like image=1x3x128x128"),
    ],
)
def test_a_range_that_cannot_be_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        build(residual_cnn(tmp_path), RTX_TARGET, tmp_path / "engine", batch=2, **options)


def test_every_layer_that_it_cannot_take_is_a_finding_by_name(tmp_path):
    text = """g(float[2,4,4] x, double[2,4] d, uint8[2,4] u) => (a, b, c, e, f, g) {
        [odd] a = mine.Odd(x)  [det] b = Det(x)  [wide] c = Relu(d)  [bytes] e = Add(u, u)
        [round] q = QuantizeLinear(x, scale, three)  [back] f = DequantizeLinear(q, scale, three)
        [crop] g = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(x, roi, scales)
    }"""
    weights = {"roi": [0.0, 0, 0, 1, 1, 1], "scales": [1.0, 2, 2]}
    weights |= {"scale": np.full(4, 0.1), "three": np.full(4, 3, np.int8)}  # No one offset serves all channels.
    found = {each.layer: each for each in find_blockers(network(tmp_path, text, weights, domains=["mine"]), RTX_TARGET)}
    assert list(found) == ["odd", "det", "wide", "bytes", "round", "back", "crop"]
    assert found["det"].reason == "TensorRT-RTX has no Det."
    assert found["wide"].replacements == found["bytes"].replacements == ("float32",)
    assert "zero point is not 0" in found["round"].reason
    # No rule of ours knows this one. It is the parser's own answer.
    assert found["crop"].reason.startswith("TensorRT-RTX refuses it: ")
    assert ".cpp" not in found["crop"].reason
    assert found["crop"].replacements


@pytest.mark.parametrize(
    ("text", "layer", "reason"),
    [
        ("g(float[1,4] x) => (float[1,4] y) {[fine] a = Relu(x) [odd] y = mine.Odd(a)}", "odd", "has no Odd."),
        (
            "g(float[1,4,4] x, float[1,1,4] s) => (int64[N,3] y) {[it] a = Relu(x) [keep] y = NonMaxSuppression(a, s)}",
            "keep",
            "has no runners that implement it.",
        ),
        ("g(float[1,4] x, int64[2] to) => (float[A,B] y) {y = Reshape(x, to)}", "to", "when it is built."),
    ],
    ids=["parser", "builder", "profile"],
)
def test_what_the_build_refuses_is_tied_to_the_users_layer(tmp_path, text, layer, reason):
    with pytest.raises(LayersRefused) as raised:
        build(network(tmp_path, text, domains=["mine"]), RTX_TARGET, tmp_path / "engine")
    (finding,) = raised.value.findings
    assert finding.layer == layer
    assert finding.reason.endswith(reason)


def test_an_internal_error_keeps_its_words():
    said = "[a.cpp::f::4] Error Code 2: Internal Error (Assertion m.contains(op) failed.  In f at /_src/a.cpp:4)"
    assert plain(said) == "Assertion m.contains(op) failed."


def test_the_rules_agree_with_the_parser(rtx):
    from workbench.targets.tensorrt.rules import _ABSENT

    library = load_library(RTX)
    network = rtx.Builder(library.logger).create_network(0)
    parser = rtx.OnnxParser(network, library.logger)
    assert all(onnx.defs.has(op) and not parser.supports_operator(op) for op in _ABSENT)


def test_the_monitor_reports_progress_and_cancels(tmp_path):
    class Impatient(Reporter):
        def __init__(self, patience):
            self.patience, self.seen = patience, []

        def on_cancel(self, stop):
            self.stop = stop

        def progress(self, message, done=0, total=0):
            self.seen += [done / total] if total else []
            if total and done / total > self.patience:
                self.stop()

    whole, stopped = Impatient(1), Impatient(0.2)
    build(residual_cnn(tmp_path), RTX_TARGET, tmp_path / "whole", reporter=whole)
    assert whole.seen == sorted(whole.seen)
    assert len(set(whole.seen)) > 10
    with pytest.raises(Cancelled):
        build(residual_cnn(tmp_path), RTX_TARGET, tmp_path / "stopped", reporter=stopped)
    assert stopped.seen[-1] < 0.4 < whole.seen[-1]
    assert not (tmp_path / "stopped" / "engine.plan").exists()


def test_a_plan_that_is_cut_short_or_of_another_version_says_so_and_is_rebuilt_from_the_bundle(tmp_path):
    built, bundle = build(residual_cnn(tmp_path), RTX_TARGET, tmp_path / "engine"), tmp_path / "bundle"
    built.export(bundle)
    with pytest.raises(WorkbenchError, match="This machine has no NVIDIA GPU"):
        built.open()
    status, said = run_bundle(bundle, "--self-test")
    assert (status, "no NVIDIA GPU" in said) == (3, True)

    for folder in (built.folder, bundle):
        (folder / "engine.plan").write_bytes((folder / "engine.plan").read_bytes()[:5000])
    with pytest.raises(WorkbenchError, match=r"The plan is cut short or damaged\.\nRebuild it"):
        built.open()
    status, said = run_bundle(bundle, "--self-test")
    assert (status, "python run.py --rebuild" in said) == (1, True)
    status, said = run_bundle(bundle, "--rebuild", "--self-test")
    assert (status, "Built for this machine." in said, "no NVIDIA GPU" in said) == (3, True, True)
    assert (bundle / "local" / "engine.plan").stat().st_size == built.outcome.size_bytes

    origin = bundle / "local" / "plan.json"
    origin.write_text(json.dumps(json.loads(origin.read_text()) | {"version": "1.4.0.76"}))
    status, said = run_bundle(bundle, "--self-test")
    assert status == 3
    assert said.startswith("The plan was built by TensorRT-RTX 1.4.0.76, and this machine has 1.")
    assert "python run.py --rebuild" in said


def test_with_no_tensorrt_a_build_is_an_error_unless_it_is_left_to_the_board(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    load_library.cache_clear()
    with pytest.raises(
        WorkbenchError, match=r"(?s)TensorRT is not installed.*Build on the board.*pip install tensorrt-cu13"
    ):
        build(residual_cnn(tmp_path), TARGET, tmp_path / "here")
    built = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", "fp16", on_board=True)
    assert (built.outcome.ran_on, built.outcome.ran_in) == ("", "fp16")
    manifest = built.export(tmp_path / "bundle")
    assert manifest.requires.python_packages == ("numpy", "tensorrt>=10.3", "cuda-bindings==12.*")
    assert "engine.plan" not in manifest.files


@pytest.mark.parametrize("options", [{}, {"max_batch": 4}])
def test_an_input_that_is_also_an_output_builds_under_the_name_that_the_parser_gives_it(tmp_path, options):
    model = network(tmp_path, "g(float[N,4] x) => (float[N,4] y, float[N,4] x) {y = Relu(x)}")
    folder = build(model, RTX_TARGET, tmp_path / "engine", **options).folder
    settings = Settings.read(folder)
    parsed = parse(load_library(RTX), folder / settings.network)
    assert settings.inputs_in_plan == {parsed.network.get_input(0).name: "x"} == {"__x": "x"}
    assert [parsed.network.get_output(index).name for index in range(2)] == ["y", "x"]
    assert (folder / "engine.plan").stat().st_size > 0


def test_a_version_compatible_build_with_no_lean_runtime_says_what_to_install(tmp_path, monkeypatch):
    """TensorRT-RTX has the flag and no lean runtime, so it fails as TensorRT does without that wheel."""
    library, settings = load_library(RTX), Settings(RTX, version_compatible=True, compute_capabilities=["8.6"])
    monkeypatch.setattr(library, "cuda", 13)
    network(tmp_path, "g(float[1,4] x) => (float[1,4] y) {y = Relu(x)}")
    with pytest.raises(RuntimeError, match=rf'pip install "tensorrt-lean-cu13-libs=={library.version}"'):
        build_plan(library, tmp_path / "network.onnx", settings, Watcher())
