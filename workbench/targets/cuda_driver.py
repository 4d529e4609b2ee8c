"""The GPUs of this machine, as NVIDIA's driver lists them, and the precisions that each can run."""

import ctypes
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from workbench.base.errors import InputError, unknown_name
from workbench.jobs.devices import CUDA_KIND
from workbench.precision.formats import FORMATS, Precision
from workbench.targets.spec import Device

NO_GPU = "This machine has no NVIDIA GPU."
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # Of CUdevice_attribute.
_RATE_ATTRIBUTES = (16, 13, 36, 37)  # Likewise: the last four fields of Attributes.
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@dataclass(frozen=True)
class Driver:
    """`version` is the newest CUDA that it runs, and (0, 0) where there is no driver."""

    version: tuple[int, int] = (0, 0)
    devices: tuple[Device, ...] = ()

    def why_too_old(self, cuda_major: int) -> str:
        if self.version[0] >= cuda_major:
            return ""
        return f"The NVIDIA driver is for CUDA {self.version[0]}; update it for CUDA {cuda_major}."


@dataclass(frozen=True)
class Attributes:
    """What a GPU's peak rates follow from."""

    name: str
    capability: tuple[int, ...]
    multiprocessors: int
    clock_khz: int
    memory_clock_khz: int
    bus_bits: int


def ask_driver() -> Driver:
    try:
        cuda = ctypes.CDLL(_DRIVER)
    except OSError:
        return Driver()
    version, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    if cuda.cuInit(0) == 0:
        cuda.cuDeviceGetCount(ctypes.byref(count))
    devices = tuple(_describe(cuda, index) for index in range(count.value))
    return Driver((version.value // 1000, version.value % 1000 // 10), devices)


def _describe(cuda: ctypes.CDLL, index: int) -> Device:
    handle, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGet(ctypes.byref(handle), index)
    cuda.cuDeviceGetName(name, len(name), handle)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, handle)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, handle)
    return Device(
        id=f"cuda:{index}",
        name=name.value.decode(errors="replace"),
        memory_bytes=memory.value,
        compute_capability=f"{major.value}.{minor.value}",
    )


def attributes_of(device: str) -> Attributes | None:
    """None on a machine with no GPU."""
    found = chosen_device(device, ask_driver().devices)
    if found is None:
        return None
    cuda, handle, values = ctypes.CDLL(_DRIVER), ctypes.c_int(), [ctypes.c_int() for _ in _RATE_ATTRIBUTES]
    cuda.cuDeviceGet(ctypes.byref(handle), device_index(device))
    for value, attribute in zip(values, _RATE_ATTRIBUTES, strict=True):
        cuda.cuDeviceGetAttribute(ctypes.byref(value), attribute, handle)
    return Attributes(found.name, found.capability, *(value.value for value in values))


def bus_id(index: int) -> str:
    """A GPU's address, by which NVML finds it: its own numbers differ from CUDA's. Empty if the driver cannot say."""
    handle, text = ctypes.c_int(), ctypes.create_string_buffer(32)
    with suppress(OSError, AttributeError):
        cuda = ctypes.CDLL(_DRIVER)
        if cuda.cuInit(0) == 0 and cuda.cuDeviceGet(ctypes.byref(handle), index) == 0:
            cuda.cuDeviceGetPCIBusId(text, len(text), handle)
    return text.value.decode()


def why_not_in(precision: Precision, capability: tuple[int, ...]) -> str:
    """Why a GPU generation has no arithmetic of this kind. Empty if it has."""
    oldest = FORMATS[precision].min_capability
    return "" if capability >= oldest else "{} needs compute capability {}.{} or later.".format(precision, *oldest)


def with_limits(device: Device, precisions: Iterable[Precision]) -> Device:
    """The device, with those of a target's precisions that its generation lacks."""
    reasons = {precision: why_not_in(precision, device.capability) for precision in precisions}
    return device.changed(cannot_run={precision: why for precision, why in reasons.items() if why} | device.cannot_run)


def device_index(device: str) -> int:
    return CUDA_KIND.index(device)


def chosen_device(device: str, devices: tuple[Device, ...]) -> Device | None:
    """None if the machine has no GPU and the first was asked for: the engine is then for another machine."""
    index = device_index(device)
    if index < len(devices):
        return devices[index]
    if devices:
        raise unknown_name("device", device, (known.id for known in devices))
    if index:
        raise InputError(
            f"There is no device named '{device}': this machine has no NVIDIA GPU.",
            "Leave the device at cuda:0 to build the engine without running it.",
        )
    return None
