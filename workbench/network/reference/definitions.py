"""Layers that today's ONNX does not have, defined in NumPy so that their replacements can be checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.graph import attributes_of
from workbench.network.operators import MATLAB_AFFINE_LAYERS, MATLAB_DOMAIN
from workbench.network.tensors import Array


@dataclass(frozen=True)
class Definition:
    # Called with the operands, and with the attributes by name.
    evaluate: Callable[..., Array]
    # For an operator that still exists: whether a node with these attributes is in the form that does not.
    applies: Callable[[dict[str, Any]], bool] = lambda _: True


def _crop(x: Array, border: tuple[int, ...] = (0, 0, 0, 0), scale: tuple[int, ...] = ()) -> Array:
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return x[:, :, top : top + height, left : left + width]


def _max_unpool(x: Array, indices: Array, size: Array, **_: Any) -> Array:
    result = np.zeros(int(np.prod(size)), x.dtype)
    result[indices.ravel()] = x.ravel()
    return result.reshape(size)


def _gemm(a: Array, b: Array, c: Array | float = 0, alpha: float = 1, beta: float = 1, **flags: int) -> Array:
    a = a.reshape(len(a), -1)
    return np.asarray(alpha * (a.T if flags.get("transA") else a) @ (b.T if flags.get("transB") else b) + beta * c)


def _normalization_by_element(x: Array, *statistics: Array, epsilon: float = 1e-5, **_: Any) -> Array:
    shape = x.shape[1:] if statistics[0].size == x[0].size else (-1, *[1] * (x.ndim - 2))
    scale, bias, mean, variance = (array.reshape(shape) for array in statistics)
    return np.asarray(scale * (x - mean) / np.sqrt(variance + epsilon) + bias)


def _aligned_at_axis(operation: Callable[[Array, Array], Array]) -> Definition:
    """Before opset 7, `axis` said where in the first operand the second one's dimensions start."""

    def evaluate(a: Array, b: Array, axis: int, **_: Any) -> Array:
        return operation(a, b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim)))

    return Definition(evaluate, applies=lambda attributes: "axis" in attributes)


def _upsample(x: Array, factors: Array | None = None, mode: str = "nearest", **given: Any) -> Array:
    scales = given.get("scales", (1, 1, given.get("height_scale"), given.get("width_scale")))
    for axis, scale in enumerate(scales if factors is None else factors):
        last = x.shape[axis] - 1
        places = np.minimum(np.arange(int(x.shape[axis] * scale)) / scale, last)
        below, weight = places.astype(int), (places % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
        near, far = x.take(below, axis), x.take(np.minimum(below + 1, last), axis)
        x = near if mode == "nearest" else (near + weight * (far - near)).astype(x.dtype)
    return x


_DEFINITIONS = {
    **dict.fromkeys(MATLAB_AFFINE_LAYERS, Definition(lambda x, scale, bias: scale * x + bias)),
    (MATLAB_DOMAIN, "MaxUnpool"): Definition(_max_unpool),
    ("", "Affine"): Definition(lambda x, alpha=1.0, beta=0.0: alpha * x + beta),
    ("", "Scale"): Definition(lambda x, scale=1.0: scale * x),
    ("", "ImageScaler"): Definition(lambda x, scale=1.0, bias=(0.0,): scale * x + np.reshape(bias, (-1, 1, 1))),
    ("", "ScaledTanh"): Definition(lambda x, alpha=1.0, beta=1.0: alpha * np.tanh(beta * x)),
    ("", "ParametricSoftplus"): Definition(lambda x, alpha=1.0, beta=1.0: alpha * np.logaddexp(beta * x, 0)),
    ("", "Crop"): Definition(_crop),
    ("", "Upsample"): Definition(_upsample),
    ("", "Add"): _aligned_at_axis(np.add),
    ("", "Sub"): _aligned_at_axis(np.subtract),
    ("", "Mul"): _aligned_at_axis(np.multiply),
    ("", "Div"): _aligned_at_axis(np.divide),
    ("", "Pow"): _aligned_at_axis(np.power),
    ("", "Reshape"): Definition(
        lambda x, shape, **_: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
        applies=lambda attributes: "shape" in attributes,
    ),
    ("", "BatchNormalization"): Definition(
        _normalization_by_element, applies=lambda attributes: attributes.get("spatial") == 0 or "is_test" in attributes
    ),
}
# Takes an input of any rank, as MATLAB's first exporter assumed.
FLATTENING_GEMM = Definition(_gemm)
# Before opset 7, a row of slopes ran along the channels.
CHANNEL_PRELU = Definition(lambda x, slope, **_: np.where(x < 0, x * slope.reshape(-1, *[1] * (x.ndim - 2)), x))


def definition_of(node: ir.Node) -> Definition | None:
    definition = _DEFINITIONS.get((node.domain, node.op_type))
    return definition if definition and definition.applies(attributes_of(node)) else None
