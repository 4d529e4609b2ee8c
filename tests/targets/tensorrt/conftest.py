import sys

import pytest

from workbench.targets.cuda_driver import Driver
from workbench.targets.spec import Device
from workbench_resources.tensorrt.library import load_library


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx", reason="needs the tensorrt-rtx extra")


@pytest.fixture
def no_gpu(monkeypatch):
    """As on a laptop, whatever this machine has."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for module in ("backend", "machine"):
        monkeypatch.setattr(f"workbench.targets.tensorrt.{module}.ask_driver", Driver)


@pytest.fixture
def board(rtx, monkeypatch):
    """A machine with a GPU and TensorRT 11, both stand-ins. Its `name` and `capability` can be changed."""
    from tests.targets.tensorrt.standin_cuda import Driver as Gpu
    from tests.targets.tensorrt.standin_tensorrt import stand_in

    gpu = Gpu()
    gpu.trt = stand_in(rtx, gpu)
    gpu.trt.__version__, gpu.trt.init_libnvinfer_plugins = "11.4.0.106", lambda *_: True

    def ask_driver():
        capability = "{}.{}".format(*gpu.capability)
        return Driver((13, 0), (Device(id="cuda:0", name=gpu.name, memory_bytes=2**33, compute_capability=capability),))

    monkeypatch.setitem(sys.modules, "tensorrt", gpu.trt)
    monkeypatch.setattr("workbench_resources.tensorrt.gpu.load_driver", lambda: gpu)
    for module in ("backend", "machine"):
        monkeypatch.setattr(f"workbench.targets.tensorrt.{module}.ask_driver", ask_driver)
    load_library.cache_clear()
    yield gpu
    load_library.cache_clear()
    assert gpu.memory == {}
