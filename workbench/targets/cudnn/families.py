"""The families of kernels that compete for a network's operations, and the files of the runtime that hold them."""

from collections.abc import Iterable

from workbench.codegen.program import Step
from workbench.targets.cudnn.attention import Attention
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.products import Product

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
    "kCudnnConvolutions": ("cudnn_convolutions.cpp", "cudnn_engines.cpp"),
    "kCudnnAttention": ("cudnn_attention.cpp", "cudnn_engines.cpp"),
    "kCublas": ("cublas_plans.cpp",),
    "kHopperFp16": ("hopper_fp16.cu", *_HOPPER),
    "kHopperBf16": ("hopper_bf16.cu", *_HOPPER),
    "kHopperInt8": ("hopper_int8.cu", *_HOPPER),
    "kWidened": ("widened_plans.cu",),
    "kDirect": ("direct_plans.cu",),
}
# By the type of a convolution's input, beside cuDNN and cuBLASLt.
_FOR_CONVOLUTIONS = {
    "float16": {"kHopperFp16"},
    "bfloat16": {"kHopperBf16"},
    "uint8": {"kMmaInt8", "kHopperInt8", "kWidened", "kHopperFp16"},
}


def families_for(steps: Iterable[Step]) -> list[str]:
    """By their names in the runtime's description.h."""
    needed = {"kDirect"}
    for step in steps:
        if isinstance(step, Convolution):
            needed |= {"kCudnnConvolutions", "kCublas", *_FOR_CONVOLUTIONS.get(step.x.dtype.name, ())}
        elif isinstance(step, Product):
            needed.add("kCublas")
        elif isinstance(step, Attention):
            needed |= {"kMmaAttention", "kCudnnAttention"}
    return [family for family in _SOURCES if family in needed]


def files_of(families: Iterable[str]) -> list[str]:
    return sorted({*_CORE, *(file for family in families for file in _SOURCES[family])})
