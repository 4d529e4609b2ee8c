"""The families of kernels that compete for a network's operations, and the files of the runtime that hold them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import workbench_resources
from workbench.compiler.ir.program import Step
from workbench.targets.cudnn.attention import Attention
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.products import Product
from workbench.targets.cudnn.recurrence import Recurrence
from workbench.targets.cudnn.toolchain import Capability

RUNTIME = workbench_resources.RESOURCES / "cudnn" / "runtime"
_CORE = (
    "context.cpp",
    "contest.cpp",
    "device.cpp",
    "engine.cpp",
    "schedule.cpp",
    "shapes.cpp",
    "trial.cu",
    "tuner.cpp",
)
_HOPPER = ("hopper_maps.cpp", "hopper_plans.cpp")
# With no timing, an operation takes the first kernel that suits it, in this order.
_SOURCES = {
    "kMmaInt8": ("mma_int8.cu",),
    "kMmaAttention": ("mma_attention.cu",),
    "kDepthwiseFp16": ("depthwise_fp16.cu",),
    "kDepthwiseBf16": ("depthwise_bf16.cu",),
    "kRecurrentFp16": ("recurrent_fp16.cu",),
    "kRecurrentBf16": ("recurrent_bf16.cu",),
    "kRecurrentFp32": ("recurrent_fp32.cu",),
    "kCudnnConvolutions": ("cudnn_convolutions.cpp", "cudnn_engines.cpp"),
    "kCudnnAttention": ("cudnn_attention.cpp", "cudnn_engines.cpp"),
    "kCublas": ("cublas_plans.cpp",),
    "kMmaFp16": ("mma_fp16.cu",),
    "kMmaBf16": ("mma_bf16.cu",),
    "kHopperFp16": ("hopper_fp16.cu", *_HOPPER),
    "kHopperBf16": ("hopper_bf16.cu", *_HOPPER),
    "kHopperInt8": ("hopper_int8.cu", *_HOPPER),
    "kWidened": ("widened_plans.cu",),
    "kDirect": ("direct_plans.cu",),
}
_SUFFIXES = {"float16": "Fp16", "bfloat16": "Bf16", "float32": "Fp32"}


def families_for(steps: Iterable[Step], capability: Capability) -> list[str]:
    """By their names in the runtime's description.h."""
    needed = {"kDirect"}
    for step in steps:
        if isinstance(step, Convolution):
            needed |= _for_convolution(step, is_hopper=capability == (9, 0))
        elif isinstance(step, Product):
            needed.add("kCublas")
        elif isinstance(step, Attention):
            needed |= {"kMmaAttention", "kCudnnAttention"}
        elif isinstance(step, Recurrence):
            needed.add(f"kRecurrent{_SUFFIXES[step.x.dtype.name]}")
    return [family for family in _SOURCES if family in needed]


def _for_convolution(step: Convolution, is_hopper: bool) -> set[str]:
    dtype, libraries = step.x.dtype, {"kCudnnConvolutions", "kCublas"}
    if step.geometry.is_depthwise:
        return {f"kDepthwise{_SUFFIXES[dtype.name]}"}
    if dtype.itemsize == 1:
        return {*libraries, "kMmaInt8", "kWidened", "kHopperInt8", "kHopperFp16"}
    if dtype.itemsize == 2:
        # Where Hopper's own instructions are there, the kernels for any GPU would only lengthen the build.
        own = ("Hopper",) if is_hopper else ("Hopper", "Mma")
        return {*libraries, *(f"k{kind}{_SUFFIXES[dtype.name]}" for kind in own)}
    return libraries


def files_of(families: Iterable[str]) -> list[str]:
    return sorted({*_CORE, *(file for family in families for file in _SOURCES[family])})


def write_runtime(folder: Path, families: Iterable[str]) -> None:
    """Copies the part of the runtime that these families need into an engine's folder."""
    sources = files_of(families)
    shutil.rmtree(folder / RUNTIME.name, ignore_errors=True)
    (folder / RUNTIME.name).mkdir()
    for path in RUNTIME.iterdir():
        if path.name in sources or path.suffix in (".h", ".cuh"):
            shutil.copyfile(path, folder / RUNTIME.name / path.name)


def runtime_sources(folder: Path) -> list[str]:
    """The files of the runtime that the engine in `folder` is compiled from."""
    return sorted(path.name for path in (folder / RUNTIME.name).iterdir() if path.suffix in (".cu", ".cpp"))
