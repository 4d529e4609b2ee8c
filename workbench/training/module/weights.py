"""Telling a network's weights from its other constants.

ONNX does not say which constants were learned, so that is worked out from how each is used. An operand such as a
convolution's filters is a weight, whether it is an initializer or a Constant node, and also where it lies behind a
Transpose or a Reshape. A constant that is added or multiplied is a weight if it is a layer's bias, or if it lies
between two layers with weights, as a position embedding does. That leaves alone the normalization of the inputs, the
scaling of the outputs, masks, and scalars such as attention's scale.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor, Namer
from workbench.network.graph import constant_of, is_random, name_of, operand, outer_operands, subgraphs_of
from workbench.network.tensors import Array
from workbench.network.traversal import reachable

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
NORMALIZATIONS = {"BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"}
NORMALIZATIONS |= {"RMSNormalization"}
REARRANGING = {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}

_WEIGHT_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Conv", "ConvTranspose", *NORMALIZATIONS), (1, 2)),
    **dict.fromkeys(("Gemm", "MatMul", "Einsum"), (0, 1, 2)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2, 3, 7)),
    "Attention": (0, 1, 2),
    "Gather": (0,),
    "PRelu": (1,),
}
# A weight is followed back through the first operand of these, and through every operand of the next.
_THROUGH_FIRST = {*REARRANGING, "Expand", "Tile", "Slice", "Split", "Gather", "Pad", "Div", "Sigmoid", "Tanh"}
_THROUGH_FIRST |= {"QuantizeLinear", "DequantizeLinear"}
_THROUGH_ALL = {"Concat", "Add", "Sub", "Mul", "MatMul"}
_MASKING = 1e4  # An added constant of this size hides scores from a softmax.


@dataclass
class Roles:
    weights: dict[ir.Value, list[ir.Node]] = field(default_factory=dict)  # With the layers that use each.
    statistics: dict[ir.Node, list[ir.Value]] = field(default_factory=dict)  # Each batch norm's mean and variance.
    quantized: list[ir.Node] = field(default_factory=list)  # The layers whose weights are stored as integers.


def roles_in(graph: ir.Graph) -> Roles:
    nodes, roles = list(graph.all_nodes()), Roles()
    computed = computed_values(graph)
    layers = [node for node in nodes if not node.domain and not computed.isdisjoint(node.inputs)]

    def add(node: ir.Node, sources: Iterable[ir.Value]) -> None:
        for value in sources:
            if is_float(value):
                roles.weights.setdefault(value, []).append(node)
            elif any(user.op_type == "DequantizeLinear" for user in value.consumers()):
                roles.quantized.append(node)

    for node in layers:
        for value in (operand(node, index) for index in _WEIGHT_OPERANDS.get(node.op_type, ())):
            if value is not None and value not in computed:
                sources = sources_of(value)
                add(node, (each for each in sources if node.op_type != "Gather" or _array(each).ndim > 1))
        if node.op_type == "BatchNormalization":
            statistics = [stored_value(each) for each in node.inputs[3:5]]
            if all(each is not None for each in statistics):
                roles.statistics[node] = [each for each in statistics if each is not None]
    weighted = {node for users in roles.weights.values() for node in users} | set(roles.quantized)
    after, before = set(reachable(weighted, _successors)), set(reachable(weighted, _predecessors))
    for node in (node for node in layers if node.op_type in ("Add", "Sum", "Mul", "Concat")):
        for value in (value for value in node.inputs if value is not None and value not in computed):
            if _is_bias(node, weighted):
                add(node, sources_of(value))
            elif node in after and (node in before or _ends_a_normalization(node)):
                add(node, (each for each in sources_of(value) if _looks_learned(_array(each), node)))
    for value in (value for pair in roles.statistics.values() for value in pair):
        roles.weights.pop(value, None)
    order = {node: index for index, node in enumerate(nodes)}
    roles.weights = dict(sorted(roles.weights.items(), key=lambda item: order[item[1][0]]))
    return roles


def computed_values(graph: ir.Graph) -> set[ir.Value]:
    """The tensors that depend on the values of the inputs, and not only on their shapes."""
    computed = {*graph.inputs, *(value for inner in graph.subgraphs() for value in inner.inputs)}
    for node in graph.all_nodes():
        is_computed = subgraphs_of(node) or is_random(node) or not computed.isdisjoint(node.inputs)
        reads_no_values = node.op_type in ("Shape", "Size")
        if is_computed and not reads_no_values and (node.op_type != "CastLike" or node.inputs[0] in computed):
            computed.update(node.outputs)
    return computed


def sources_of(value: ir.Value) -> list[ir.Value]:
    """The stored constants that a weight is made from, without the scalars in any arithmetic on the way."""

    def earlier(value: ir.Value) -> Iterator[ir.Value | None]:
        if (node := value.producer()) is None:
            return
        if node.op_type in _THROUGH_FIRST:
            yield node.inputs[0]
        elif node.op_type in _THROUGH_ALL:
            for each in node.inputs:
                stored = constant_of(stored_value(each))
                yield each if stored is None or stored.size > 1 or node.op_type == "Concat" else None

    return [each for each in reachable([value], earlier) if ir.convenience.get_const_tensor(each) is not None]


def stored_value(value: ir.Value | None) -> ir.Value | None:
    """The constant that this tensor is, perhaps by another name or in another type."""
    while value is not None and (node := value.producer()) is not None and node.op_type in ("Identity", "Cast"):
        value = node.inputs[0]
    return value if value is not None and ir.convenience.get_const_tensor(value) is not None else None


def is_float(value: ir.Value) -> bool:
    tensor = ir.convenience.get_const_tensor(value)
    return tensor is not None and tensor.dtype.is_floating_point() and tensor.dtype.itemsize >= 2 and tensor.size > 0


def constants_by_name(model: ir.Model) -> dict[str, ir.Value]:
    """The float constants of a network, under the same names in each copy of it. Subgraphs may repeat a name."""
    stored = (value for graph in model.graphs() for value in graph.initializers.values())
    made = (node.outputs[0] for node in model.graph.all_nodes() if node.op_type == "Constant")
    unique = Namer()
    return {unique(name_of(value)): value for value in (*stored, *made) if is_float(value)}


def set_constant(value: ir.Value, array: Array) -> None:
    """Change an initializer or a Constant node in place."""
    tensor = ir.tensor(np.asarray(array, order="C"), name=value.name)
    value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(array.shape)
    if (node := value.producer()) is None or value.const_value is not None:
        value.const_value = tensor
    if node is not None:
        node.attributes.clear()
        node.attributes["value"] = ir.AttrTensor("value", tensor)


def replace_operand(editor: GraphEditor, node: ir.Node, position: int, array: Array) -> None:
    """Give a layer a new constant of the old one's type. It takes its name too, unless another layer reads it."""
    old = node.inputs[position]
    assert old is not None
    stored = ir.convenience.get_const_tensor(old)
    usual = ir.DataType.FLOAT if array.dtype.kind == "f" else ir.DataType.INT64
    dtype = (stored.dtype if stored is not None else old.dtype) or usual
    new = editor.weight(name_of(old), array.astype(dtype.numpy()))
    node.replace_input_with(position, new)
    if _remove_if_unused(old):
        new.name = name_of(old)


