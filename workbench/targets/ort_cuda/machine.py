"""What ONNX Runtime's CUDA provider needs of this machine."""

import ctypes
import sys

import onnxruntime as ort

from workbench.targets.cuda_driver import NO_GPU, ask_driver, with_limits
from workbench.targets.host import install_command
from workbench.targets.ort_cuda.spec import TARGET
from workbench.targets.spec import Availability
from workbench_resources.ort_cuda import engine

CUDA_MAJOR = 13
REQUIREMENT = "onnxruntime-gpu[cuda,cudnn]"
_OLDEST_CAPABILITY = (7, 5)
_LIBRARIES = {"cublas": CUDA_MAJOR, "cublasLt": CUDA_MAJOR, "cudnn": 9}
if sys.platform != "win32":  # The provider for Windows links to neither.
    _LIBRARIES |= {"cudart": CUDA_MAJOR, "curand": 10}


def availability() -> Availability:
    """The runtime lists its CUDA provider whether or not that can load, so each need is looked at here."""
    driver, absent = ask_driver(), Availability(can_build=False, versions={"ONNX Runtime": ort.__version__})
    if not driver.devices:
        return absent.changed(missing=NO_GPU, fix="Build on a machine that has one, by way of a cluster.")
    if reason := driver.why_too_old(CUDA_MAJOR):
        return absent.changed(missing=reason)
    command = install_command(f"{REQUIREMENT}=={ort.__version__}")
    try:
        engine.load_runtime()
    except RuntimeError:
        missing = "This ONNX Runtime is the one for the CPU."
        return absent.changed(missing=missing, fix="Uninstall onnxruntime, then install the other.", command=command)
    if lacking := missing_libraries():
        missing = f"These CUDA libraries are not installed: {', '.join(lacking)}."
        return absent.changed(missing=missing, fix="Install NVIDIA's wheels.", command=command)
    usable = [device for device in driver.devices if device.capability >= _OLDEST_CAPABILITY]
    too_old = "CUDA {} needs compute capability {}.{} or later.".format(CUDA_MAJOR, *_OLDEST_CAPABILITY)
    return absent.changed(
        can_build=bool(usable),
        devices=tuple(with_limits(device, TARGET.precisions) for device in usable),
        unusable={str(device): too_old for device in driver.devices if device not in usable},
        missing="" if usable else too_old,
    )


def missing_libraries() -> list[str]:
    lacking = []
    for name, major in _LIBRARIES.items():
        try:
            # Mode 0 searches PATH on Windows, as the runtime does.
            ctypes.CDLL(f"{name}64_{major}.dll" if sys.platform == "win32" else f"lib{name}.so.{major}", winmode=0)
        except OSError:
            lacking.append(name)
    return lacking
