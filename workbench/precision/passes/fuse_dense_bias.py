"""Fusing a MatMul and the Add of its bias into one Gemm: `Add(MatMul(x, w), b)` becomes `Gemm(x, w, b)`.

The bias is then quantized with its layer. Otherwise ONNX Runtime would fuse the two itself, and run the layer in fp32
because its bias is a float. It applies where `x` has two axes, nothing else reads the product, and `b` is a constant
with one value for each output that is no attention mask.
"""

import onnx_ir as ir

from workbench.network.graph import constant_of, rank_of, set_source_layers, source_layers
from workbench.precision.weights import is_mask


def fuse_dense_bias(graph: ir.Graph) -> None:
    for node in list(graph):
        if (node.domain, node.op_type) != ("", "MatMul") or rank_of(node.inputs[0]) != 2:
            continue
        product, weights, readers = node.outputs[0], constant_of(node.inputs[1]), node.outputs[0].consumers()
        if weights is None or weights.ndim != 2 or product.is_graph_output() or len(product.uses()) != 1:
            continue
        add = readers[0]
        bias = next((value for value in add.inputs if value is not product), None)
        numbers = constant_of(bias)
        if (add.domain, add.op_type, add.graph) != ("", "Add", graph) or numbers is None or is_mask(numbers):
            continue
        if numbers.shape in ((weights.shape[1],), (1, weights.shape[1])):
            add.op_type = "Gemm"
            add.resize_inputs(3)
            for index, value in enumerate((*node.inputs, bias)):
                add.replace_input_with(index, value)
            set_source_layers(add, (*source_layers(node), *source_layers(add)))
            graph.remove(node, safe=True)
