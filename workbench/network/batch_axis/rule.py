"""What a rule of batch-axis propagation is, and the helpers for writing one.

A rule takes a `Layer`, and returns the `BatchAxis` of its outputs, or raises `RowsMix`. It is called only for a layer
with at least one operand that holds rows. For example, the rule of Transpose with `perm=(1, 0)` turns `BatchAxis(0)`
into `BatchAxis(1)`, and that of Softmax raises if it normalizes along the batch axis. To add an operator, list its rule
in the `RULES` of one of the `*_rules.py` files. An operator with no rule counts as mixing the rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from workbench.network.graph import constant_of, operand, rank_of, shape_of
from workbench.network.tensors import Array, Dimension


class RowsMix(Exception):
    """One row may reach another here, or depend on its own place among them."""


@dataclass(frozen=True)
class BatchAxis:
    """With `count` rows, position `i` of `axis` holds values of the row `i // inner % count` alone."""

    axis: int
    inner: int = 1

    def at(self, axis: int) -> "BatchAxis":
        return replace(self, axis=axis)


@dataclass(frozen=True)
class Layer:
    node: ir.Node
    opset: int
    count: int
    # For each operand. None for one that is the same whatever the rows hold.
    rows: Sequence[BatchAxis | None]
    # Raises unless such an operand gives every row the same values, if the rows lie as given.
    check_shared: Callable[[ir.Value, BatchAxis], None]

    @property
    def first(self) -> BatchAxis:
        """The rows of the first operand, which must be the only one to hold any."""
        require(not any(self.rows[1:]))
        assert self.rows[0] is not None
        return self.rows[0]

    def rank(self, index: int = 0) -> int:
        rank = rank_of(operand(self.node, index))
        require(rank is not None)
        return rank or 0

    def shape(self, index: int = 0) -> tuple[Dimension, ...]:
        value = operand(self.node, index)
        return () if value is None else shape_of(value) or ()

    def axis(self, default: int) -> int:
        return self.node.attributes.get_int("axis", default) % max(self.rank(), 1)

    def numbers(self, name: str, index: int) -> list[int] | None:
        """A list that is an attribute in early opsets and an operand in later ones."""
        if (value := operand(self.node, index)) is None:
            return list(self.node.attributes.get_ints(name, ())) or None
        array = constant_of(value)
        require(array is not None)
        return np.ravel(array if array is not None else ()).tolist() or None

    def joined(self, shifts: dict[int, int]) -> BatchAxis:
        """For operands that meet element by element. By operand, what is added to its axes to give the result's."""
        given = {index: shift for index, shift in shifts.items() if operand(self.node, index) is not None}
        found = {own.at(own.axis + shift) for index, shift in given.items() if (own := self.rows[index])}
        require(len(found) == 1 and not any(own for index, own in enumerate(self.rows) if index not in given))
        (rows,) = found
        for index, shift in given.items():
            if not self.rows[index] and (value := self.node.inputs[index]) is not None:
                self.check_shared(value, rows.at(rows.axis - shift))
        return rows

    def broadcast(self, indices: Iterable[int]) -> BatchAxis:
        ranks = {index: self.rank(index) for index in indices if operand(self.node, index) is not None}
        return self.joined({index: max(ranks.values()) - rank for index, rank in ranks.items()})


def require(holds: object) -> None:
    if not holds:
        raise RowsMix


def is_same_for_each_row(array: Array, rows: BatchAxis, count: int) -> bool:
    if array.shape[rows.axis] % (count * rows.inner):
        return False
    by_row = np.moveaxis(array, rows.axis, -1).reshape(-1, count, rows.inner) if array.size else np.zeros((1, 1))
    return bool((by_row == by_row[:, :1]).all())


# One place for all the outputs, or one for each. None for an output that holds no rows.
Rule = Callable[[Layer], BatchAxis | Sequence[BatchAxis | None]]


def along_axes(axes: Callable[[Layer], Iterable[int]]) -> Rule:
    """For an operator that works along these axes, and leaves the others where they are."""

    def rule(layer: Layer) -> BatchAxis:
        require(layer.first.axis not in {axis % layer.rank() for axis in axes(layer)})
        return layer.first

    return rule
