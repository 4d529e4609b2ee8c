"""The table of number formats. Code asks a format's row, such as `FORMATS[precision].is_quantized`, and never its name.

To add a format, add its name to `Precision` and its row to `FORMATS`, and list it in the targets that can run it.
The window and the commands import this module, so it imports neither ONNX nor a runtime.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.base.errors import InputError, unknown_name

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8", "fp64"]


@dataclass(frozen=True, kw_only=True)
class NumberFormat:
    name: Precision
    # The bits that arithmetic uses, and the bytes that a value takes in memory. tf32 uses 19 of its 32 bits.
    bits: int
    bytes: int
    # The type that holds its values, as a member of `onnx_ir.DataType` and as NumPy names it.
    onnx_type: str
    numpy_type: str
    # The largest finite value, the smallest one above 0, and the gap between 1 and the next value.
    largest: float
    smallest: float
    epsilon: float
    # Values are divided by a scale, which calibration finds, and Q/DQ pairs mark them in the graph.
    is_quantized: bool = False
    # The first ONNX operator set in which it can be written into a network, and the first NVIDIA GPUs that have it.
    min_opset: int = 0
    min_capability: tuple[int, int] = (0, 0)
    # What NumPy, PyTorch and MATLAB call it. These are only suggested, so that each format keeps one spelling.
    aliases: tuple[str, ...] = ()
    rate_unit: str = "FLOP/s"
    # How the window presents it.
    title: str
    description: str

    @property
    def is_lower(self) -> bool:
        """Whether it is stored in fewer bits than fp32. Only such engines have pins, a guard and a budget."""
        return self.bytes < 4

    @property
    def is_half(self) -> bool:
        """Whether it is a lower precision that layers are simply cast to."""
        return self.is_lower and not self.is_quantized

    @property
    def is_integer(self) -> bool:
        """Whether its values are evenly spaced, so that a tensor's largest value sets the error of its smallest."""
        return self.smallest == 1

    @property
    def is_full(self) -> bool:
        """Whether its arithmetic is at least as exact as fp32's."""
        return self.bits >= 32


_ROWS = (
    NumberFormat(
        name="fp32",
        bits=32,
        bytes=4,
        onnx_type="FLOAT",
        numpy_type="float32",
        largest=3.4e38,
        smallest=2**-149,
        epsilon=2**-23,
        aliases=("float32", "float", "single"),
        title="As trained",
        description="True 32-bit arithmetic. The other precisions are compared with it.",
    ),
    NumberFormat(
        name="tf32",
        bits=19,
        bytes=4,
        onnx_type="FLOAT",
        numpy_type="float32",
        largest=3.4e38,
        smallest=2**-136,
        epsilon=2**-10,
        min_capability=(8, 0),
        title="Tensor cores",
        description="fp32 storage, with products rounded to 10 bits on tensor cores. Needs Ampere or later.",
    ),
    NumberFormat(
        name="fp16",
        bits=16,
        bytes=2,
        onnx_type="FLOAT16",
        numpy_type="float16",
        largest=65504,
        smallest=2**-24,
        epsilon=2**-10,
        aliases=("float16", "half"),
        title="Half the size",
        description=(
            "16-bit weights and activations. Layers that would overflow stay in fp32; "
            "calibration data helps to find them."
        ),
    ),
    NumberFormat(
        name="bf16",
        bits=16,
        bytes=2,
        onnx_type="BFLOAT16",
        numpy_type="bfloat16",
        largest=3.38e38,
        smallest=2**-133,
        epsilon=2**-7,
        min_opset=22,  # For convolution and pooling.
        min_capability=(8, 0),
        aliases=("bfloat16",),
        title="Wide range",
        description="16 bits with fp32's range, so nothing overflows, but with three bits fewer than fp16.",
    ),
    NumberFormat(
        name="int8",
        bits=8,
        bytes=1,
        onnx_type="INT8",
        numpy_type="int8",
        largest=127,
        smallest=1,
        epsilon=1,
        is_quantized=True,
        min_opset=13,  # For a scale for each channel.
        rate_unit="OP/s",
        title="Smallest",
        description=(
            "8-bit weights and activations, fitted to the ranges seen on calibration data. The outputs stay in fp32."
        ),
    ),
    NumberFormat(
        name="fp8",
        bits=8,
        bytes=1,
        onnx_type="FLOAT8E4M3FN",
        numpy_type="float8_e4m3fn",
        largest=448,
        smallest=2**-9,
        epsilon=2**-3,
        is_quantized=True,
        min_opset=19,
        min_capability=(8, 9),
        aliases=("float8", "e4m3", "float8_e4m3fn"),
        title="8-bit floats",
        description=(
            "8-bit floats, scaled to the ranges seen on calibration data. They are coarser than int8, "
            "but a few large values do not drown the small ones. Needs Ada, Hopper or later."
        ),
    ),
    NumberFormat(
        name="fp64",
        bits=64,
        bytes=8,
        onnx_type="DOUBLE",
        numpy_type="float64",
        largest=1.79e308,
        smallest=2**-1074,
        epsilon=2**-52,
        aliases=("float64", "double"),
        title="Double",
        description="64-bit arithmetic, for networks that were trained in it or need it. It is the slowest.",
    ),
)

FORMATS: dict[str, NumberFormat] = {row.name: row for row in _ROWS}
PRECISIONS: tuple[Precision, ...] = tuple(row.name for row in _ROWS)
LOWER_PRECISIONS: tuple[Precision, ...] = tuple(row.name for row in _ROWS if row.is_lower)
QUANTIZED: tuple[Precision, ...] = tuple(row.name for row in _ROWS if row.is_quantized)
# What a layer can be pinned to.
PINS: tuple[Precision, ...] = ("fp32", *LOWER_PRECISIONS)
# What a budget and a ranking of layers use when the user names no precision.
DEFAULT_LOWER: Precision = "int8"
# The float format that a NumPy type holds, such as "fp16" for "float16".
FLOAT_OF_NUMPY_TYPE: dict[str, Precision] = {
    row.numpy_type: row.name for row in _ROWS if not row.is_quantized and row.bits == 8 * row.bytes
}


def any_quantized(precisions: Iterable[str]) -> bool:
    """Whether an engine with these precisions, its own and its pins', needs calibration."""
    return any(precision in QUANTIZED for precision in precisions)


def lowest_first(precisions: Iterable[Precision]) -> list[Precision]:
    """The lower precisions among `precisions`, in the order that a search prefers them: int8, fp8, fp16, bf16."""
    lower = [FORMATS[precision] for precision in precisions if precision in LOWER_PRECISIONS]
    return [row.name for row in sorted(lower, key=lambda row: (row.bits, row.min_capability))]


def unknown_precision(word: str, offered: Sequence[Precision], kind: str = "precision") -> InputError:
    error = unknown_name(kind, word, offered)
    if meant := next((row.name for row in _ROWS if word.casefold() in row.aliases), None):
        error.fix = f"Did you mean '{meant}'? " * (meant in offered) + f"Choose from: {', '.join(offered)}."
    return error
