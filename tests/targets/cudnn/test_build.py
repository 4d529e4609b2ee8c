"""Generating, compiling and linking with the real nvcc. None of this needs a GPU."""

import ctypes
import re
import shutil
import subprocess
import sys

import pytest

from tests.compiler.networks import Net, policy
from tests.targets.cudnn.helpers import Built, needs_no_gpu, needs_nvcc
from tests.targets.cudnn.networks import NETWORKS
from workbench.base.errors import InputError, WorkbenchError
from workbench.base.records import parse_settings
from workbench.network.shapes.inference import set_input_shape
from workbench.targets.cudnn.backend import CudnnBackend
from workbench.targets.cudnn.families import runtime_sources
from workbench.targets.cudnn.runner import CudnnRunner
from workbench.targets.cudnn.spec import CudnnOptions

HOSTILE_NAME = '*/ "层"\n#error no\n ??/ \\'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    net = Net()
    x = net.Relu(net.same(net.input(HOSTILE_NAME, [8, 24, 24]), 8, 16, name="first conv"), name=HOSTILE_NAME)
    model = net.finish(net.Softmax(net.dense(net.Flatten(net.GlobalAveragePool(x)), 16, 4)))
    return Built(
        model,
        tmp_path_factory.mktemp("engine"),
        "fp16",
        2,
        compute_capability="9.0",
        c_name="lane_keeper",
        batches="5, 1",
    )


@needs_nvcc
def test_it_compiles_with_no_warnings_and_shows_the_layers(built):
    assert not [line for line in built.log.lines if "warning" in line.lower() or "ptxas" in line]
    assert "// first conv, " in (built.folder / "lane_keeper.cu").read_text(encoding="utf-8")
    assert built.outcome.ran_in == "fp16"


@needs_nvcc
@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", ["activations", "movement", "reductions"])
def test_all_kinds_of_loop_compile(name, tmp_path):
    built = Built(NETWORKS[name](), tmp_path, "fp16", compute_capability="9.0")
    assert built.log.lines == []


@needs_nvcc
def test_the_library_shows_only_the_functions_of_its_header(built):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", built.folder / "liblane_keeper.so"], text=True)
    functions = [line.split()[2] for line in listing.splitlines() if line.split()[1] == "T"]
    assert "lane_keeper_create" in functions and all(name.startswith("lane_keeper_") for name in functions)


@needs_nvcc
def test_the_header_is_strict_c(built):
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-xc"]
    assert subprocess.run(["cc", *flags, built.folder / "lane_keeper.h"], check=False).returncode == 0


@needs_nvcc
def test_no_file_holds_the_folder_that_it_was_built_in(built):
    files = [path for path in built.folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if bytes(built.folder) in path.read_bytes()] == []


@needs_nvcc
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "Cannot open the weights file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "wrong length"),
        (lambda path: path.write_bytes(bytes(path.stat().st_size)), "not the weights file"),
        (lambda path: path.with_name("engine.json").write_text("{"), "missing or damaged"),
        (lambda path: path.with_name("liblane_keeper.so").write_text("text"), "cannot be loaded"),
    ],
)
def test_damaged_files_are_errors(built, damage, message, tmp_path):
    folder = shutil.copytree(built.folder, tmp_path / "copy")
    damage(folder / "weights.bin")
    with pytest.raises(WorkbenchError, match=message):
        CudnnRunner(folder, 0)


@needs_nvcc
def test_an_engine_that_replaces_another_is_the_one_that_loads(tmp_path):
    for widths in ((2, 3), (2, 4)):
        Built(policy(widths), tmp_path, compute_capability="9.0")
        # The earlier library would refuse the new weights before it looked for the GPU.
        with pytest.raises(WorkbenchError, match="GPU"):
            CudnnRunner(tmp_path, 9999)


@needs_nvcc
def test_null_arguments_are_errors(built):
    with pytest.raises(WorkbenchError):
        CudnnRunner(built.folder, 9999)  # Loads cuDNN, as a program's linker would.
    library = ctypes.CDLL(built.folder / "liblane_keeper.so")
    engine = ctypes.c_void_p(1)
    assert library.lane_keeper_create(None, ctypes.byref(engine)) == 1 and engine.value is None
    assert library.lane_keeper_create(None, None) == library.lane_keeper_run(None, None) == 1
    library.lane_keeper_destroy(None)


@needs_nvcc
@needs_no_gpu
def test_with_no_gpu_it_is_built_and_not_run(built):
    availability = CudnnBackend().probe()
    assert availability.can_build and availability.devices == () and "no NVIDIA GPU" in availability.missing
    assert built.outcome.ran_on == ""
    assert "compute capability 9.0, and not run" in built.outcome.run_note
    with pytest.raises(WorkbenchError, match="needs an NVIDIA GPU"):
        built.open()
    with pytest.raises(WorkbenchError, match="needs an NVIDIA GPU"):
        CudnnRunner(built.folder, 0)


