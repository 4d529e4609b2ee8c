"""Finding a network's head, which is its last layer with weights, and replacing it with one of another width.

The head may be a Gemm, a MatMul and its Add, or a convolution, which a pooling or an upsampling may follow. What comes
after it treats each of its channels alike, so only the sizes and the constants that are per channel change there.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from workbench.base.errors import InputError
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    constant_of,
    downstream_values,
    name_of,
    operand,
    rank_of,
    scores_of,
    set_source_layers,
    shape_of,
    source_layers,
    upstream_nodes,
)
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.network.shapes.inference import infer_shapes
from workbench.network.tensors import Array
from workbench.training.module.weights import (
    NORMALIZATIONS,
    PRODUCTS,
    REARRANGING,
    computed_values,
    replace_operand,
    roles_in,
)

FINAL_ACTIVATIONS = ("Softmax", "LogSoftmax", "Sigmoid")
_INITIAL_DEVIATION = 0.01
_BIAS_BEFORE_RELU = 1.0  # A class whose ReLU starts at zero for every sample would never learn.
_SIZE_OPERANDS = {"Reshape": 1, "Resize": 3, "Expand": 1}


class Head(NamedTuple):
    layer: str
    width: int  # The classes or values that it gives.


def find_head(model: ir.Model, output: str | None = None) -> Head | None:
    """The one last layer with weights on the way to `output`, by default the scores. None if there is no such one."""
    model = inlined(model)
    heads = head_nodes(model.graph, [_output(model.graph, output)])
    width = _width(heads[0]) if len(heads) == 1 else None
    return None if width is None else Head(source_layers(heads[0])[0], width)


def head_nodes(graph: ir.Graph, outputs: list[ir.Value]) -> list[ir.Node]:
    """The products, recurrent layers and embeddings with weights that no other follows on the way to `outputs`."""
    roles = roles_in(graph)
    weighted = {node for users in roles.weights.values() for node in users} | set(roles.quantized)
    kinds, needed = {*PRODUCTS, "Einsum", "LSTM", "GRU", "RNN", "Gather"}, upstream_nodes(outputs)
    layers = [node for node in graph if node in needed and node in weighted and node.op_type in kinds]
    layers = [node for node in layers if not _is_upsampling(node)]
    followed = upstream_nodes(value for node in layers for value in node.inputs if value is not None)
    return [node for node in layers if node not in followed]


def final_activation(output: ir.Value) -> ir.Node | None:
    """The layer that turns logits into shares, if only changes of layout follow it."""
    node = output.producer()
    while node is not None and node.op_type in REARRANGING and (value := node.inputs[0]) is not None:
        node = value.producer()
    return node if node is not None and not node.domain and node.op_type in FINAL_ACTIVATIONS else None


def inlined(model: ir.Model) -> ir.Model:
    """A copy with no local functions. Each node knows the layer that it came from."""
    inline(model := model.clone())
    return model


def inline(model: ir.Model) -> None:
    if model.functions:
        for node in model.graph.all_nodes():
            set_source_layers(node, source_layers(node))
        InlinePass()(model)


def with_new_head(model: ir.Model, width: int, output: str | None = None, seed: int = 0) -> ir.Model:
    """A copy whose head gives `width` channels, with new weights. Every layer keeps its name."""
    heads = head_nodes(model.graph, [_output(model.graph, output)])
    tail = downstream_values(model.graph, (value for node in heads for value in node.outputs))
    has_calls = any(node.op_identifier() in model.functions for node in model.graph if node.outputs[0] in tail)
    model = inlined(model) if has_calls or not heads else model.clone()
    scores = _output(model.graph, output)
    heads = head_nodes(model.graph, [scores])
    if len(heads) != 1 or (old := _width(heads[0])) is None:
        names = ", ".join(f"'{source_layers(node)[0]}'" for node in heads[:5])
        found = f"it ends in {names}" if heads else "no layer with weights leads to it"
        raise InputError(
            f"The output '{scores.name}' has no single last Gemm, MatMul or convolution to replace: {found}.",
            "Cut the network after the layer that gives the scores, or train it on data with the classes that it has.",
        )
    head = heads[0]
    fix = f"Cut the network after '{source_layers(head)[0]}', or train it on data with the classes that it has."
    before = {value: shape_of(value) for value in model.graph.outputs}
    _Replacement(model.graph, head, old, width, seed).apply()
    for value in downstream_values(model.graph, head.outputs):
        value.shape = None
    try:
        infer_shapes(model)
        result = Reference(model).run(synthetic_inputs(model, 1))[name_of(scores)]
    except CannotEvaluate as error:
        raise InputError(
            f"The layers after '{source_layers(head)[0]}' do not take {width} channels in place of {old}.", fix
        ) from error
    if width not in (*result.shape, 1):
        raise InputError(f"The output '{scores.name}' does not give the channels of '{source_layers(head)[0]}'.", fix)
    for value, shape in before.items():  # Inference may not find every size that the file declared.
        if shape is not None and (value.shape is None or not all(isinstance(n, int) for n in list(value.shape)[1:])):
            is_scores = value is scores and len(shape) == result.ndim
            sizes = zip(shape, result.shape if is_scores else shape, strict=True)
            value.shape = ir.Shape([size if size != old else new if is_scores else None for size, new in sizes])
    return model


def _output(graph: ir.Graph, name: str | None) -> ir.Value:
    return scores_of(graph) if name is None else next(value for value in graph.outputs if value.name == name)


def _is_upsampling(node: ir.Node) -> bool:
    shape = shape_of(weight) if node.op_type == "ConvTranspose" and (weight := node.inputs[1]) is not None else None
    return shape is not None and shape[1] == 1 and shape[0] == node.attributes.get_int("group", 1) != 1


def _channel_axis(head: ir.Node) -> int:
    """In its weight."""
    return 0 if head.op_type == "Conv" or head.attributes.get_int("transB") else -1 if head.op_type == "MatMul" else 1


def _weight_shape(head: ir.Node) -> list[int] | None:
    weight = operand(head, 1)
    if head.op_type not in PRODUCTS or head.attributes.get_int("group", 1) != 1 or weight is None:
        return None
    stored = constant_of(weight)
    shape = stored.shape if stored is not None else shape_of(weight) or ()
    sizes = [size for size in shape if isinstance(size, int)]
    is_weight = head.graph is not None and weight not in computed_values(head.graph)
    return sizes if is_weight and len(sizes) == len(shape) > 1 else None


def _width(head: ir.Node) -> int | None:
    shape = _weight_shape(head)
    return None if shape is None else shape[_channel_axis(head)]


class _Replacement:
    def __init__(self, graph: ir.Graph, head: ir.Node, old: int, new: int, seed: int) -> None:
        self._graph, self._head, self._old, self._new = graph, head, old, new
        self._editor, self._generator = GraphEditor(graph), np.random.default_rng(seed)
        self._computed, self._rank = computed_values(graph), len(_weight_shape(head) or ())

    def apply(self) -> None:
        head, shape = self._head, _weight_shape(self._head)
        assert shape is not None
        shape[_channel_axis(head)] = self._new
        reached = downstream_values(self._graph, head.outputs)
        tail = [node for node in self._graph if not reached.isdisjoint(node.inputs)]
        kinds = {node.op_type for node in tail}
        self._set(head, 1, self._generator.normal(0, _INITIAL_DEVIATION, shape))
        if operand(head, 2) is not None:
            is_rectified = "Relu" in kinds and kinds.isdisjoint(NORMALIZATIONS)
            self._set(head, 2, np.full(self._new, _BIAS_BEFORE_RELU * is_rectified))
        for node in tail:
            self._follow(node)

    def _follow(self, node: ir.Node) -> None:
        if node.op_type in _SIZE_OPERANDS:
            self._resize(node, _SIZE_OPERANDS[node.op_type])
        elif _is_upsampling(node):
            node.attributes["group"] = ir.AttrInt64("group", self._new)
            self._refill(node, 1, None)
            self._refill(node, 2, 0)
        elif node.op_type in NORMALIZATIONS:
            for index, start in enumerate((1, 0, 0, 1), 1):
                self._refill(node, index, start)
        elif node.op_type in ("Add", "Sum", "Sub", "Mul", "Div", "PRelu"):
            neutral = {"Mul": 1, "Div": 1, "PRelu": 0.25}.get(node.op_type, 0)
            for index in range(len(node.inputs)):
                self._refill(node, index, neutral)

    def _refill(self, node: ir.Node, index: int, start: float | None) -> None:
        """Give a constant that has a value for each old channel `start` for each new one. None repeats its first."""
        value = operand(node, index)
        if value is None or value in self._computed:
            return
        stored = constant_of(value)
        shape = list(stored.shape if stored is not None else shape_of(value) or ())
        if self._old in shape:
            # With one old channel, any axis could be theirs.
            usual = len(shape) + 1 - self._rank if self._head.op_type.startswith("Conv") else len(shape) - 1
            is_usual = node.op_type != "ConvTranspose" and usual >= 0 and shape[usual] == self._old
            shape[usual if is_usual else shape.index(self._old)] = self._new
            filling = stored[:1] if start is None and stored is not None else float(start or 0)
            self._set(node, index, np.broadcast_to(filling, [size for size in shape if isinstance(size, int)]))

    def _resize(self, node: ir.Node, index: int) -> None:
        """The width may be written into the sizes, or into one of the pieces that they are joined from."""
        value = operand(node, index)
        joining = None if value is None else value.producer()
        places = [(node, index)]
        if joining is not None and joining.op_type == "Concat":
            places = [(joining, position) for position in range(len(joining.inputs))]
        found, start = [], 0
        for user, position in places:
            sizes = constant_of(user.inputs[position])
            found += [(start + at, user, position, at) for at in np.flatnonzero(sizes == self._old)]
            start += 1 if sizes is None else sizes.size
        # A batch of 1 comes first, and is not the width of a head with one channel.
        found = [each for each in found if each[0] or start == 1]
        if found:
            is_image = (rank_of(node.outputs[0]) or 0) > 2 and self._head.op_type.startswith("Conv")
            _, user, position, at = found[0] if is_image else found[-1]
            changed = np.array(constant_of(user.inputs[position]))
            changed.flat[at] = self._new
            self._set(user, position, changed)

    def _set(self, node: ir.Node, index: int, array: Array) -> None:
        replace_operand(self._editor, node, index, array)
