"""What is done to a graph before it is lowered."""

from collections.abc import Container
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.shape_inference import InferenceContext
from onnx_ir.passes.common import InlinePass

from workbench.compiler.lower.computed_slices import computed_slice
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    OWN_DOMAIN,
    constant_of,
    name_of,
    operand,
    set_source_layers,
    shape_of,
    source_layers,
    static_shape,
)
from workbench.network.opsets import schema_of
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.shapes.corrections import corrected
from workbench.network.shapes.inference import infer_shapes
from workbench.network.shapes.symbolic import ranged_inputs

# A definition can use operators that have definitions of their own.
_MOST_DEPTH = 3
_MOST_SHAPE_ELEMENTS = 64


def settle_shapes(model: ir.Model) -> None:
    """Work out the shapes that follow from the inputs' but that ONNX's inference and folding stop short of."""
    while any(static_shape(node.outputs[0]) is None for node in model.graph if node.outputs):
        editor = GraphEditor(model.graph)
        settled = [_settle(node, editor) for node in list(model.graph) if node.domain == ""]
        if not any(settled):
            return
        # The size of one unpooling can follow from that of another, and each would take a turn of its own.
        unpoolings = [node for node in model.graph if (node.domain, node.op_type) == ("", "MaxUnpool")]
        with corrected(model, [node for node in unpoolings if static_shape(node.outputs[0]) is None], _unpooled):
            infer_shapes(model)
            fold_constants(model)


def _unpooled(layer: InferenceContext) -> None:
    if layer.get_num_inputs() > 2 and (size := layer.get_input_data(2)) and (x := layer.get_input_type(0)):
        shape = onnx.numpy_helper.to_array(size).ravel().tolist()
        layer.set_output_type(0, onnx.helper.make_tensor_type_proto(x.tensor_type.elem_type, shape))


def _settle(node: ir.Node, editor: GraphEditor) -> bool:
    result = node.outputs[0]
    if node.op_type == "MaxUnpool" and static_shape(result) is None:
        size = constant_of(operand(node, 2))
        result.shape = result.shape if size is None else ir.Shape(size.tolist())
        return size is not None
    if node.op_type == "Slice" and static_shape(result) is None and (cuts := computed_slice(node)):
        lengths = {axis: len(taken) if isinstance(taken, range) else taken for axis, taken in cuts}
        sizes = (x := operand(node, 0)) and static_shape(x)
        result.shape = ir.Shape([lengths.get(axis, size) for axis, size in enumerate(sizes or ())])
        return True
    # The folder leaves this operator alone, and PyTorch computes the shape of each Expand from one.
    size = constant_of(operand(node, 0)) if node.op_type == "ConstantOfShape" else None
    if size is None or size.prod() > _MOST_SHAPE_ELEMENTS or size.min(initial=0) < 0 or result.is_graph_output():
        return False
    value = node.attributes.get_tensor("value")
    array = np.full(size.tolist(), np.float32(0) if value is None else value.numpy().ravel()[0])
    result.replace_all_uses_with(editor.weight(name_of(result), array))
    editor.graph.remove(node, safe=True)
    return True


def expand_functions(model: ir.Model, known: Container[str]) -> None:
    """Write out the operators that have no rule, where ONNX defines them in terms of others."""
    for depth in range(_MOST_DEPTH):
        nodes = [node for node in model.graph if node.domain == "" and node.op_type not in known]
        bodies = {node: body for node in nodes if (body := _definition(node, model))}
        if not bodies:
            return
        for number, (node, body) in enumerate(bodies.items()):
            set_source_layers(node, source_layers(node))
            body.domain, body.name = OWN_DOMAIN, f"{node.op_type}_{depth}_{number}"
            del body.opset_import[:]
            body.opset_import.append(onnx.helper.make_opsetid("", model.opset_imports[""]))
            function = ir.serde.deserialize_function(body)
            model.functions[function.identifier()] = function
            node.domain, node.op_type = function.domain, function.name
        model.opset_imports.setdefault(OWN_DOMAIN, 1)
        InlinePass()(model)
        infer_shapes(model)
        fold_constants(model)
        settle_shapes(model)


def _definition(node: ir.Node, model: ir.Model) -> onnx.FunctionProto | None:
    """Also gives the node the attributes that it leaves at their defaults, since the definition refers to them."""
    schema: Any = schema_of(node, model)  # ONNX's type stubs leave the definitions out.
    opset = model.opset_imports[""]
    shape = static_shape if ranged_inputs(model) is None else shape_of
    if schema is None or any(value is not None and shape(value) is None for value in node.inputs):
        return None
    fixed = [version for version in schema.function_opset_versions if version <= opset]
    dependent = [version for version in schema.context_dependent_function_opset_versions if version <= opset]
    if not fixed and not dependent:
        return None
    for name, attribute in schema.attributes.items():
        if name not in node.attributes and attribute.default_value.type:
            node.attributes[name] = ir.serde.deserialize_attribute(attribute.default_value)
    if fixed:
        text = schema.get_function_with_opset_version(max(fixed))
    else:
        infos = [onnx.ValueInfoProto() if value is None else ir.serde.serialize_value(value) for value in node.inputs]
        types = [info.type.SerializeToString() for info in infos]
        proto = ir.serde.serialize_node(node).SerializeToString()
        text = schema.get_context_dependent_function_with_opset_version(max(dependent), proto, types)
    body = onnx.FunctionProto.FromString(text)
    if not body.node:
        return None
    # Some definitions list optional outputs that the node does not ask for, and then do not compute them.
    del body.output[len(node.outputs) :]
    computed = {name for inner in body.node for name in inner.output}
    for index in (index for index, value in enumerate(node.outputs) if not value.name):
        if body.output[index] not in computed:
            body.node.append(onnx.helper.make_node("Constant", [], [body.output[index]], value_int=0))
    return body
