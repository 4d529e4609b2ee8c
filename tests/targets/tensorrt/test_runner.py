"""The `tensorrt` target on a stand-in for its GPU. `test_bindings.py` holds that stand-in to the real bindings."""

import ast
import hashlib
import json
import runpy
import sys
from contextlib import closing

import numpy as np
import pytest

from tests.bundle.helpers import needs_tritonclient, served
from tests.support import network
from tests.targets.engines import build, residual_cnn
from workbench import InputError, WorkbenchError
from workbench.network.graph import inputs_of
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import random_inputs
from workbench.targets.backend import load_backend
from workbench.targets.tensorrt.spec import RTX_TARGET, TARGET
from workbench_resources import RESOURCES
from workbench_resources.tensorrt.engine import Engine
from workbench_resources.tensorrt.layers import read_layers
from workbench_resources.tensorrt.library import load_library
from workbench_resources.tensorrt.settings import Settings


def test_runs_replay_one_graph_until_the_shape_changes(board, tmp_path):
    model = residual_cnn(tmp_path)
    built = build(model, TARGET, tmp_path / "engine", batch=2, max_batch=4)
    assert (built.outcome.ran_on, built.outcome.ran_in, built.outcome.notes) == ("Stand-in GPU", "fp32", ())
    with built.open() as runner:
        for seed, (batch, launches) in enumerate([(2, 0), (2, 1), (4, 1), (4, 2), (1, 2)]):
            inputs = random_inputs(inputs_of(model), batch, seed)
            np.testing.assert_allclose(runner.run(inputs)["scores"], Reference(model).run(inputs)["scores"], atol=1e-5)
            assert board.launches == launches
        assert (runner.time(inputs, 3), board.launches) == ([0.25] * 3, 6)
        with pytest.raises(InputError, match=r"has shape \[5, 3, 8, 8\], but the plan takes from \[1, 3, 8, 8\] to"):
            runner.run(random_inputs(inputs_of(model), 5))
        assert {layer.layers: layer.ms for layer in runner.profile(inputs, 4)}["second",] == 0.5
    with build(model, TARGET, tmp_path / "plain", cuda_graph=False).open() as runner:
        runner.time(inputs, 3)
    assert board.launches == 6


def test_an_input_that_is_also_an_output_goes_in_and_comes_out_under_its_own_name(board, tmp_path):
    model = network(tmp_path, "g(float[N,2] x) => (float[N,2] y, float[N,2] x) {y = Relu(x)}")
    with build(model, TARGET, tmp_path / "engine", max_batch=4).open() as runner:
        for rows in ([[1, -2]], [[-3, 4]], [[5, -6], [-7, 8]]):
            outputs = runner.run({"x": np.float32(rows)})
            assert (outputs["x"].tolist(), outputs["y"].tolist()) == (rows, np.maximum(rows, 0).tolist())
        with pytest.raises(InputError, match="The input 'x' has shape"):
            runner.run({"x": np.zeros((5, 2), np.float32)})


