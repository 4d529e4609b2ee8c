"""The range that a network expects of an input, as far as its first layers show it.

A network that starts with `tanh((x - 1000) / 20)` gives one constant for all inputs near zero, and comparing two
versions of it there would show nothing. Undoing its first shifts, scalings and limits gives inputs that it responds to.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import constant_of, operand
from workbench.network.tensors import Array

_UNDOABLE = {"Add", "Sub", "Mul", "Div", "Clip", "BatchNormalization", "Identity", "Cast"}
_MAX_DEPTH = 8
_NO_LIMIT = 1e30


def scaled_to_input_range(value: ir.Value, draws: Array) -> Array:
    """The input whose first layers turn it into `draws`, which are about standard normal."""
    with np.errstate(all="ignore"):
        found = _undone(value, draws.astype(float), _MAX_DEPTH).astype(draws.dtype)
    return np.asarray(np.where(np.isfinite(found), found, draws))


def _undone(value: ir.Value, draws: Array, depth: int) -> Array:
    for node, position in value.uses() if depth else ():
        if not node.domain and node.op_type in _UNDOABLE:
            try:
                before = _before(node, position, _undone(node.outputs[0], draws, depth - 1))
            except ValueError:  # Its constant does not fit the input's shape.
                continue
            if before is not None and np.shape(before) == draws.shape:
                return np.asarray(before)
    return draws


def _before(node: ir.Node, position: int, after: Array) -> Array | None:
    """The operand at `position` that gives `after`. None if the other operands are not constants."""
    op = node.op_type
    if op in ("Identity", "Cast"):
        return after
    if op == "Clip":
        low, high = (_limit(node, index, name) for index, name in ((1, "min"), (2, "max")))
        if low is not None and high is not None and not low < 0 < high:
            return np.asarray(low + (high - low) * (1 + np.tanh(after / 2)) / 2)
        if low is not None and low > 0:
            return np.asarray(low + np.abs(after))
        return np.asarray(high - np.abs(after)) if high is not None and high < 0 else after
    if op == "BatchNormalization":
        mean, variance = (constant_of(operand(node, index)) for index in (3, 4))
        if mean is None or variance is None:
            return None
        shape = (-1, *[1] * (after.ndim - 2))
        return np.asarray(after * np.sqrt(variance).reshape(shape) + mean.reshape(shape))
    if (other := constant_of(operand(node, 1 - position))) is None:
        return None
    if op == "Sub":
        return np.asarray(other - after if position else after + other)
    if op == "Div":
        return None if position else np.asarray(after * other)
    return np.asarray(after - other if op == "Add" else after / other)


def _limit(node: ir.Node, index: int, name: str) -> float | None:
    array = constant_of(operand(node, index))
    limit = float(array.item()) if array is not None else node.attributes.get_float(name)
    return limit if limit is not None and abs(limit) < _NO_LIMIT else None
