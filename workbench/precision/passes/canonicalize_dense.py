"""Bringing dense layers to the one form that int8 kernels take: a Gemm with no factors, and a bias for each output."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from workbench.network.graph import (
    GraphEditor,
    constant_of,
    name_of,
    operand,
    rank_of,
    set_source_layers,
    source_layers,
)
from workbench.precision.weights import is_mask

Limits = dict[str, tuple[float, float]]


def join_dense_biases(graph: ir.Graph) -> None:
    """Join a MatMul and its bias. ONNX Runtime does so too, and then runs the layer in fp32 for its float bias."""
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


def canonicalize_gemms(graph: ir.Graph, limits: Limits) -> None:
    """Fold `alpha` and `beta` into the weights, and make nodes of `transA` and of an addend that is no plain bias.

    A transposed input is added to `limits`.
    """
    editor = GraphEditor(graph)
    for node in list(graph):
        weights = constant_of(operand(node, 1)) if (node.domain, node.op_type) == ("", "Gemm") else None
        if weights is None or weights.dtype != np.float32 or constant_of(node.inputs[0]) is not None:
            continue
        alpha, beta = (np.float32(node.attributes.get_float(name, 1.0)) for name in ("alpha", "beta"))
        if alpha != 1:
            node.replace_input_with(1, editor.weight(f"{node.name}.weight", weights * alpha))
        if node.attributes.get_int("transA") == 1:
            _transpose_first(editor, node, limits)
        for name in ("alpha", "beta", "transA"):
            node.attributes.pop(name, None)
        if beta == 0 or (addend := operand(node, 2)) is None:
            node.resize_inputs(2)
            continue
        if (numbers := constant_of(addend)) is not None and beta != 1:
            addend, beta = editor.weight(f"{node.name}.bias", numbers := numbers * beta), np.float32(1)
            node.replace_input_with(2, addend)
        if numbers is None or (numbers.ndim == 2 and len(numbers) > 1) or is_mask(numbers):
            _add_afterwards(editor, node, addend, beta)


def _transpose_first(editor: GraphEditor, gemm: ir.Node, limits: Limits) -> None:
    source = gemm.inputs[0]
    assert source is not None
    shape = None if source.shape is None else ir.Shape(source.shape.dims[::-1])
    node = _float_node(editor, "Transpose", f"{gemm.name}.rows", [source], gemm, shape)
    gemm.prepend(node)
    gemm.replace_input_with(0, node.outputs[0])
    if source.name in limits:
        limits[name_of(node.outputs[0])] = limits[name_of(source)]


def _add_afterwards(editor: GraphEditor, gemm: ir.Node, addend: ir.Value, beta: np.float32) -> None:
    """The Gemm's node becomes the Add, so that its result keeps its name and its readers."""
    result = gemm.outputs[0]
    nodes = [_float_node(editor, "Gemm", f"{gemm.name}.product", gemm.inputs[:2], gemm, result.shape)]
    nodes[0].attributes.update(gemm.attributes)
    if beta != 1:
        factor = editor.weight(f"{gemm.name}.beta", np.asarray(beta))
        nodes.append(_float_node(editor, "Mul", f"{gemm.name}.addend", [addend, factor], gemm, addend.shape))
        addend = nodes[1].outputs[0]
    gemm.prepend(nodes)
    gemm.op_type = "Add"
    gemm.attributes.clear()
    gemm.resize_inputs(2)
    gemm.replace_input_with(0, nodes[0].outputs[0])
    gemm.replace_input_with(1, addend)


def _float_node(
    editor: GraphEditor, op: str, name: str, inputs: Sequence[ir.Value | None], layer: ir.Node, shape: ir.Shape | None
) -> ir.Node:
    node = editor.node(op, name, inputs, sources=source_layers(layer))
    node.outputs[0].type, node.outputs[0].shape = ir.TensorType(ir.DataType.FLOAT), shape
    return node
