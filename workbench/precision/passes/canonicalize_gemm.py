"""Bringing each Gemm to the one form that int8 kernels take: no factors, no transposed input, and a plain bias.

    Gemm<alpha=2, transA=1>(x, w, c)    becomes    Add(Gemm(Transpose(x), 2 * w), c)

The addend `c` stays in the Gemm if it is a constant with one value for each output. A Gemm whose weights are computed
is left alone, since it is not quantized.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, operand, source_layers
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.retype import derived_node
from workbench.precision.weights import is_mask


def canonicalize_gemm(plan: QuantizationPlan) -> None:
    editor = GraphEditor(plan.graph)
    for node in list(plan.graph):
        weights = constant_of(operand(node, 1)) if (node.domain, node.op_type) == ("", "Gemm") else None
        if weights is None or weights.dtype != np.float32 or constant_of(node.inputs[0]) is not None:
            continue
        alpha, beta = (np.float32(node.attributes.get_float(name, 1.0)) for name in ("alpha", "beta"))
        if alpha != 1:
            node.replace_input_with(1, editor.weight(f"{node.name}.weight", weights * alpha))
        if node.attributes.get_int("transA") == 1:
            _transpose_first(editor, node, plan)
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


def _transpose_first(editor: GraphEditor, gemm: ir.Node, plan: QuantizationPlan) -> None:
    source = gemm.inputs[0]
    assert source is not None
    shape = None if source.shape is None else ir.Shape(source.shape.dims[::-1])
    node = derived_node(editor, "Transpose", f"{gemm.name}.rows", [source], source_layers(gemm), shape)
    gemm.prepend(node)
    gemm.replace_input_with(0, node.outputs[0])
    if source.name in plan.limits:
        plan.set_limits(name_of(node.outputs[0]), *plan.limits[name_of(source)])


def _add_afterwards(editor: GraphEditor, gemm: ir.Node, addend: ir.Value, beta: np.float32) -> None:
    """The Gemm's node becomes the Add, so that its result keeps its name and its readers."""
    result, layers = gemm.outputs[0], source_layers(gemm)
    nodes = [derived_node(editor, "Gemm", f"{gemm.name}.product", gemm.inputs[:2], layers, result.shape)]
    nodes[0].attributes.update(gemm.attributes)
    if beta != 1:
        factor = editor.weight(f"{gemm.name}.beta", np.asarray(beta))
        nodes.append(derived_node(editor, "Mul", f"{gemm.name}.addend", [addend, factor], layers, addend.shape))
        addend = nodes[1].outputs[0]
    gemm.prepend(nodes)
    gemm.op_type = "Add"
    gemm.attributes.clear()
    gemm.resize_inputs(2)
    gemm.replace_input_with(0, nodes[0].outputs[0])
    gemm.replace_input_with(1, addend)
