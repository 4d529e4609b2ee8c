"""The choices that decide how a precision is written into a graph, and what calibration finds."""

from typing import Literal, get_args

from workbench.records import Record

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp64"]
Method = Literal["minmax", "percentile", "entropy", "mse"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
LOWER_PRECISIONS: tuple[Precision, ...] = ("fp16", "bf16", "int8")
METHODS: tuple[Method, ...] = get_args(Method)


class Dialect(Record):
    """The form of QuantizeLinear and DequantizeLinear pairs that a target runs fastest.

    Weights are always int8 with one scale for each output channel and no zero point.
    """

    # uint8 activations have any zero point, and biases are int32. int8 ones have none, and biases stay float.
    activations: Literal["uint8", "int8"] = "uint8"
    # Whether an int8 convolution can give floats. Its result is then rounded only for the int8 layers that read it,
    # and not on its way into a residual Add.
    gives_floats: bool = False
    # What the layers that are not in int8 run in.
    rest: Literal["fp32", "fp16"] = "fp32"
    # Kernels that multiply uint8 by int8 on AVX2 add pairs of products in 16 bits, which can saturate.
    sums_pairs_in_16_bits: bool = False


class Kept(Record):
    """A layer that is in a wider type than the rest of its engine."""

    layer: str
    precision: Precision
    reason: str


class TensorRange(Record):
    """The values that one tensor took on the calibration data."""

    tensor: str
    layer: str
    mean: float
    # The lowest and highest value that each method keeps. Those of "minmax" are the true extremes.
    limits: dict[Method, tuple[float, float]]


class Calibration(Record):
    """The ranges of a network's tensors, and the method whose limits int8 uses."""

    ranges: tuple[TensorRange, ...]
    method: Method