@needs_nvcc
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"precision": "tf32", "compute_capability": "7.5"}, "tf32 needs 8.0"),
        ({"precision": "bf16", "compute_capability": "7.5"}, "bf16 needs 8.0"),
        ({"compute_capability": "9.7"}, "no compute capability 9.7"),
        ({"device": "cuda:77"}, "no device named 'cuda:77'"),
        ({"device": "cpu"}, "cannot run on 'cpu'"),
    ],
)
def test_what_the_machine_lacks_is_an_error(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Built(NETWORKS["policy"](), tmp_path, **settings)


@needs_nvcc
def test_a_layer_that_is_left_stops_the_build(tmp_path):
    net = Net()
    with pytest.raises(WorkbenchError, match=r"winner \(RandomUniformLike\)"):
        Built(net.finish(net.RandomUniformLike(net.input("x", [4, 4]), name="winner")), tmp_path)


@needs_nvcc
def test_a_missing_host_compiler_is_reported_with_its_fix(monkeypatch, tmp_path):
    monkeypatch.setenv("NVCC_CCBIN", str(tmp_path / "g++"))
    availability = CudnnBackend().probe()
    assert not availability.can_build and "host compiler" in availability.missing and "install" in availability.fix


@pytest.mark.skipif(sys.platform != "linux", reason="the target builds on Linux only")
def test_a_missing_nvcc_is_reported_with_its_fix(monkeypatch, tmp_path):
    monkeypatch.setattr("workbench.targets.cudnn.toolchain._nvcc_candidates", lambda: [tmp_path / "nvcc"])
    availability = CudnnBackend().probe()
    assert not availability.can_build and "nvcc" in availability.missing and "[gpu]" in availability.command


@needs_nvcc
def test_a_missing_cudnn_is_reported_with_its_fix(monkeypatch, tmp_path):
    monkeypatch.setattr("workbench.targets.cudnn.toolchain.library_folders", lambda _: [(tmp_path, tmp_path)])
    availability = CudnnBackend().probe()
    assert not availability.can_build and "cuDNN" in availability.missing and "[gpu]" in availability.command


@pytest.mark.parametrize(
    "setting",
    [
        "compute_capability=86",
        "compute_capability=6.1",
        "c_name=../x",
        "c_name=2fast",
        "c_name=math",
        "batches=0",
        "batches=1;2",
    ],
)
def test_bad_options(setting):
    with pytest.raises(InputError, match="cannot take"):
        parse_settings(CudnnOptions, dict([setting.split("=")]), "cudnn")


def check_that_it_compiles(name, precision, capability, folder):
    built = Built(NETWORKS[name](), folder, precision, 2, compute_capability=capability)
    assert [line for line in built.log.lines if "warning" in line.lower() or "ptxas" in line] == []
    assert built.outcome.ran_in.startswith(precision)


@pytest.mark.pool("cuda kernels")
@needs_nvcc
@pytest.mark.sweep(1)
@pytest.mark.parametrize(("name", "precision"), [("transformer", "fp16"), ("wide_windows", "int8")])
def test_the_other_families_of_kernels_compile(name, precision, tmp_path):
    check_that_it_compiles(name, precision, "9.0", tmp_path)


@pytest.mark.pool("cuda kernels")
@needs_nvcc
@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    ("name", "precision", "capability"),
    [
        ("transformer", "bf16", "8.6"),
        ("products", "fp64", "12.0"),
        ("mobile_blocks", "int8", "7.5"),
        ("products", "fp64", "7.5"),
    ],
)
def test_other_generations_compile(name, precision, capability, tmp_path):
    check_that_it_compiles(name, precision, capability, tmp_path)


@pytest.mark.pool("cuda kernels")
@needs_nvcc
@pytest.mark.sweep(1)
@pytest.mark.parametrize("capability", ["7.5", "8.6", "8.7", "12.0", "8.9"])
def test_the_kernels_for_any_gpu_compile_for_each_generation(capability, tmp_path):
    net = Net()
    x = net.HardSwish(net.same(net.input("x", [32, 64, 64]), 32, 32, group=32))
    gates = net.conv(net.conv(net.GlobalAveragePool(x), 32, 8, (1, 1)), 8, 32, (1, 1))
    x = net.Reshape(net.same(net.Mul(x, gates), 32, 32), [64, -1, 32])
    model = net.finish(net.LSTM(x, *net.normal(2, 1, 128, 32), hidden_size=32))
    built = Built(model, tmp_path, "fp16", compute_capability=capability)
    assert [line for line in built.log.lines if "warning" in line.lower() or "ptxas" in line] == []
    kernels = {"depthwise/fp16.cu", "mma/fp16.cu", "recurrent/fp16.cu", "squeeze_excite.cu"}
    assert kernels <= {file.removeprefix("kernels/") for file in runtime_sources(tmp_path)}
    assert "// hard_swish" in (tmp_path / "runtime" / "generated" / "activations.cuh").read_text()


@needs_nvcc
def test_batch_sizes_share_their_weights_and_their_ports(built):
    header = (built.folder / "lane_keeper.h").read_text(encoding="utf-8")
    assert "#define LANE_KEEPER_BATCH_SIZES {2, 1, 5}" in header
    assert f"LANE_KEEPER_BATCH_5_INPUT_0_BYTES ((size_t){5 * 8 * 24 * 24 * 4})" in header
    source = (built.folder / "lane_keeper.cu").read_text(encoding="utf-8")
    for pattern in (r"/\*weights\*/ (\d+)", r"kOutputs\[\] = \{\s*\{(\d+),"):
        offsets = re.findall(pattern, source)
        assert len(offsets) == 3 and len(set(offsets)) == 1


@needs_nvcc
def test_the_report_lists_each_step_and_escapes_names(built):
    page = (built.folder / "report.html").read_text(encoding="utf-8")
    # At each of three batch sizes, the loop that lays out the convolution's input and then the convolution.
    assert page.count("first conv") == 6 and '"层"' not in page and "层" in page
    step = next(step for step in built.outcome.layers if HOSTILE_NAME in step.layers and step.precision == "fp16")
    assert step.layers == ("first conv", HOSTILE_NAME)


@needs_nvcc
def test_more_batch_sizes_need_an_open_batch(tmp_path):
    model = policy((2, 3))
    set_input_shape(model, "observation", [1, 2])
    with pytest.raises(InputError, match="batch size is fixed at 1"):
        Built(model, tmp_path, batches="4")
