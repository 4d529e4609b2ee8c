"""Q/DQ placement for a target that is to compute in integers alone, as a microcontroller does.

The layers between two int8 layers then run on bytes too, whatever that costs in conversions elsewhere. In

    Conv -> Sigmoid -> Mul -> GlobalAveragePool -> Gemm
        `-------------^

every tensor is quantized but the Sigmoid's result: a chain of functions of one byte becomes one table, which is rounded
only at its end. The same holds for a run of sums and products, such as a normalization. Unless the scheme quantizes the
network's inputs and outputs, what comes before the first int8 layer and after the last stays in float.
"""

from collections.abc import Callable, Collection

import onnx_ir as ir

from workbench.network.graph import computed_operands, constant_of, name_of
from workbench.precision.analysis.placement import Placement
from workbench.precision.patterns import KEEPS_SCALE, result_of, with_activation
from workbench.precision.weights import Weights

_MOVES = KEEPS_SCALE | {"DepthToSpace", "Expand", "Gather", "GlobalMaxPool", "Identity", "ReduceMax", "Slice"}
_MOVES |= {"SpaceToDepth", "Split", "Tile"}
_ARITHMETIC = {"Add", "BatchNormalization", "Clip", "Div", "Max", "Min", "Mul", "Neg", "PRelu", "Relu", "Sub", "Sum"}
_FUNCTIONS = {"Abs", "Celu", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu"}
_FUNCTIONS |= {"Sigmoid", "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"}
_OTHERS = {"AveragePool", "Concat", "GlobalAveragePool", "Pad", "ReduceMean", "ReduceSum", "Resize", "Softmax"}


def place_integer_qdq(
    graph: ir.Graph, calibrated: Collection[str], ports: Collection[ir.Value], allowed: Callable[[ir.Node], bool]
) -> Placement:
    """`ports` are the inputs and outputs that are to be quantized."""
    placement, fused = Placement(ports=set(ports)), set[ir.Node]()
    offered, fed = {value for value in graph.inputs if value in ports}, list[ir.Node]()
    for node in graph:
        operands, results = _data_of(node), _results_of(node)
        is_known = all(value.dtype == ir.DataType.FLOAT and value.name in calibrated for value in (*operands, *results))
        if node in fused or node.domain or not is_known or not all(map(allowed, _with_activation(node))):
            continue
        if weights := Weights.of(node):
            placement.layers[node] = weights
        elif not (operands and offered.issuperset(operands) and _has_integer_form(node)):
            continue
        offered.update(operands, results)
        fused.update(_with_activation(node)[1:])
        fed.append(node)
    read, running = set(ports), list[ir.Node]()
    for node in reversed(fed):
        if node in placement.layers or not read.isdisjoint(_results_of(node)):
            running.insert(0, node)
            read.update(_data_of(node))
    placement.nodes = {each for node in running for each in _with_activation(node)}
    unrounded = _unrounded(running, ports)
    placement.tensors = {value: name_of(value) for value in ports}
    for node in running:
        operands, weights = _data_of(node), placement.layers.get(node)
        for value in (value for value in operands if value not in unrounded):
            placement.tensors.setdefault(value, name_of(value))
        if node.op_type in _MOVES:
            placement.tensors |= dict.fromkeys(_results_of(node), placement.tensors[operands[0]])
        elif weights and weights.is_depthwise and not result_of(node).is_graph_output():
            placement.tensors[result_of(node)] = name_of(result_of(node))  # Its kernel gives only bytes.
    return placement


def _with_activation(node: ir.Node) -> tuple[ir.Node, ...]:
    return (node,) if node.op_type in _MOVES else with_activation(node)


def _results_of(node: ir.Node) -> list[ir.Value]:
    return list(_with_activation(node)[-1].outputs)


def _data_of(node: ir.Node) -> list[ir.Value]:
    operands = computed_operands(node)
    return operands if node.op_type in _ARITHMETIC | {"Concat"} else [x for x in operands[:1] if x is node.inputs[0]]


def _has_integer_form(node: ir.Node) -> bool:
    if node.op_type == "Div":
        return constant_of(node.inputs[1]) is not None
    return node.op_type in _MOVES | _ARITHMETIC | _FUNCTIONS | _OTHERS


def _unrounded(running: list[ir.Node], ports: Collection[ir.Value]) -> set[ir.Value]:
    """The results that are computed as a part of what reads them."""
    # For each node that is a function of one tensor's elements, that tensor.
    roots: dict[ir.Node, ir.Value] = {}
    for node in (node for node in running if node.op_type in _ARITHMETIC | _FUNCTIONS):
        sources = {roots.get(producer, x) if (producer := x.producer()) else x for x in _data_of(node)}
        is_uniform = all(array.size == 1 for array in map(constant_of, node.inputs) if array is not None)
        if len(sources) == 1 and is_uniform:
            roots |= dict.fromkeys(_with_activation(node), sources.pop())
    found, arithmetic = set(), {node for node in running if node.op_type in _ARITHMETIC}
    for node in running:
        readers = (result := _results_of(node)[0]).consumers()
        is_in_table = node in roots and all(roots.get(reader) is roots[node] for reader in readers)
        is_in_sum = node not in roots and len(readers) == 1 and {node, readers[0]} <= arithmetic
        if result not in ports and (is_in_table or (is_in_sum and readers[0] not in roots)):
            found.add(result)
    return found
