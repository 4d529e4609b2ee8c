"""The families of candidate kernels that a network needs, and the files of the runtime that hold them."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import workbench_resources
from workbench.compiler.ir.program import Operation
from workbench.network.shapes.extents import largest
from workbench.targets.cudnn.attention import Attention
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.products import Product
from workbench.targets.cudnn.recurrence import Recurrence
from workbench.targets.cudnn.squeeze_excite import SqueezeExcite
from workbench.targets.cudnn.stem import Stem
from workbench.targets.cudnn.toolchain import Capability

RUNTIME = workbench_resources.RESOURCES / "cudnn" / "runtime"
_CORE = (
    "core/branches.cpp",
    "core/context.cpp",
    "tuning/candidates.cpp",
    "core/device.cpp",
    "core/engine.cpp",
    "core/execution.cpp",
    "core/overlap.cpp",
    "core/shapes.cpp",
    "core/sized_runs.cpp",
    "tuning/validation.cu",
    "tuning/tuner.cpp",
)
_HOPPER = ("kernels/hopper/tensor_maps.cpp", "kernels/hopper/plans.cpp")
_NARROW = ("Fp16", "Bf16", "Int8", "Fp8")
# A layer with fewer results cannot give each multiprocessor of a Hopper GPU a large tile, or several small ones.
_LARGE_RESULT = 2**21
# With no timing, an operation takes the first kernel that suits it, in this order.
_SOURCES = {
    "kMmaInt8": ("kernels/mma/int8.cu",),
    "kMmaFp8": ("kernels/mma/fp8.cu",),
    "kMmaStem": ("kernels/stem/mma.cu",),
    "kHopperStem": ("kernels/stem/hopper.cu",),
    "kMmaAttention": ("kernels/attention/mma.cu",),
    "kHopperAttention": ("kernels/attention/hopper.cu", *_HOPPER),
    "kDepthwiseFp16": ("kernels/depthwise/fp16.cu",),
    "kDepthwiseBf16": ("kernels/depthwise/bf16.cu",),
    "kRecurrentFp16": ("kernels/recurrent/fp16.cu",),
    "kRecurrentBf16": ("kernels/recurrent/bf16.cu",),
    "kRecurrentFp32": ("kernels/recurrent/fp32.cu",),
    "kSqueezeExcite": ("kernels/squeeze_excite.cu",),
    "kCudnnConvolutions": ("vendor/cudnn_convolutions.cpp", "vendor/cudnn_engines.cpp"),
    "kCudnnAttention": ("vendor/cudnn_attention.cpp", "vendor/cudnn_engines.cpp"),
    "kCublas": ("vendor/cublas.cpp",),
    "kMmaFp16": ("kernels/mma/fp16.cu",),
    "kMmaBf16": ("kernels/mma/bf16.cu",),
    **{f"kHopper{name}": (f"kernels/hopper/{name.lower()}.cu", *_HOPPER) for name in _NARROW},
    **{f"kHopperLarge{name}": (f"kernels/hopper/large_{name.lower()}.cu", *_HOPPER) for name in _NARROW},
    "kQuantizedAsFp16": ("kernels/quantized_as_fp16.cu",),
    "kDirect": ("kernels/direct.cu",),
}
_SUFFIXES = {"float16": "Fp16", "bfloat16": "Bf16", "float32": "Fp32"}


def families_for(steps: Iterable[Operation], capability: Capability) -> list[str]:
    """By their names in the runtime's description.h."""
    needed = {"kDirect"}
    for step in steps:
        if isinstance(step, Convolution):
            needed |= _for_convolution(step, is_hopper=capability == (9, 0))
        elif isinstance(step, Product):
            needed.add("kCublas")
        elif isinstance(step, Attention):
            needed |= {"kMmaAttention", "kCudnnAttention", *["kHopperAttention"] * (capability == (9, 0))}
        elif isinstance(step, Stem):
            needed |= {"kMmaStem", *["kHopperStem"] * (capability == (9, 0))}
        elif isinstance(step, Recurrence):
            needed.add(f"kRecurrent{_SUFFIXES[step.x.dtype.name]}")
        elif isinstance(step, SqueezeExcite):
            needed.add("kSqueezeExcite")
    return [family for family in _SOURCES if family in needed]


def _for_convolution(step: Convolution, is_hopper: bool) -> set[str]:
    dtype, libraries = step.x.dtype, {"kCudnnConvolutions", "kCublas"}
    if step.geometry.is_depthwise:
        return {f"kDepthwise{_SUFFIXES[dtype.name]}"}
    if dtype.itemsize > 2:
        return libraries
    suffix = _SUFFIXES.get(dtype.name) or ("Fp8" if step.is_fp8 else "Int8")
    kinds = ["Hopper", *["HopperLarge"] * (is_hopper and largest(step.geometry.outputs) >= _LARGE_RESULT)]
    # Where Hopper's own instructions are there, the kernels for any GPU would only lengthen the build.
    kinds += ["Mma"] * (not is_hopper or suffix == "Int8")
    widened = {"kQuantizedAsFp16", "kHopperFp16"} if step.requantization else set()
    return {*libraries, *widened, *(f"k{kind}{suffix}" for kind in kinds)}


def write_runtime(folder: Path, families: Iterable[str], activations: str) -> None:
    """Copies the part of the runtime that these families need into an engine's folder, and adds its activations."""
    sources = {*_CORE, *(file for family in families for file in _SOURCES[family])}
    shutil.rmtree(folder / RUNTIME.name, ignore_errors=True)
    for path in RUNTIME.rglob("*"):
        file = path.relative_to(RUNTIME)
        if file.as_posix() in sources or file.suffix in (".h", ".cuh"):
            (folder / RUNTIME.name / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / RUNTIME.name / file)
    (folder / RUNTIME.name / "generated").mkdir()
    (folder / RUNTIME.name / "generated" / "activations.cuh").write_text(activations, encoding="utf-8")


def runtime_sources(folder: Path) -> list[str]:
    """The files of the runtime that the engine in `folder` is compiled from."""
    files = (path.relative_to(folder / RUNTIME.name) for path in (folder / RUNTIME.name).rglob("*"))
    return sorted(file.as_posix() for file in files if file.suffix in (".cu", ".cpp"))


def with_headers(folder: Path, source: str) -> dict[str, str]:
    """The text of one of those files and of each header of the runtime that it includes, by their names."""
    texts: dict[str, str] = {}
    waiting = [source]
    while waiting:
        if (file := waiting.pop()) not in texts:
            texts[file] = (folder / RUNTIME.name / file).read_text(encoding="utf-8")
            waiting += re.findall(r'^#include "(.+)"', texts[file], re.MULTILINE)
    return texts