def _remove_if_unused(value: ir.Value) -> bool:
    graph, node = value.graph, value.producer()
    if graph is None or value.uses() or value.is_graph_output() or value.is_graph_input():
        return False
    if node is None:
        del graph.initializers[name_of(value)]
    elif len(node.outputs) == 1:
        operands = [each for each in node.inputs if each is not None]
        graph.remove(node, safe=True)
        for each in operands:
            _remove_if_unused(each)
    return node is None or len(node.outputs) == 1


def untie_coincidences(model: ir.Model) -> None:
    """Give each layer its own copy of a constant that is shared only because an exporter found equal values.

    In a new network, every bias may be one tensor of zeros, and a batch norm's scale may be its variance. Weights that
    are tied on purpose have been drawn at random or trained, so their values vary, and they stay tied.
    """
    editor, roles = GraphEditor(model.graph), roles_in(model.graph)
    statistics = [value for pair in roles.statistics.values() for value in pair]
    called = (value for node in model.graph if node.op_identifier() in model.functions for value in node.inputs)
    passed = (stored for value in called if (stored := stored_value(value)) is not None and is_float(stored))
    for value in dict.fromkeys([*roles.weights, *statistics, *passed]):
        if len(reachable([value], _aliases)) == 1 and len(value.uses()) == 1:
            continue
        array = _array(value)
        if value in statistics or (array == array.flat[0]).all():
            for alias in reachable([value], _aliases):
                for node, index in list(alias.uses())[1:]:
                    node.replace_input_with(index, editor.weight(name_of(value), array))


def _aliases(value: ir.Value) -> list[ir.Value]:
    return [node.outputs[0] for node in value.consumers() if node.op_type == "Identity"]


def _array(value: ir.Value) -> Array:
    array = constant_of(value)
    assert array is not None
    return array


def _successors(node: ir.Node) -> list[ir.Node]:
    return [] if node.op_type in ("Shape", "Size") else list(node.successors())


def _predecessors(node: ir.Node) -> list[ir.Node | None]:
    return [] if node.op_type in ("Shape", "Size") else [value.producer() for value in outer_operands(node)]


def _is_bias(node: ir.Node, weighted: set[ir.Node]) -> bool:
    """Whether it adds to the result of a product that has no bias of its own."""

    def is_bare_product(value: ir.Value | None) -> bool:
        while value is not None and (earlier := value.producer()) is not None:
            if earlier.op_type not in REARRANGING:
                has_bias = earlier.op_type != "Einsum" and operand(earlier, 2) is not None
                return earlier in weighted and earlier.op_type in {*PRODUCTS, "Einsum"} and not has_bias
            value = earlier.inputs[0]
        return False

    return node.op_type in ("Add", "Sum") and any(map(is_bare_product, node.inputs))


def _ends_a_normalization(node: ir.Node) -> bool:
    """Whether it is the scale or the bias of a normalization that an exporter has written out."""

    def made_by(node: ir.Node, op: str) -> list[ir.Node]:
        return [earlier for earlier in node.predecessors() if earlier.op_type == op]

    scales = [node] if node.op_type == "Mul" else made_by(node, "Mul") if node.op_type == "Add" else []
    return any(made_by(quotient, "Sqrt") for scale in scales for quotient in made_by(scale, "Div"))


def _looks_learned(array: Array, node: ir.Node) -> bool:
    if array.size == 1 or not (np.abs(array.astype(np.float32)) < _MASKING).all():
        return False
    if node.op_type != "Mul":
        return True
    # A learned scale is no mask. Unlike a rotary table, it has one value for each channel or is followed by its bias.
    added = (constant_of(stored_value(each)) for user in node.successors() for each in user.inputs)
    has_bias = any(each is not None and each.shape == array.shape for each in added)
    return (array.size == max(array.shape) or has_bias) and set(np.unique(array).tolist()) != {0, 1}
