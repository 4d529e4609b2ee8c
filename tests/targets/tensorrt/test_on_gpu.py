"""The runner's device and memory helpers on a real GPU. They need CUDA's bindings, and no TensorRT."""

import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from workbench_resources.tensorrt.engine import Engine
from workbench_resources.tensorrt.gpu import Buffer, Gpu
from workbench_resources.tensorrt.library import load_library
from workbench_resources.tensorrt.plan import write_plan
from workbench_resources.tensorrt.settings import Settings

pytestmark = pytest.mark.gpu


@pytest.fixture
def gpu():
    with closing(Gpu()) as gpu:
        yield gpu


def copy(gpu, destination, source, size, stream=None):
    gpu.call("cuMemcpyDtoDAsync", destination, source, size, stream or gpu.stream)
    return True


def test_it_is_the_gpu_that_the_device_list_names(gpu):
    from workbench.targets.cuda_driver import ask_driver

    devices = ask_driver().devices
    assert (gpu.name, gpu.capability) == (devices[0].name, devices[0].capability)
    with pytest.raises(RuntimeError, match=f"There is no GPU cuda:{len(devices)}"):
        Gpu(len(devices))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 1000), "float32"), ((5,), "float16"), ((), "int64"), ((0, 4), "bool")]
)
def test_values_go_to_the_gpu_and_back_through_pinned_memory(gpu, shape, dtype):
    array = (np.arange(np.prod(shape, dtype=int)).reshape(shape) + 7.0).astype(dtype)
    with closing(Buffer(gpu, array.nbytes)) as there, closing(Buffer(gpu, array.nbytes)) as back:
        there.upload(np.asarray(array, "float64"), dtype)
        copy(gpu, back.address, there.address, array.nbytes)
        pinned = back.download(shape, dtype)
        gpu.wait()
        np.testing.assert_array_equal(pinned.copy(), array, strict=True)
        gpu.call("cuMemHostGetFlags", back.view([1], "uint8").ctypes.data)  # It fails for memory that is not pinned.


def test_running_out_of_memory_is_a_plain_error(gpu):
    with pytest.raises(RuntimeError, match="The GPU is out of memory"):
        Buffer(gpu, 2**42)


def test_work_that_a_graph_cannot_hold_leaves_the_stream_usable(gpu):
    assert (
        gpu.capture(lambda: gpu.driver.cuStreamSynchronize(gpu.stream)[0] == gpu.driver.CUresult.CUDA_SUCCESS) is None
    )
    assert gpu.capture(lambda: False) is None
    assert len(gpu.time(lambda: None, 2)) == 2


def test_the_runner_binds_replays_times_and_frees(gpu, tmp_path, monkeypatch):
    """The plan is a stand-in that copies its input to its output, on the stream that it is given."""
    shapes, addresses, enqueued = {}, {}, []

    def execute(stream):
        enqueued.append(stream)
        return copy(gpu, addresses["y"], addresses["x"], 4 * shapes["x"][0], stream)

    context = SimpleNamespace(
        set_input_shape=lambda name, shape: shapes.update({name: shape}) or True,
        get_tensor_shape=lambda name: shapes["x"],
        set_tensor_address=addresses.__setitem__,
        execute_async_v3=execute,
    )
    kernels = SimpleNamespace(serialize=lambda: None, deserialize=lambda content: True)
    config = SimpleNamespace(create_runtime_cache=lambda: kernels, set_runtime_cache=lambda cache: True)
    plan = SimpleNamespace(
        num_io_tensors=2,
        get_tensor_name="xy".__getitem__,
        get_tensor_mode=lambda name: name,
        get_tensor_dtype=lambda name: "float32",
        create_execution_context=lambda config: context,
        create_runtime_config=lambda: config,
    )
    trt = SimpleNamespace(
        __version__="1.7",
        Builder=None,
        ILogger=type("ILogger", (), {"Severity": None}),
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=lambda content: plan),
        TensorIOMode=SimpleNamespace(INPUT="x"),
        DynamicShapesKernelSpecializationStrategy=SimpleNamespace(EAGER="eager"),
        nptype=np.dtype,
    )
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", trt)
    monkeypatch.setattr("workbench_resources.tensorrt.engine.load_library", load_library.__wrapped__)
    capabilities = ["{}.{}".format(*gpu.capability)]
    ranges = {"x": [[1], [8], [2**24]]}
    Settings("tensorrt_rtx", shapes=ranges, outputs={"y": "float64"}, compute_capabilities=capabilities).write(tmp_path)
    write_plan(tmp_path, b"plan", load_library.__wrapped__("tensorrt_rtx"), gpu)

    with closing(Engine(tmp_path)) as engine:
        for seed, size in enumerate([8, 8, 8, 2**24, 2**24]):
            x = np.random.default_rng(seed).random(size, "float32")
            np.testing.assert_array_equal(engine.run({"x": x})["y"], x.astype("float64"), strict=True)
            assert engine.uses_graph
        assert len(enqueued) == 4  # Once to run and once to capture, at each shape.
        assert min(engine.time({"x": x}, 5)) > 0
    gpu.activate()
    with pytest.raises(RuntimeError, match="cuMemGetAddressRange failed"):
        gpu.call("cuMemGetAddressRange", addresses["x"])
