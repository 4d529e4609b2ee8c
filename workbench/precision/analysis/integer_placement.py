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

from workbench.network.graph import computed_operands, constant_of, name_of, rank_of
from workbench.precision.analysis.placement import Placement
from workbench.precision.patterns import KEEPS_SCALE, head_tensors, layer_axis, result_of, with_activation
from workbench.precision.weights import Weights

_HEADROOM = 1.25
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
    unrounded = _unrounded(running, placement)
    placement.tensors = {value: name_of(value) for value in ports}
    for node in running:
        operands, weights = _data_of(node), placement.layers.get(node)
        for value in (value for value in operands if value not in unrounded):
            placement.tensors.setdefault(value, name_of(value))
        if node.op_type in _MOVES:
            placement.tensors |= dict.fromkeys(_results_of(node), placement.tensors[operands[0]])
        elif weights and weights.is_depthwise:  # Its kernel gives only bytes.
            result = result_of([node, *(each for each in _epilogue_of(node) if each in placement.nodes)][-1])
            placement.tensors |= {} if result.is_graph_output() else {result: name_of(result)}
    return placement


def widths_of_ends(graph: ir.Graph) -> dict[str, float]:
    """For a network whose ports are quantized, the factors on the extremes that its ends take as their ranges.

    An output that is cut short is wrong by far more than a step, and a largest score ties with the next. So the tensors
    that become outputs get room beyond what the calibration has seen, unless their function has bounds.
    """
    bounded = ("HardSigmoid", "Sigmoid", "Softmax", "Tanh")
    return {name_of(value): 1.0 for value in graph.inputs} | {
        name_of(value): 1.0 if producer.op_type in bounded else _HEADROOM
        for value in head_tensors(graph)
        if (producer := value.producer())
    }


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


def _epilogue_of(layer: ir.Node) -> list[ir.Node]:
    """The scales and biases of its channels that follow a weighted layer, and that its kernel takes in."""
    nodes, rank = [layer], rank_of(layer.outputs[0]) or 0
    place = 1 - rank if layer_axis(layer) == 1 else -1
    while len(readers := (result := nodes[-1].outputs[0]).consumers()) == 1 and not result.is_graph_output():
        (reader,) = readers
        is_first = reader.inputs[0] is result or reader.op_type in ("Add", "Mul")
        if reader.op_type not in ("Add", "Sub", "Mul", "Div") or computed_operands(reader) != [result] or not is_first:
            break
        array = next(array for array in map(constant_of, reader.inputs) if array is not None)
        if reader.op_type in ("Mul", "Div") and not (array > 0).all():  # The scale of a filter's sums has no sign.
            break
        shape = array.shape
        if len(shape) > rank or any(size > 1 and axis != place for axis, size in enumerate(shape, -len(shape))):
            break
        nodes.append(reader)
    return nodes[1:]


def _unrounded(running: list[ir.Node], placement: Placement) -> set[ir.Value]:
    """The results that are computed as a part of what reads them."""
    epilogues = {node for layer in placement.layers for node in _epilogue_of(layer) if node in placement.nodes}
    running, ports = [node for node in running if node not in epilogues], placement.ports
    # For each node that is a function of one tensor's elements, that tensor.
    roots: dict[ir.Node, ir.Value] = {}
    for node in (node for node in running if node.op_type in _ARITHMETIC | _FUNCTIONS):
        sources = {roots.get(producer, x) if (producer := x.producer()) else x for x in _data_of(node)}
        is_uniform = all(array.size == 1 for array in map(constant_of, node.inputs) if array is not None)
        if len(sources) == 1 and is_uniform:
            roots |= dict.fromkeys(_with_activation(node), sources.pop())
    found = {value for node in epilogues for value in _data_of(node)}
    arithmetic = {node for node in running if node.op_type in _ARITHMETIC}
    for node in running:
        readers = (result := _results_of(node)[0]).consumers()
        is_in_table = node in roots and all(roots.get(reader) is roots[node] for reader in readers)
        is_in_sum = node not in roots and len(readers) == 1 and {node, readers[0]} <= arithmetic
        if result not in ports and (is_in_table or (is_in_sum and readers[0] not in roots)):
            found.add(result)
    return found
