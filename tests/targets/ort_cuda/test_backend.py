"""`ort-cuda` with the real ONNX Runtime. Its CPU provider stands in for the GPU where one is needed."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort
import pytest

from tests.bundle.helpers import cmake, needs_tritonclient, run, served, vendor_root
from tests.support import network
from tests.targets.engines import build, residual_cnn
from workbench import InputError, WorkbenchError
from workbench.network.graph import inputs_of
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import random_inputs
from workbench.targets.backend import LayersRefused
from workbench.targets.cuda_driver import Driver, ask_driver
from workbench.targets.ort_cuda.machine import availability
from workbench.targets.ort_cuda.spec import TARGET
from workbench.targets.spec import Device
from workbench_resources.ort_cuda import engine

GPU = Device(id="cuda:0", name="Stand-in GPU", memory_bytes=2**33, compute_capability="8.6")
CUDA = "CUDAExecutionProvider"
pytestmark = pytest.mark.skipif(CUDA not in ort.get_available_providers(), reason="needs onnxruntime-gpu")


@pytest.fixture
def gpu(monkeypatch):
    """`sessions` has what each was asked for, `on_cpu` the operators with no kernel, and `faults` a failing option."""
    gpu = SimpleNamespace(sessions=[], on_cpu=(), faults={})

    class Session(ort.InferenceSession):
        def __init__(self, path, options, providers, **more):
            ((name, self.asked),) = providers
            assert (name, more) == (CUDA, {"enable_fallback": 0})
            try:
                is_strict = options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
            except RuntimeError:
                is_strict = False
            gpu.sessions.append(self.asked | {"is_strict": is_strict})
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
            super().__init__(path, options, ["CPUExecutionProvider"], **more)

        def get_providers(self):
            return [CUDA]

        def get_provider_graph_assignment_info(self):
            nodes = [node for part in super().get_provider_graph_assignment_info() for node in part.get_nodes()]
            return [
                SimpleNamespace(ep_name="CPU" if node.op_type in gpu.on_cpu else CUDA, get_nodes=lambda n=node: [n])
                for node in nodes
            ]

        def run_with_iobinding(self, binding):
            faults = [fault for name, fault in gpu.faults.items() if self.asked[name] == "1"]
            if "raises" in faults:
                raise RuntimeError("[ONNXRuntimeError] : 1 : FAIL : CUDNN_FE failure 8")
            if "is silent" not in faults:
                super().run_with_iobinding(binding)

    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(
        "workbench.network.reference.evaluator.ort",
        SimpleNamespace(**vars(ort) | {"InferenceSession": Session.__base__}),
    )
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    monkeypatch.setattr(engine, "MEMORY", "cpu")
    on_host = ort.OrtValue.ortvalue_from_numpy
    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_numpy", lambda array, *_: on_host(array.copy()))
    monkeypatch.setattr(engine.Engine, "device_name", GPU.name)
    monkeypatch.setattr("workbench.targets.ort_cuda.machine.ask_driver", lambda: Driver((13, 0), (GPU,)))
    monkeypatch.setattr("workbench.targets.ort_cuda.machine.missing_libraries", list)
    return gpu


def switches(session):
    return [name for name in ("use_tf32", "enable_cuda_graph", "prefer_nhwc", "fuse_conv_bias") if session[name] == "1"]


def test_the_fast_settings_are_on_by_default_and_each_can_be_switched_off(gpu, tmp_path):
    model = residual_cnn(tmp_path)
    built = build(model, TARGET, tmp_path / "engine", batch=2)
    assert (built.outcome.ran_on, built.outcome.ran_in, built.outcome.notes) == (GPU.name, "fp32", ())
    with built.open() as runner:
        assert switches(gpu.sessions[-1]) == ["enable_cuda_graph", "prefer_nhwc", "fuse_conv_bias"]
        assert gpu.sessions[-1]["is_strict"]
        for seed in range(2):
            inputs = random_inputs(inputs_of(model), 2, seed)
            np.testing.assert_allclose(runner.run(inputs)["scores"], Reference(model).run(inputs)["scores"], atol=1e-5)
        assert len(runner.time(inputs, 3)) == 3
        layers = {layer.layers: layer for layer in runner.profile(inputs, 3)}
        assert (layers["second",].precision, layers["second",].ms > 0) == ("fp32", True)
    build(model, TARGET, tmp_path / "other", "tf32", cuda_graph=False, fuse_conv_bias=False).open()
    assert switches(gpu.sessions[-1]) == ["use_tf32", "prefer_nhwc"]


def test_the_runtime_knows_each_option_by_that_name(gpu, tmp_path):
    build(residual_cnn(tmp_path), TARGET, tmp_path / "engine")
    (library,) = (engine.Path(ort.__file__).parent / "capi").glob("*onnxruntime_providers_cuda.*")
    content = library.read_bytes()
    assert all(name.encode() + b"\0" in content for name in gpu.sessions[-1] if name != "is_strict")


def test_a_setting_that_the_network_does_not_allow_is_left_off_with_the_reason(gpu, tmp_path):
    gpu.faults = {"prefer_nhwc": "raises", "fuse_conv_bias": "is silent"}
    built = build(residual_cnn(tmp_path), TARGET, tmp_path / "engine")
    assert built.outcome.notes == (
        "prefer_nhwc is off: ONNX Runtime fails on the inputs: CUDNN_FE failure 8",
        "fuse_conv_bias is off: it changes the output 'scores'.",
    )
    built.open()
    assert switches(gpu.sessions[-1]) == ["enable_cuda_graph"]


def test_outputs_of_varying_size_run_without_a_graph(gpu, tmp_path):
    built = build(network(tmp_path, "g(float[1,4] x) => (int64[2,M] at) {at = NonZero(x)}"), TARGET, tmp_path / "e")
    assert built.outcome.notes == ("cuda_graph is off: the shapes of the network can vary.",)
    with built.open() as runner:
        for row in ([0, 1, 0, 0], [1, 1, 1, 1]):
            assert runner.run({"x": np.float32([row])})["at"][1].tolist() == np.flatnonzero(row).tolist()


def test_layers_on_the_cpu_are_an_error_or_where_allowed_are_listed(gpu, tmp_path):
    gpu.on_cpu = ("GlobalAveragePool", "Add")
    with pytest.raises(LayersRefused, match="allow_cpu=true") as raised:
        build(residual_cnn(tmp_path), TARGET, tmp_path / "strict")
    assert sorted(finding.layer for finding in raised.value.findings) == ["join", "pool"]
    outcome = build(residual_cnn(tmp_path), TARGET, tmp_path / "lenient", allow_cpu=True).outcome
    assert outcome.ran_in == "fp32, 2 layers on the CPU"
    assert "On the CPU: pool (GlobalAveragePool)." in outcome.notes
    assert "cuda_graph is off: some layers run on the CPU." in outcome.notes


@pytest.mark.skipif(bool(ask_driver().devices), reason="this machine has a GPU")
def test_cuda_asked_for_and_absent_is_an_error_and_never_a_run_on_the_cpu(tmp_path, request):
    with pytest.raises(WorkbenchError, match=r"ort-cuda cannot run here\. This machine has no NVIDIA GPU"):
        build(residual_cnn(tmp_path), TARGET, tmp_path / "here")
    request.getfixturevalue("gpu")
    build(residual_cnn(tmp_path), TARGET, tmp_path / "engine").export(tmp_path / "bundle")
    # The bundle meets the real runtime, whose own answer to this is a warning and a run on the CPU.
    script = "import run; e = run.own_module('engine'); e.Engine(run.FOLDER, settings=e.Settings(uses_cpu=True))"
    lenient = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path / "bundle", capture_output=True, text=True)
    assert "RuntimeError: ONNX Runtime's CUDA provider does not load" in lenient.stderr
    assert not json.loads((tmp_path / "bundle" / "engine.json").read_text())["uses_cpu"]
    script = "import run; run.own_module('engine').Engine(run.FOLDER)"
    strict = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path / "bundle", capture_output=True, text=True)
    assert "would run layers on the CPU, and is not allowed to. It needs an NVIDIA GPU" in strict.stderr
    test = subprocess.run([sys.executable, "run.py", "--self-test"], cwd=tmp_path / "bundle", capture_output=True)
    assert (test.returncode, b"needs an NVIDIA GPU" in test.stderr) == (3, True)


@needs_tritonclient
def test_triton_is_told_to_keep_fp32_exact(gpu, tmp_path):
    _, config = served(build(residual_cnn(tmp_path), TARGET, tmp_path / "engine"), tmp_path)
    (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert (config.backend, cuda.name, cuda.parameters["use_tf32"]) == ("onnxruntime", "cuda", "0")
    assert config.instance_group[0].kind == config.instance_group[0].KIND_GPU


@pytest.mark.skipif(bool(ask_driver().devices), reason="this machine has a GPU")
def test_the_c_library_never_runs_on_the_cpu_instead(gpu, tmp_path):
    vendor_root("ONNXRUNTIME_ROOT")
    build(residual_cnn(tmp_path), TARGET, tmp_path / "engine").export(tmp_path / "bundle", form="library")
    cmake(tmp_path / "bundle")
    assert "cannot use the GPU" in run("build/self_test", cwd=tmp_path / "bundle", status=3)


def test_a_missing_library_comes_with_its_install_command(gpu, monkeypatch):
    monkeypatch.setattr("workbench.targets.ort_cuda.machine.missing_libraries", lambda: ["cudnn"])
    found = availability()
    assert (found.can_build, found.missing) == (False, "These CUDA libraries are not installed: cudnn.")
    assert found.command.endswith(f'-m pip install "onnxruntime-gpu[cuda,cudnn]=={ort.__version__}"')


def test_a_token_id_beyond_its_table_is_refused_since_the_cuda_kernel_would_not(gpu, tmp_path):
    model = network(tmp_path, "g(int64[N,2] ids) => (float[N,2] y) {y = Gather(table, ids)}", {"table": np.arange(5.0)})
    with build(model, TARGET, tmp_path / "engine").open() as runner:
        with pytest.raises(InputError, match="'ids' holds an index outside -5 to 4"):
            runner.run({"ids": np.array([[0, 99_999]])})
        assert runner.run({"ids": np.array([[4, -5]])})["y"].tolist() == [[4, 0]]


def test_a_rewrite_that_is_wrong_on_the_cpu_is_off_on_the_gpu_too(gpu, tmp_path):
    text = "g (float[2,2] x) => (float[2] y) { t = Transpose<perm=[1,0]>(x) y = MatMul(t, v) }"
    built = build(network(tmp_path, text, {"v": [1.0, 10.0]}), TARGET, tmp_path / "engine")
    assert "MatmulTransposeFusion is off" in built.outcome.notes[0]
    with built.open() as runner:
        options = runner.engine._session.get_session_options()
        assert options.get_session_config_entry("optimization.disable_specified_optimizers") == "MatmulTransposeFusion"
