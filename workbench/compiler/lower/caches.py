"""Key-value caches, which grow where they lie.

A cache has room for its limit, with the positions as its slowest axis. So the past is the start of its buffer, a step's
positions follow that, and the two together are a view:

    present = Concat(past, new)    ->    a loop writes `new` behind the past, and `present` reads the same buffer

Its length is one of the program's sizes. Nothing beyond that is read, so a reset or a failed step clears nothing.
"""

from dataclasses import dataclass
from math import prod

import onnx_ir as ir

from workbench.compiler.ir.builder import Builder
from workbench.compiler.ir.expressions import FLOATS, Buffer, DType, Load
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.program import Loop
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import ALL_TYPES, Layer, dtype_of
from workbench.compiler.lower.ranges import known_shape
from workbench.network.graph import name_of, state_of


@dataclass(frozen=True)
class _Append:
    past: ir.Value
    new: ir.Value
    # For each axis of the Concat, that of the input.
    axes: tuple[int, ...]


def cache_view(buffer: Buffer, shape: Shape, axis: int, dtype: DType) -> Tensor:
    order = sorted(range(len(shape)), key=lambda each: each != axis)
    return Tensor(shape, dtype, Load(buffer, Index.packed(shape, order)))


class Caches:
    """Those of one graph. One whose output is more than its past and a step is copied at each step."""

    def __init__(self, model: ir.Model, builder: Builder) -> None:
        self._builder, self._views = builder, dict[ir.Value, Tensor]()
        self._axes: dict[ir.Value, int] = {}
        self._appends: dict[ir.Node, _Append] = {}
        # The tied outputs that need no writing.
        self.appended_outputs: set[ir.Value] = set()
        state = state_of(model)
        if state is None or state.cache is None:
            return
        self._limit, values = state.cache.limit, {name_of(x): x for x in (*model.graph.inputs, *model.graph.outputs)}
        for tensor in state.tensors:
            past, present = values.get(tensor.input), values.get(tensor.output)
            if past is None or present is None or (axis := tensor.growing_axis) is None:
                continue
            self._axes[past] = axis
            if found := _append_of(past, present, axis):
                self._appends[found[0]] = found[1]
                self.appended_outputs.add(present)

    def past(self, value: ir.Value) -> Tensor | None:
        """None for any other input. A cache is held in the type that it is joined in."""
        shape, dtype = known_shape(value), dtype_of(value)
        if value not in self._axes or shape is None or dtype is None:
            return None
        axis, joined = self._axes[value], (dtype_of(each.new) for each in self._appends.values() if each.past is value)
        held = next((self._builder.program.held_as.get(each, each) for each in joined if each is not None), dtype)
        buffer = Buffer(name_of(value), held, self._limit * prod((*shape[:axis], *shape[axis + 1 :])))
        return self._views.setdefault(value, cache_view(buffer, shape, axis, dtype))

    def appended(self, layer: Layer) -> Tensor | None:
        """The result of a Concat that makes a cache longer. None for any other layer."""
        if (append := self._appends.get(layer.node)) is None:
            return None
        past, axis = self._views[append.past], self._axes[append.past]
        back = [append.axes.index(each) for each in range(past.rank)]
        new = layer.claimed(layer.tensor(append.new, ALL_TYPES).transposed(back).moved(axis, 0))
        part = Buffer(past.buffer.name, past.buffer.dtype, new.count)
        self._builder.program.parts[part] = past.buffer, past.count
        self._builder.add(Loop(new.layers, new.shape, part, new.element))
        present = cache_view(past.buffer, tuple(layer.shape[each] for each in back), axis, layer.dtype)
        return present.transposed(append.axes)


def _append_of(past: ir.Value, present: ir.Value, axis: int) -> tuple[ir.Node, _Append] | None:
    joined, after = _source_of(present)
    node = joined.producer()
    if node is None or node.op_type != "Concat" or len(operands := _filled(node)) != 2 or not after:
        return None
    first, before = _source_of(operands[0])
    if first is not past or [before[each] for each in after] != sorted(after):
        return None
    is_along = before[(node.attributes.get_int("axis") or 0) % len(before)] == axis
    return (node, _Append(past, operands[1], before)) if is_along else None


def _source_of(value: ir.Value) -> tuple[ir.Value, tuple[int, ...]]:
    """What it comes from by transposing and converting floats, and for each of its axes the one there."""
    axes = tuple(range(len(known_shape(value) or ())))
    while (node := value.producer()) is not None and not node.domain and len(operands := _filled(node)) == 1:
        if node.op_type == "Transpose":
            order = node.attributes.get_ints("perm") or range(len(axes))[::-1]
            axes = tuple(order[each] for each in axes)
        elif node.op_type not in ("Identity", "Concat") and not _is_widening_or_narrowing(node):
            break
        value = operands[0]
    return value, axes


def _is_widening_or_narrowing(node: ir.Node) -> bool:
    types = (dtype_of(value) for value in (*_filled(node), *node.outputs))
    return node.op_type == "Cast" and all(each is not None and each in FLOATS for each in types)


def _filled(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None and 0 not in (known_shape(value) or ())]
