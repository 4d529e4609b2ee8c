"""Finding which channels can be removed, and which have to go together.

Each filter of a convolution or a dense layer starts a channel, which is given a number. The numbers are followed
through the graph, so that each tensor has one for each place along its channel axis:

- A residual Add, or the Mul of a squeeze-and-excitation block, ties the channels that it combines into one.
- A Concat puts its operands' numbers side by side, and a Split deals them out.
- A depthwise convolution passes them on. A grouped one ties each to its like in the other groups, so that the groups
  stay equal.
- A Flatten repeats each number for each of the channel's pixels.
- A channel is fixed if it reaches an output, a frozen layer, or a layer with no rule, such as a LayerNormalization.

Channels that appear in the same tensors form a group, and are alike as far as shapes and multiply-adds go.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from math import prod
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from workbench.network.batch_axis.arithmetic_rules import ELEMENTWISE
from workbench.network.graph import name_of, operand, outer_operands, source_layers, upstream_nodes
from workbench.network.tensors import Array
from workbench.training.module.weights import computed_values, roles_in
from workbench.training.pruning.trace import Trace

_FIXED = 0  # The number that every fixed channel is tied to.


class Channels(NamedTuple):
    axis: int
    numbers: Array


class Operand(NamedTuple):
    """A weight, or a list of sizes, that has to follow some channels."""

    node: ir.Node
    position: int
    channels: Channels


class _NoRule(Exception):
    """The layer's channels cannot be followed, so they are fixed."""


def _require(condition: object) -> None:
    if not condition:
        raise _NoRule


