"""A layer as the rules for ranges see it: its operands' shapes as extents, and the values of those that are sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.graph import operand
from workbench.network.shapes.extents import Extent, always_at_most, clamped, from_start, maximum
from workbench.network.shapes.size_space import Condition
from workbench.network.tensors import Array

Shape = tuple[int, ...]
# Exporters write the largest integer for "to the end".
_FAR = 2**31 - 1


class Narrowed(Exception):
    """The layer takes only those of the sizes that meet a condition."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


class UnknownShape(Exception):
    """It does not follow from the sizes alone."""


def require_equal(a: int, b: int) -> None:
    if isinstance(gap := a - b, Extent):
        raise Narrowed(Condition(gap, is_equality=True))
    if gap:
        raise ValueError("Its inputs' sizes do not fit together.")


def require_at_most(a: int, b: int) -> None:
    if isinstance(gap := b - a, Extent) and not always_at_most(a, b):
        raise Narrowed(Condition(gap, is_equality=False))
    if not always_at_most(a, b):
        raise ValueError("Its inputs' sizes do not fit together.")


@dataclass(frozen=True)
class OpenLayer:
    node: ir.Node
    opset: int
    shapes: Mapping[ir.Value, Shape]
    known: Mapping[ir.Value, Array]

    def has(self, index: int) -> bool:
        return operand(self.node, index) is not None

    def attribute(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def shape(self, index: int) -> Shape:
        value = operand(self.node, index)
        if value is None or value not in self.shapes:
            raise UnknownShape
        return self.shapes[value]

    def dtype(self, index: int) -> np.dtype[Any]:
        value = operand(self.node, index)
        if value is None or value.dtype is None:
            raise UnknownShape
        return value.dtype.numpy()

    def values(self, index: int) -> Array | None:
        value = operand(self.node, index)
        return None if value is None else self.known.get(value)

    def numbers(self, index: int, name: str = "") -> list[Any]:
        """A setting in an input, or in older opsets in an attribute. Empty if it is left out."""
        if not self.has(index):
            return list(self.attribute(name, ()))
        if (values := self.values(index)) is None or not all(isinstance(x, int | float | Extent) for x in values.flat):
            raise UnknownShape
        return list(values.flat)


def slices_of(layer: OpenLayer) -> dict[int, tuple[int, int, int]]:
    """By axis, the first element that a Slice takes, how many it takes, and their step."""
    shape, starts, ends = layer.shape(0), layer.numbers(1, "starts"), layer.numbers(2, "ends")
    axes, steps = layer.numbers(3, "axes") or range(len(starts)), layer.numbers(4) or [1] * len(starts)

    def place(given: int, size: int, low: int, high: int) -> int:
        if not isinstance(given, Extent) and abs(given) >= _FAR:
            return high if given > 0 else low
        return clamped(from_start(given, size), low, high)

    found = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size, back = shape[axis], int(step < 0)
        first, last = place(start, size, 0, size - back), place(end, size, -back, size - back)
        found[axis % len(shape)] = first, maximum(-((first - last) // int(step)), 0), int(step)
    return found
