"""Following the arithmetic that a network does on its own shapes, as in Shape, Gather, Concat and then Reshape.

Each small tensor on that way is an array of objects: numbers, extents, and floats that follow from an extent. A
comparison whose answer changes with the size is not followed, and is left to be computed while the network runs.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.shapes.extents import Extent, OpenSize, always_at_most, is_open, maximum, minimum
from workbench.network.shapes.open_layer import OpenLayer, slices_of
from workbench.network.tensors import Array

MOST_VALUES = 64
_LARGEST_DIVISOR = 64


@dataclass(frozen=True)
class FloatSize:
    """A function of one extent, in the network's own floating-point arithmetic."""

    extent: Extent
    function: Callable[[Array], Array]


def objects(items: Iterable[object], shape: Sequence[int] = (-1,)) -> Array:
    return np.fromiter(items, object).reshape(shape)


def whole_number(extent: Extent, function: Callable[[Array], Array]) -> int:
    """The extent `(a * extent + b) // c` that equals a function of it at every size, such as `int(0.7 * extent)`."""
    table = extent.space.table(extent.terms)
    if table is None:
        raise OpenSize
    x = np.unique(table)
    y = function(x).astype(np.int64)
    slope = (y[-1] - y[0]) / (x[-1] - x[0])
    for divisor in range(1, _LARGEST_DIVISOR + 1):
        factor = round(slope * divisor)
        gaps = y * divisor - factor * x
        if gaps.max() - gaps.min() < divisor:
            found: int = (extent * factor + int(gaps.max())) // divisor
            return found
    raise OpenSize("It rounds a size in a way that no ratio of whole numbers gives over the whole range.")


def _on_floats(function: Callable[..., Array], dtype: np.dtype[Any], *operands: Any) -> Any:
    sources = {each.extent for each in operands if isinstance(each, FloatSize)}
    if len(sources) > 1:
        raise OpenSize

    def computed(x: Array) -> Array:
        given = (each.function(x) if isinstance(each, FloatSize) else dtype.type(each) for each in operands)
        return np.asarray(function(*given), dtype)

    return FloatSize(sources.pop(), computed) if sources else computed(np.empty(0)).item()


def _cast(layer: OpenLayer, x: Any) -> Any:
    dtype = ir.DataType(layer.attribute("to")).numpy()
    if dtype.kind == "f":
        return _on_floats(np.asarray, dtype, FloatSize(x, np.asarray) if isinstance(x, Extent) else x)
    if dtype.kind == "b":
        return not _equal(x, 0)
    if dtype.kind != "i" or dtype.itemsize < 4:
        raise OpenSize
    return whole_number(x.extent, x.function) if isinstance(x, FloatSize) else x if is_open(x) else int(dtype.type(x))


def _less(a: int, b: int) -> bool:
    if always_at_most(a + 1, b) or always_at_most(b, a):
        return always_at_most(a + 1, b)
    raise OpenSize


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, FloatSize) or isinstance(b, FloatSize):
        raise OpenSize
    return bool(a == b) if a is b or not is_open(a, b) else not (_less(a, b) or _less(b, a))


def _truncated(a: int, b: int) -> int:
    """ONNX's division of integers rounds toward zero."""
    if b == 0:
        raise OpenSize
    a, b = (-a, -b) if b < 0 else (a, b)
    return maximum(a, 0) // b - maximum(-a, 0) // b


_OF_INTEGERS: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Add": operator.add,
    "And": operator.and_,
    "Div": _truncated,
    "Equal": _equal,
    "Greater": lambda a, b: _less(b, a),
    "GreaterOrEqual": lambda a, b: not _less(a, b),
    "Less": _less,
    "LessOrEqual": lambda a, b: not _less(b, a),
    "Max": lambda *each: reduce(maximum, each),
    "Min": lambda *each: reduce(minimum, each),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Sub": operator.sub,
}
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Floor": np.floor,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Round": np.rint,
    "Sub": np.subtract,
}
_RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def _each(function: Callable[..., Any], operands: Sequence[Array]) -> Array:
    spread = np.broadcast_arrays(*operands)
    return objects(map(function, *(each.flat for each in spread)), spread[0].shape)


def values_of(layer: OpenLayer, shape: tuple[int, ...]) -> Array | None:
    """The elements of the layer's first output, which has `shape`, if they follow from sizes and constants."""
    op = layer.node.op_type
    if is_open(*shape) or prod(shape) > MOST_VALUES:
        return None
    if op in ("Shape", "Size"):
        sizes = layer.shape(0)
        return objects(
            sizes[layer.attribute("start", 0) : layer.attribute("end")] if op == "Shape" else [prod(sizes)], shape
        )
    operands = [layer.values(index) for index in range(len(layer.node.inputs)) if layer.has(index)]
    known = [each for each in operands if each is not None]
    if not known or len(known) < len(operands):
        return None
    try:
        with np.errstate(all="ignore"):
            found = _moved(layer, known, shape)
            return _computed(layer, known) if found is None else found.reshape(shape)
    except OpenSize:
        return None


def _moved(layer: OpenLayer, operands: list[Array], shape: tuple[int, ...]) -> Array | None:
    op, x = layer.node.op_type, operands[0]
    if op == "Slice":
        for axis, (start, count, step) in slices_of(layer).items():
            x = x.take([start + step * n for n in range(count)], axis)
        return x
    if op == "Gather":
        return x.take(list(map(int, operands[1].flat)), layer.attribute("axis", 0))
    if op == "Concat":
        return np.concatenate(operands, layer.attribute("axis", 0))
    if op == "ConstantOfShape":
        value = layer.attribute("value")
        return objects([0.0 if value is None else value.numpy().item()] * prod(shape))
    if op == "Transpose":
        return x.transpose(layer.attribute("perm"))
    return x if op in _RESHAPES else np.broadcast_to(x, shape) if op == "Expand" else None


def _computed(layer: OpenLayer, operands: list[Array]) -> Array | None:
    op, dtype = layer.node.op_type, layer.dtype(0)
    if op == "Cast":
        return _each(lambda x: _cast(layer, x), operands)
    if op == "Where":
        return _each(lambda test, a, b: a if test else b, operands)
    if dtype.kind == "f":
        return _each(lambda *each: _on_floats(_OF_FLOATS[op], dtype, *each), operands) if op in _OF_FLOATS else None
    if dtype.kind not in "ib" or (dtype.kind == "i" and dtype.itemsize < 4):
        return None
    if op == "Mod" and all(each != 0 for each in operands[1].flat):
        return _each((lambda a, b: a - _truncated(a, b) * b) if layer.attribute("fmod") else operator.mod, operands)
    if op == "ReduceProd" and operands[0].ndim == 1 and not layer.attribute("noop_with_empty_axes"):
        return objects([prod(operands[0].flat)], (1,) * layer.attribute("keepdims", 1))
    return _each(_OF_INTEGERS[op], operands) if op in _OF_INTEGERS else None


def is_constant(values: Array) -> bool:
    return not any(isinstance(each, Extent | FloatSize) for each in values.flat)


def are_whole_numbers(values: Array) -> bool:
    return all(isinstance(each, int | Extent) for each in values.flat)