class ChannelGraph:
    def __init__(self, graph: ir.Graph, trace: Trace, frozen: Collection[str] = ()) -> None:
        self._trace, self._computed = trace, computed_values(graph)
        self._ties: list[tuple[Array, Array]] = []
        self.count = 1
        self.tensors: dict[ir.Value, Channels] = {}
        self.weights: list[Operand] = []
        self.sizes: list[Operand] = []  # Each has the count of its channels at the place `channels.axis`.
        self.readers: list[ir.Node] = []  # The layers that sum over the channels of their first operand.
        self.obstacles: list[ir.Node] = []  # The layers that fix channels.

        roles = roles_in(graph)
        tied = {node for users in roles.weights.values() if len(users) > 1 for node in users}
        self.untouchable = {node for node in graph if any(layer in frozen for layer in source_layers(node))}
        self.untouchable &= {node for users in roles.weights.values() for node in users}
        self.untouchable |= tied | set(roles.quantized)
        for node in graph:
            if not self._computed.isdisjoint(node.outputs):
                self._follow(node)
        for value in graph.outputs:
            self._fix(value)
        self._merge_ties()
        self.groups = self._grouped()

    def _follow(self, node: ir.Node) -> None:
        lengths = [len(each) for each in (self.weights, self.sizes, self.readers)]
        try:
            _require(node.op_type in _RULES and node not in self.untouchable)
            _require(all(value in self._trace.shapes for value in node.inputs if value is not None))
            _RULES[node.op_type](self, node)
        except _NoRule:
            del self.weights[lengths[0] :], self.sizes[lengths[1] :], self.readers[lengths[2] :]
            read = [value for value in outer_operands(node) if value in self.tensors]
            self.obstacles += [node] * bool(read)
            for value in read:
                self._fix(value)

    def _fix(self, value: ir.Value | None) -> None:
        if value in self.tensors:
            self._tie(self.tensors[value].numbers, np.array(_FIXED))

    def _tie(self, one: Array, other: Array) -> None:
        a, b = np.broadcast_arrays(one, other)
        self._ties.append((a.ravel(), b.ravel()))

    def _new(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _shape(self, value: ir.Value | None) -> tuple[int, ...]:
        _require(value in self._trace.shapes)
        assert value is not None
        return self._trace.shapes[value]

    def _along(self, value: ir.Value | None, axis: int) -> Array:
        """The numbers along an axis. If a tensor has its channels elsewhere, both are fixed."""
        if value in self.tensors and self.tensors[value].axis == axis:
            return self.tensors[value].numbers
        self._fix(value)
        return np.full(self._shape(value)[axis], _FIXED)

    def _first(self, node: ir.Node) -> Channels:
        """Those of the first operand, for a layer that has nothing to follow otherwise."""
        _require(node.inputs[0] in self.tensors)
        assert node.inputs[0] is not None
        return self.tensors[node.inputs[0]]

    def _cut(self, node: ir.Node, position: int, axis: int, numbers: Array) -> None:
        """Note that a weight has a slice for each of these channels, unless it is absent or is broadcast."""
        if (value := operand(node, position)) is not None and self._shape(value) and self._shape(value)[axis] > 1:
            _require(value not in self._trace.follows_inputs and self._shape(value)[axis] == len(numbers))
            self.weights.append(Operand(node, position, Channels(axis % len(self._shape(value)), numbers)))

    def _give(self, node: ir.Node, axis: int, numbers: Array) -> None:
        for value in (value for value in node.outputs if value in self._trace.shapes):
            _require(self._shape(value)[axis:][:1] == (len(numbers),))
        for value in (value for value in node.outputs if value in self._trace.shapes and len(numbers) > 1):
            self.tensors[value] = Channels(axis, numbers)
        if len(numbers) == 1:
            self._tie(numbers, np.array(_FIXED))

    def _convolution(self, node: ir.Node) -> None:
        _require(node.inputs[1] not in self._trace.follows_inputs)
        read, groups = self._along(node.inputs[0], 1), node.attributes.get_int("group", 1)
        filters = self._shape(node.outputs[0])[1]
        if groups == len(read) > 1:
            _require(node.op_type == "Conv" or filters == groups)
            made = np.repeat(read, filters // groups)
            self._cut(node, 1, 0, made)
        else:
            by_group = read.reshape(groups, -1)
            self._tie(by_group, by_group[0])
            own = self._new(filters // groups)
            made = np.tile(own, groups)
            for axis, numbers in enumerate((made, by_group[0]) if node.op_type == "Conv" else (read, own)):
                self._cut(node, 1, axis, numbers)
            if 1 in (len(own), by_group.shape[1]):  # It would turn depthwise, or have no channel left.
                self._tie(own if len(own) == 1 else by_group, np.array(_FIXED))
            self.readers.append(node)
        self._cut(node, 2, 0, made)
        self._give(node, 1, made)

    def _dense(self, node: ir.Node) -> None:
        _require(node.inputs[1] not in self._trace.follows_inputs and len(self._shape(node.inputs[1])) == 2)
        _require(not node.attributes.get_int("transA"))
        last, rows = len(self._shape(node.inputs[0])) - 1, node.attributes.get_int("transB", 0)
        made = self._new(self._shape(node.outputs[0])[-1])
        self._cut(node, 1, rows, self._along(node.inputs[0], last))
        self._cut(node, 1, 1 - rows, made)
        self._cut(node, 2, -1, made)
        self.readers.append(node)
        self._give(node, last, made)

    def _elementwise(self, node: ir.Node) -> None:
        shape = self._shape(node.outputs[0])
        operands = [(i, value, len(shape) - len(self._shape(value))) for i, value in enumerate(node.inputs) if value]
        axes = {self.tensors[value].axis + lead for _, value, lead in operands if value in self.tensors}
        _require(len(axes) == 1)
        (axis,) = axes
        wide = [
            (i, value, axis - lead)
            for i, value, lead in operands
            if axis >= lead and self._shape(value)[axis - lead] > 1
        ]
        numbers = [self._along(value, own) for _, value, own in wide if value in self._computed]
        for each in numbers[1:]:
            self._tie(each, numbers[0])
        for position, value, own in wide:
            if value not in self._computed:
                self._cut(node, position, own, numbers[0])
        self._give(node, axis, numbers[0])

    def _by_channel(self, node: ir.Node) -> None:
        """The layers that take samples × channels × pixels, with perhaps a weight for each channel."""
        axis, numbers = self._first(node)
        _require(axis == 1)
        for position in range(1, len(node.inputs)):
            self._cut(node, position, 0, numbers)
        self._give(node, 1, numbers)

    def _keeping(self, node: ir.Node) -> None:
        """The layers that can change any axis, where they leave that of the channels as it is."""
        axis, numbers = self._first(node)
        if node.op_type == "MaxUnpool":
            self._tie(numbers, self._along(node.inputs[1], axis))
        if node.op_type == "Slice" and (steps := operand(node, 4)) is not None:
            _require(steps not in self._computed and self._trace.array(steps).min() > 0)
        if node.op_type == "Pad":
            pads = node.attributes.get_ints("pads") or self._sizes_in(operand(node, 1))
            _require(min(pads) >= 0)
        position = {"Resize": 3, "MaxUnpool": 2, "Expand": 1}.get(node.op_type, len(node.inputs))
        if (sizes := operand(node, position)) is not None and self._trace.elements(sizes):
            axes = [each % len(self._shape(node.inputs[0])) for each in node.attributes.get_ints("axes", ())]
            _require(axis not in axes)
            if not axes:
                _require(self._trace.elements(sizes) == len(self._shape(node.inputs[0])))
                self._follow_size(node, position, axis, numbers)
        self._give(node, axis, numbers)

    def _sizes_in(self, value: ir.Value | None) -> list[int]:
        _require(value is not None and value not in self._computed)
        assert value is not None
        return [int(size) for size in self._trace.array(value).ravel()]

    def _follow_size(self, node: ir.Node, position: int, axis: int, numbers: Array) -> None:
        sizes = node.inputs[position]
        assert sizes is not None
        if self._sizes_in(sizes)[axis] != len(numbers):  # It is -1, or otherwise follows by itself.
            return
        maker = sizes.producer()
        if sizes not in self._trace.follows_inputs:
            self.sizes.append(Operand(node, position, Channels(axis, numbers)))
        elif (
            maker is not None
            and maker.op_type == "Shape"
            and self._shape(maker.inputs[0]) == self._shape(node.outputs[0])
        ):
            self._tie(numbers, self._along(maker.inputs[0], axis))
        else:
            _require(maker is not None and maker.op_type == "Concat" and len(sizes.uses()) == 1)
            assert maker is not None
            starts = np.cumsum([0, *(self._trace.elements(each) for each in maker.inputs if each)])
            at = int(np.searchsorted(starts, axis, "right")) - 1
            piece = maker.inputs[at]
            assert piece is not None
            if piece not in self._trace.follows_inputs or self._trace.elements(piece) == 1:
                self.sizes.append(Operand(maker, at, Channels(axis - int(starts[at]), numbers)))
            else:  # It has to be a part of the shape of the layer's own input, from its start.
                shaping = upstream_nodes([piece], self._computed)
                _require(node.op_type != "Reshape" and at == 0)
                _require(all(each.inputs[0] is node.inputs[0] for each in shaping if each.op_type == "Shape"))

    def _reshape(self, node: ir.Node) -> None:
        """The channel axis must lie whole within one of the new axes."""
        axis, numbers = self._first(node)
        old, new = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        stride = prod(old[axis + 1 :])
        fitting = [
            at
            for at in range(len(new))
            if stride % prod(new[at + 1 :]) == 0 == prod(new[at:]) % (stride * len(numbers))
        ]
        # Merged with a batch of 1, it would be merged with a larger batch too.
        _require(fitting and (fitting[0] > 0 or axis == 0 or len(new) == 1))
        at = fitting[0]
        numbers = numbers[np.arange(new[at]) * prod(new[at + 1 :]) // stride % len(numbers)]
        if node.op_type == "Reshape":
            self._follow_size(node, 1, at, numbers)
        self._give(node, at, numbers)

    def _transpose(self, node: ir.Node) -> None:
        axis, numbers = self._first(node)
        order = node.attributes.get_ints("perm") or range(len(self._shape(node.inputs[0])))[::-1]
        self._give(node, list(order).index(axis), numbers)

    def _reduction(self, node: ir.Node) -> None:
        axis, numbers = self._first(node)
        listed = node.attributes.get_ints("axes") or self._sizes_in(operand(node, 1))
        axes = [each % len(self._shape(node.inputs[0])) for each in listed]
        _require(axes and axis not in axes)
        dropped = 0 if node.attributes.get_int("keepdims", 1) else sum(each < axis for each in axes)
        self._give(node, axis - dropped, numbers)

    def _concat(self, node: ir.Node) -> None:
        axes = {self.tensors[value].axis for value in node.inputs if value in self.tensors}
        _require(len(axes) == 1)
        (axis,) = axes
        parts = [self._along(value, axis) for value in node.inputs]
        if node.attributes.get_int("axis", 1) % len(self._shape(node.outputs[0])) == axis:
            self._give(node, axis, np.concatenate(parts))
            return
        for part in parts[1:]:
            self._tie(part, parts[0])
        self._give(node, axis, parts[0])

    def _split(self, node: ir.Node) -> None:
        axis, numbers = self._first(node)
        if node.attributes.get_int("axis", 0) % len(self._shape(node.inputs[0])) != axis:
            self._give(node, axis, numbers)
            return
        ends = np.cumsum([self._shape(value)[axis] for value in node.outputs])
        parts = np.split(numbers, ends[:-1])
        _require(min(map(len, parts)) > 1)
        for value, part in zip(node.outputs, parts, strict=True):
            self.tensors[value] = Channels(axis, part)

    def _merge_ties(self) -> None:
        """Give the channels that are tied one number. That of the fixed ones stays 0."""
        ends = [np.concatenate([np.zeros(1, int), *(tie[side] for tie in self._ties)]) for side in (0, 1)]
        ties = coo_array((np.ones(len(ends[0])), ends), (self.count, self.count))
        self.count, merged = connected_components(ties, directed=False)

        def renumbered(channels: Channels) -> Channels:
            return Channels(channels.axis, merged[channels.numbers])

        self.tensors = {value: renumbered(channels) for value, channels in self.tensors.items()}
        self.weights = [each._replace(channels=renumbered(each.channels)) for each in self.weights]
        self.sizes = [each._replace(channels=renumbered(each.channels)) for each in self.sizes]

    def _grouped(self) -> list[Array]:
        places: dict[int, list[tuple[str, int]]] = defaultdict(list)
        for value, channels in self.tensors.items():
            for number, count in zip(*np.unique(channels.numbers, return_counts=True), strict=True):
                places[int(number)].append((name_of(value), int(count)))
        groups: dict[tuple[tuple[str, int], ...], list[int]] = defaultdict(list)
        for number in sorted(places.keys() - {_FIXED}):
            groups[tuple(places[number])].append(number)
        return [np.array(numbers) for numbers in groups.values() if len(numbers) > 1]


_BY_CHANNEL = "AveragePool BatchNormalization GlobalAveragePool GlobalMaxPool InstanceNormalization LRN LpPool MaxPool"
_RULES: dict[str, Callable[[ChannelGraph, ir.Node], None]] = {
    **dict.fromkeys(ELEMENTWISE.split(), ChannelGraph._elementwise),
    **dict.fromkeys(_BY_CHANNEL.split(), ChannelGraph._by_channel),
    **dict.fromkeys(("Conv", "ConvTranspose"), ChannelGraph._convolution),
    **dict.fromkeys(("Gemm", "MatMul"), ChannelGraph._dense),
    **dict.fromkeys(("Expand", "MaxUnpool", "Pad", "Resize", "Slice", "Upsample"), ChannelGraph._keeping),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), ChannelGraph._reshape),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"), ChannelGraph._reduction),
    "Concat": ChannelGraph._concat,
    "Split": ChannelGraph._split,
    "Transpose": ChannelGraph._transpose,
}
