"""Running ONNX's shape inference on a network, without sending it the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx_ir as ir

from workbench.network.graph import downstream_values, shape_of, subgraphs_of
from workbench.network.operators import is_ceil_pooling
from workbench.network.shapes.ceil_pooling import correct_pooled_size
from workbench.network.shapes.corrections import corrected, sizes_in
from workbench.network.shapes.resize_sizes import correct_resize_size, has_scales, sizes_that_onnx_misses
from workbench.network.shapes.runtime_inference import runtime_schemas

# Inference reads the values of small constants, such as a Reshape's shape, and only the shapes of the rest.
_LARGEST_READ_BYTES = 1024


def run_inference(model: ir.Model) -> None:
    """Inference keeps a shape that it is given. Those that may follow from ONNX's own size for a Resize are dropped."""
    declared = {node: shape_of(node.outputs[0]) or () for node in model.graph if has_scales(node) and node.outputs}
    _infer(model)
    doubtful = {
        node.outputs[0]
        for node, shape in declared.items()
        if not sizes_that_onnx_misses(node).items() <= dict(enumerate(shape)).items()
    }
    if not doubtful:
        return
    for value in downstream_values(model.graph, doubtful):
        value.shape = None
    _infer(model)


def _infer(model: ir.Model) -> None:
    """Does what `onnx_ir`'s pass does in half the time, by not building a second network from the answer."""
    try:
        with (
            _without_large_weights(model),
            runtime_schemas(model),
            corrected(model, filter(has_scales, model.graph.all_nodes()), correct_resize_size),
            corrected(model, filter(is_ceil_pooling, model.graph.all_nodes()), correct_pooled_size),
        ):
            inferred = onnx.shape_inference.infer_shapes(ir.serde.serialize_model(model), data_prop=True)
    except (ir.serde.SerdeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return  # Such a network must still open. Findings report what this leaves unknown.
    _merge(model.graph, inferred.graph)


@contextmanager
def _without_large_weights(model: ir.Model) -> Iterator[None]:
    weights = (x for graph in model.graphs() for x in graph.initializers.values() if x.dtype != ir.DataType.STRING)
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
                value.shape = ir.Shape(sizes_in(found))
        elif value.type is None:
            value.type = ir.serde.deserialize_type_proto_for_type(found)
    for node, proto in zip(graph, inferred.node, strict=True):
        inner = (attribute.g for attribute in proto.attribute if attribute.type == onnx.AttributeProto.GRAPH)
        for pair in zip(subgraphs_of(node), inner, strict=False):
            _merge(*pair)