def test_tensorrt_rtx_compiles_before_a_graph_records_and_keeps_its_kernels(board, rtx, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", board.trt)
    model = network(tmp_path, "g(float[N,2] x) => (float[N,2] y) {y = Relu(x)}")
    built = build(model, RTX_TARGET, tmp_path / "engine", max_batch=4)
    (kept,), files = (tmp_path / "cache" / "tensorrt").iterdir(), sorted(built.folder.rglob("*"))

    def kept_after_a_run(batch):
        with built.open() as runner:
            runner.run({"x": np.ones((batch, 2), np.float32)})
            assert runner.engine.uses_graph
        return kept.read_bytes()

    assert kept_after_a_run(3) == b"kernels;[(1, 2)];[(3, 2)]"
    strategy = board.trt.seen.runtime_config.dynamic_shapes_kernel_specialization_strategy
    assert strategy == rtx.DynamicShapesKernelSpecializationStrategy.EAGER
    kept.write_bytes(b"junk")
    assert kept_after_a_run(2) == b"kernels;[(2, 2)]"
    assert sorted(built.folder.rglob("*")) == files
    (built.folder / "manifest.json").touch()  # A bundle keeps them in a folder of its own.
    with closing(Engine(built.folder)) as engine:
        engine.run({"x": np.ones((4, 2), np.float32)})
    assert (built.folder / "local" / kept.name).read_bytes() == b"kernels;[(4, 2)]"


def test_a_version_compatible_plan_takes_the_lean_runtime_from_its_wheel(board, rtx, tmp_path, monkeypatch):
    (tmp_path / "tensorrt_lean_libs.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    build(residual_cnn(tmp_path), TARGET, tmp_path / "here", version_compatible=True)
    assert sys.modules.pop("tensorrt_lean_libs").__file__ == str(tmp_path / "tensorrt_lean_libs.py")
    assert board.trt.seen.flags == {rtx.BuilderFlag.VERSION_COMPATIBLE}
    there = build(residual_cnn(tmp_path), TARGET, tmp_path / "there", version_compatible=True, on_board=True)
    packages = there.export(tmp_path / "bundle").requires.python_packages
    assert packages == ("numpy", "tensorrt>=10.3", "tensorrt-lean>=10.3", "cuda-bindings==12.*")
    assert 'pip install numpy "cuda-bindings==12.*"' in (tmp_path / "bundle" / "README.md").read_text()


def test_bindings_that_are_newer_than_the_driver_say_which_to_install(board, tmp_path, monkeypatch):
    def absent(*_):
        raise RuntimeError('Function "cuEventElapsedTime_v2" not found')

    model = residual_cnn(tmp_path)
    with build(model, TARGET, tmp_path / "engine").open() as runner:
        monkeypatch.setitem(board.__dict__, "cuEventElapsedTime", absent)
        with pytest.raises(WorkbenchError, match=r'newer than this driver. Run: pip install "cuda-bindings==12\.\*"'):
            runner.time(random_inputs(inputs_of(model), 1), 1)


def test_a_token_id_beyond_its_table_is_refused_before_the_plan_runs(board, tmp_path):
    text = """g(int64[N,2] ids) => (float[N,1,2,1] y) {
        narrow = Cast<to=6>(ids) turned = Unsqueeze(narrow, one) y = Gather(table, turned)}"""
    model = network(tmp_path, text, {"table": np.arange(5.0)[:, None], "one": np.array([1])})
    with build(model, TARGET, tmp_path / "engine").open() as runner:
        for bad in (5, -6):
            with pytest.raises(InputError, match="'ids' holds an index outside -5 to 4"):
                runner.run({"ids": np.array([[0, bad]])})
        assert runner.run({"ids": np.array([[4, -5]])})["y"].ravel().tolist() == [4, 0]


def test_an_output_whose_size_follows_the_data_is_whole_each_time(board, tmp_path):
    built = build(network(tmp_path, "g(float[1,4] x) => (int64[2,M] at) {at = NonZero(x)}"), TARGET, tmp_path / "e")
    assert "without a CUDA graph" in built.outcome.notes[0]
    with built.open() as runner:
        for row in ([0, 1, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]):
            assert runner.run({"x": np.float32([row])})["at"][1].tolist() == np.flatnonzero(row).tolist()


def test_fp16_is_in_the_graph_and_what_the_engine_holds_is_what_is_reported(board, tmp_path, monkeypatch):
    built = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", "fp16")
    assert board.trt.seen.flags == set()
    assert built.outcome.ran_in == "fp16"
    assert {layer.layers: layer.precision for layer in built.outcome.layers}["first",] == "fp16"
    monkeypatch.setitem(sys.modules["tests.targets.tensorrt.standin_tensorrt"].TYPE_NAMES, "float16", "Float")
    assert build(residual_cnn(tmp_path), TARGET, tmp_path / "widened", "fp16").outcome.ran_in == "fp32"


def test_the_inspectors_report_is_read_in_the_forms_of_both_versions():
    def layer(name, nodes, *inputs, **more):
        metadata = "\x1e".join(f"[ONNX Layer: {node}]" for node in nodes)
        return {"Name": name, "Inputs": list(inputs), "Metadata": metadata, **more}

    old, new = "Format/Datatype", "Datatype"
    layers = [
        layer("a + b", ["a[0]", "b"], {old: "Thirty-two wide channel vectorized row major Int8 format"}, {old: "Half"}),
        layer("c", ["c"], {old: "Channel major FP16 format where channel % 8 == 0"}),
        layer("copy", ["c"], {old: "Row major linear FP32"}, LayerType="Reformat"),
        layer("d", ["d"], {"Format": "(NHWC) Channel major format", new: "BFloat16"}),
        layer("e", ["e"], {new: "Float"}, TacticName="sm80_xmma_fprop_implicit_gemm_f32f32_tf32f32_f32"),
        "only a name",
    ]
    settings = Settings("tensorrt", sources={"a[0]": ["conv", "norm"]}, weighted=["a[0]", "c"])
    found = read_layers(json.dumps({"Layers": layers}), settings)
    assert [(each["layers"], each["precision"], each["has_weights"]) for each in found] == [
        (["conv", "norm", "b"], "int8", True),
        (["c"], "fp16", True),
        (["c"], "fp32", False),
        (["d"], "bf16", False),
        (["e"], "tf32", False),
        ([], "", False),
    ]


def test_a_tactics_name_says_whether_it_uses_tensor_cores():
    tactics = {
        "sm80_xmma_fprop_implicit_gemm_f16f16_f16f16_f16_nhwckrsc_nhwc_tilesize128x128x64_g1_tensor16x8x16": True,
        "volta_h884cudnn_256x64_ldg8_relu_exp_small_nhwc_tn_v1": True,
        "ampere_scudnn_128x64_relu_small_nn_v1": False,
        "__myl_AddRelu": None,
    }
    report = json.dumps({"Layers": [{"TacticName": name} for name in tactics]})
    assert [each["tensor_cores"] for each in read_layers(report, Settings("tensorrt"))] == list(tactics.values())


def test_timings_are_kept_for_the_next_build_and_damaged_ones_are_dropped(board, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    for name, options in {"a": {}, "b": {}, "c": {"timing_cache": False}}.items():
        build(residual_cnn(tmp_path), TARGET, tmp_path / name, **options)
    (timings,) = (tmp_path / "cache" / "tensorrt").iterdir()
    assert timings.read_bytes() == b"timed;timed;"
    timings.write_bytes(b"junk")
    build(residual_cnn(tmp_path), TARGET, tmp_path / "d")
    assert timings.read_bytes() == b"timed;"


@pytest.mark.parametrize(
    ("options", "name", "capability", "version", "message"),
    [
        ({}, "Other GPU", (8, 6), "11.4.0.106", r"built for the Stand-in GPU .*, and this GPU is the Other GPU"),
        ({}, "Stand-in GPU", (8, 6), "11.5.0.1", r"built by TensorRT 11\.4\.0\.106, and this machine has 11\.5"),
        ({"hardware_compatibility": "same-capability"}, "Other GPU", (8, 6), "11.4.0.106", None),
        ({"hardware_compatibility": "same-capability"}, "Other GPU", (8, 9), "11.4.0.106", "this GPU is"),
        ({"hardware_compatibility": "ampere-plus"}, "Other GPU", (9, 0), "11.4.0.106", None),
        ({"version_compatible": True}, "Stand-in GPU", (8, 6), "11.5.0.1", None),
        ({"version_compatible": True}, "Stand-in GPU", (8, 6), "11.3.0.1", "this machine has"),
    ],
)
def test_a_plan_from_another_gpu_or_version_says_so(board, tmp_path, options, name, capability, version, message):
    built = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", **options)
    board.name, board.capability, board.trt.__version__ = name, capability, version
    load_library.cache_clear()
    if message is None:
        with built.open() as runner:
            assert runner.device_name == name
    else:
        with pytest.raises(WorkbenchError, match=message) as raised:
            built.open()
        assert raised.value.fix.startswith("Rebuild it")


def test_a_null_engine_is_a_plain_message(board, tmp_path):
    built = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine")
    board.trt.faults.loading = "IRuntime::deserializeCudaEngine: Error Code 1: Serialization (Version tag differs)"
    with pytest.raises(
        WorkbenchError, match=r"cannot load the plan on the Stand-in GPU\. Version tag differs\nRebuild"
    ):
        built.open()


def test_each_device_says_what_it_cannot_run(board, tmp_path):
    board.capability = (7, 5)
    (device,) = load_backend(TARGET).probe().devices
    least = {"tf32": "8.0", "bf16": "8.0", "fp8": "8.9"}
    assert device.cannot_run == {each: f"{each} needs compute capability {least[each]} or later." for each in least}
    with pytest.raises(InputError, match="The Stand-in GPU cannot run it: bf16 needs"):
        build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", "bf16")
    board.capability = (7, 0)
    assert load_backend(TARGET).probe().missing.endswith("TensorRT 11.4.0.106 needs 7.5 or later.")
    board.capability = (9, 0)
    found = load_backend(RTX_TARGET).probe()
    assert (found.can_build, found.devices) == (True, ())
    assert "which TensorRT-RTX does not run on" in found.missing


def test_a_bundle_asks_for_the_cuda_that_built_its_plan(board, tmp_path):
    load_library("tensorrt").cuda = 12
    needs = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine").export(tmp_path / "bundle").requires
    assert needs.python_packages == ("numpy", "tensorrt-cu12==11.4.0.106", "cuda-bindings==12.*")
    assert "An NVIDIA driver for CUDA 12 or later" in needs.system


@needs_tritonclient
@pytest.mark.parametrize(
    ("options", "backend", "most", "dims"),
    [
        ({}, "tensorrt", 0, [2, 3, 8, 8]),
        ({"max_batch": 8}, "tensorrt", 8, [3, 8, 8]),
        ({"on_board": True}, "python", 2, [3, 8, 8]),
    ],
)
def test_triton_is_given_the_plan_and_the_batches_that_it_takes(board, tmp_path, options, backend, most, dims):
    model, config = served(build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", batch=2, **options), tmp_path)
    assert (config.backend, config.max_batch_size, list(config.input[0].dims)) == (backend, most, dims)
    assert (model / "1" / ("model.plan" if backend == "tensorrt" else "bundle/model.onnx")).is_file()


def test_a_bundle_builds_checks_and_times_its_own_plan(board, tmp_path, monkeypatch):
    bundle = tmp_path / "bundle"
    build(residual_cnn(tmp_path), TARGET, tmp_path / "engine", "fp16", on_board=True).export(bundle)
    script = runpy.run_path(str(bundle / "run.py"))
    package = script["own_module"]("engine").__name__
    monkeypatch.setattr(sys.modules[f"{package}.gpu"], "load_driver", lambda: board)
    monkeypatch.setattr(script["own_module"]("machine"), "_gpu", lambda needs, device: ())
    board.others = [("Second GPU", (8, 9))]
    with pytest.raises(ValueError, match="has no device 'gpu'"):
        script["Network"](device="gpu")
    monkeypatch.setattr(sys, "argv", ["run.py", "--device", "cuda:1", "--measure", str(tmp_path / "results.json")])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(script["main"].__globals__, "MOST_RUNS", 20)
    assert script["main"]() == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["device"], results["ran_in"], results["times_ms"]) == ("Second GPU", "fp16", [0.25] * 20)
    assert results["size_bytes"] == (bundle / "local" / "engine.plan").stat().st_size
    assert results["plan_sha256"] == hashlib.sha256((bundle / "local" / "engine.plan").read_bytes()).hexdigest()
    assert results["versions"] == {"TensorRT": "11.4.0.106"}
    board.memory.clear()  # The script leaves that to the end of its process.


@pytest.mark.parametrize(
    "path",
    [
        *(RESOURCES / "bundle" / f"{name}.py" for name in ("run", "machine", "answers", "boxes")),
        *sorted((RESOURCES / "tensorrt").glob("*.py")),
    ],
    ids=lambda path: path.name,
)
def test_a_bundle_needs_only_python_310_and_numpy_to_import(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 10))
    modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    modules += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    assert {name.partition(".")[0] for name in modules} <= {"numpy", *sys.stdlib_module_names} - {"tomllib"}
