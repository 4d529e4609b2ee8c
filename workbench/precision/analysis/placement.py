"""Q/DQ placement: deciding which nodes run in int8, and so which tensors get a QuantizeLinear and a DequantizeLinear.

Convolutions and dense layers run in int8. A node without weights joins them only if its operands come in int8 and an
int8 layer reads its result, since otherwise the conversions would cost more than it gains. In

    Conv -> Relu -> MaxPool -> Conv -> Sigmoid -> Gemm

all but the Sigmoid run in int8. The network's outputs are never quantized: 256 values would tie classes and flatten
small scores. Where a target's int8 convolution cannot give floats, one that makes an output therefore stays in float.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import onnx_ir as ir

from workbench.network.graph import computed_operands, name_of
from workbench.precision.patterns import KEEPS_SCALE, WEIGHTED, head_tensors, result_of, with_activation
from workbench.precision.settings import QuantizationScheme
from workbench.precision.weights import Weights

# These have int8 kernels, which pay only when their operands are in int8 already.
_JOINS_INT8 = {"Add", "Concat", "AveragePool", "GlobalAveragePool"}


@dataclass
class Placement:
    # The layers whose weights are quantized.
    layers: dict[ir.Node, Weights] = field(default_factory=dict)
    # The tensors that are quantized, each with the name of the tensor whose range it uses.
    tensors: dict[ir.Value, str] = field(default_factory=dict)
    # Every node that runs in int8, the activations fused into them included.
    nodes: set[ir.Node] = field(default_factory=set)
    # The convolutions that stay in float because their results are the network's.
    heads: list[ir.Node] = field(default_factory=list)
    # The network's inputs and outputs that are quantized for all that reads them.
    ports: set[ir.Value] = field(default_factory=set)


def place_qdq(
    graph: ir.Graph, calibrated: Collection[str], scheme: QuantizationScheme, allowed: Callable[[ir.Node], bool]
) -> Placement:
    """A result is quantized only for an int8 layer that reads it, or where the kernel has nothing else to give."""
    placement, heads = Placement(), head_tensors(graph)
    nodes = [node for node in graph if _is_candidate(node, calibrated) and all(map(allowed, with_activation(node)))]
    for node in nodes:
        if (weights := Weights.of(node)) is None:
            continue
        if node.op_type == "Conv" and not scheme.gives_floats and result_of(node) in heads:
            placement.heads.append(node)
        else:
            placement.layers[node] = weights
    branches = _fused_branches(nodes, placement.layers, scheme) if scheme.gives_floats else {}
    for node in _running_in_int8(nodes, placement.layers, heads, branches):
        placement.nodes.update(with_activation(node))
        for value in (value for value in _data_of(node) if value not in branches.get(node, ())):
            placement.tensors.setdefault(value, name_of(value))
        if node.op_type in KEEPS_SCALE:
            placement.tensors[result_of(node)] = placement.tensors[_data_of(node)[0]]
        elif node.op_type == "Conv" and not scheme.gives_floats:
            placement.tensors[result_of(node)] = name_of(result_of(node))
    return placement


def can_run_between_layers(node: ir.Node) -> bool:
    """Whether a node that has no weights can take and give int8."""
    operands = computed_operands(node)
    producer = operands[0].producer() if operands else None
    is_fused = producer is not None and with_activation(producer)[1:] == (node,)
    return (
        is_fused or node.op_type in KEEPS_SCALE or (node.op_type in _JOINS_INT8 and len(operands) == len(node.inputs))
    )


def _is_candidate(node: ir.Node, calibrated: Collection[str]) -> bool:
    if node.domain or len(node.outputs) != 1 or node.op_type not in WEIGHTED | KEEPS_SCALE | _JOINS_INT8:
        return False
    data = node.inputs if node.op_type in _JOINS_INT8 else node.inputs[:1]
    # A dense layer gives floats, so its result needs a range only if another layer in int8 reads it.
    tensors = data if node.op_type in ("Gemm", "MatMul") else (*data, result_of(node))
    return all(value is not None and value.dtype == ir.DataType.FLOAT and value.name in calibrated for value in tensors)


def _data_of(node: ir.Node) -> list[ir.Value]:
    return computed_operands(node) if node.op_type in _JOINS_INT8 else computed_operands(node)[:1]


def _running_in_int8(
    nodes: list[ir.Node], layers: Collection[ir.Node], heads: set[ir.Value], fused: Collection[ir.Node]
) -> list[ir.Node]:
    """The layers, and each node between two of them whose operands all come in int8."""
    read = {_data_of(layer)[0] for layer in layers}
    offered, fed = set(read), []
    for node in nodes:
        if node in layers or (node.op_type not in WEIGHTED and offered.issuperset(_data_of(node))):
            fed.append(node)
            if result_of(node) not in heads:
                offered.add(result_of(node))
    running = []
    for node in reversed(fed):
        if node in layers or node in fused or (result_of(node) in read and result_of(node) not in heads):
            running.append(node)
            read.update(_data_of(node))
    return running[::-1]


def _fused_branches(
    nodes: list[ir.Node], layers: Collection[ir.Node], scheme: QuantizationScheme
) -> dict[ir.Node, list[ir.Value]]:
    """Each residual Add with the operands that convolutions hand over in float. TensorRT's int8 takes only one."""
    results = (node.outputs[0] for node in nodes if node in layers and node.op_type == "Conv")
    only_read = (value for value in results if len(value.uses()) == 1 and not value.is_graph_output())
    branches: dict[ir.Node, list[ir.Value]] = {}
    for value in only_read:
        if (reader := value.consumers()[0]).op_type == "Add":
            branches[reader] = [*(branches.get(reader, []) if scheme.activations == "uint8" else []), value]
    return branches
