"""Overriding ONNX's shape inference for single nodes, within its own pass and within onnxscript's optimizer.

ONNX has no hook for that, and correcting a size afterwards is too late for the layers that follow. So the node is moved
for a while into a private domain, whose schema runs the standard inference and then our correction.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema
from onnx.shape_inference import InferenceContext, InferenceError

from workbench.network.tensors import Dimension

Correction = Callable[[InferenceContext], None]


@contextmanager
def corrected(model: ir.Model, nodes: Iterable[ir.Node], correction: Correction) -> Iterator[None]:
    """Within the block, inference of these standard nodes ends in `correction`, and none of them is folded."""
    opset = model.opset_imports.get("", 1)
    posing = [node for node in nodes if onnx.defs.has(node.op_type, opset, "")]
    domains = {node.op_type: f"workbench.corrected.{node.op_type}" for node in posing}
    with ExitStack() as undoing:
        for op, domain in domains.items():
            onnx.defs.register_schema(_schema(onnx.defs.get_schema(op, opset, ""), domain, correction))
            undoing.callback(onnx.defs.deregister_schema, op, 1, domain)
            model.opset_imports[domain] = 1
            undoing.callback(model.opset_imports.pop, domain, None)
        for node in posing:
            node.domain = domains[node.op_type]
            undoing.callback(setattr, node, "domain", "")
        yield


def _schema(standard: OpSchema, domain: str, correction: Correction) -> OpSchema:
    def infer(layer: InferenceContext) -> None:
        # An error that left here would end the inference of the whole network, and not of this layer alone.
        with suppress(InferenceError, RuntimeError, ValueError, IndexError):
            standard.get_type_and_shape_inference_function()(layer)
            correction(layer)

    schema = OpSchema(
        standard.name,
        domain,
        1,
        inputs=standard.inputs,
        outputs=standard.outputs,
        type_constraints=[(each.type_param_str, each.allowed_type_strs, "") for each in standard.type_constraints],
        attributes=list(standard.attributes.values()),
    )
    schema.set_type_and_shape_inference_function(infer)
    return schema


def sizes_in(kind: onnx.TypeProto) -> list[Dimension]:
    dimensions = kind.tensor_type.shape.dim
    return [size.dim_value if size.HasField("dim_value") else size.dim_param or None for size in dimensions]
