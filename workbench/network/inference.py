"""Running ONNX's shape inference on a network, without sending it the weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from workbench.network.graph import outer_operands, shape_of, subgraphs_of
from workbench.network.resize_sizes import scales_for_inference, scales_index
from workbench.network.tensors import Array

# Inference reads the values of small constants, such as a Reshape's shape, and only the shapes of the rest.
_LARGEST_READ_BYTES = 1024


def run_inference(model: ir.Model) -> None:
    """Infer, and again for each Resize whose sizes ONNX rounds otherwise than they run, as later ones follow it."""
    scales: dict[ir.Node, Array] = {}
    _infer(model, scales)
    for node in model.graph:
        if (settled := scales_for_inference(node)) is not None:
            scales[node] = settled
            _infer_from(node, model, scales)


def _infer_from(first: ir.Node, model: ir.Model, scales: Mapping[ir.Node, Array]) -> None:
    """Inference keeps a shape that it is given, so those that follow from `first` are dropped."""
    before, result = dict.fromkeys(first.outputs, first.outputs[0].shape), shape_of(first.outputs[0])
    for node in model.graph:
        if any(value in before for value in outer_operands(node)):
            before |= {value: value.shape for value in node.outputs}
    for value in before:
        value.shape = None
    _infer(model, scales)
    if shape_of(first.outputs[0]) == result:
        # What the file declares was right, and may be all that is known past an unknown layer.
        for value, shape in before.items():
            if value.shape is None or (shape is not None and shape.is_static() and not value.shape.is_static()):
                value.shape = shape


def _infer(model: ir.Model, scales: Mapping[ir.Node, Array]) -> None:
    """Does what `onnx_ir`'s pass does in half the time, by not building a second network from the answer."""
    try:
        with _without_large_weights(model):
            proto = ir.serde.serialize_model(model)
        for node, sent in zip(model.graph, proto.graph.node, strict=True):
            if node in scales:
                _replace_scales(proto.graph, sent, scales_index(node), scales[node])
        inferred = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    except (ir.serde.SerdeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return  # Such a network must still open. Findings report what this leaves unknown.
    _merge(model.graph, inferred.graph)


def _replace_scales(graph: onnx.GraphProto, node: onnx.NodeProto, index: int | None, scales: Array) -> None:
    if index:
        node.input[index] = f"{node.output[0]}/scales for inference"
        graph.initializer.append(onnx.numpy_helper.from_array(scales, node.input[index]))
    else:
        next(attribute for attribute in node.attribute if attribute.name == "scales").floats[:] = scales.tolist()


@contextmanager
def _without_large_weights(model: ir.Model) -> Iterator[None]:
    weights = (value for graph in model.graphs() for value in graph.initializers.values())
    hidden = {
        v: v.const_value for v in weights if v.const_value is not None and v.const_value.nbytes > _LARGEST_READ_BYTES
    }
    for value, tensor in hidden.items():
        value.type, value.shape, value.const_value = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy()), None
    try:
        yield
    finally:
        for value, tensor in hidden.items():
            value.const_value = tensor


def _merge(graph: ir.Graph, inferred: onnx.GraphProto) -> None:
    types = {info.name: info.type for info in (*inferred.input, *inferred.value_info, *inferred.output)}
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        if (found := types.get(value.name or "")) is None:
            continue
        if found.HasField("tensor_type") and found.tensor_type.elem_type:
            tensor = found.tensor_type
            value.type = ir.TensorType(ir.DataType(tensor.elem_type))
            if tensor.HasField("shape"):
                value.shape = ir.Shape(
                    [
                        size.dim_value if size.HasField("dim_value") else size.dim_param or None
                        for size in tensor.shape.dim
                    ]
                )
        elif value.type is None:
            value.type = ir.serde.deserialize_type_proto_for_type(found)
    for node, proto in zip(graph, inferred.node, strict=True):
        inner = (attribute.g for attribute in proto.attribute if attribute.type == onnx.AttributeProto.GRAPH)
        for pair in zip(subgraphs_of(node), inner, strict=False):
            _merge(*pair)
