"""Replacing MATLAB's own unpooling operator with ONNX's."""

import onnx_ir as ir

from workbench.network.graph import attributes_of, operand
from workbench.network.operators import MATLAB_DOMAIN
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement


class MaxUnpool(Replacement[NoSettings]):
    """MATLAB's has no attributes. ONNX's takes its window from the MaxPool that gives the indices."""

    name = "unpool"
    title = "ONNX MaxUnpool"
    summary = "The standard unpooling operator, with the window of the pooling that it undoes."
    min_opset = 9

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        if (node.domain, node.op_type, len(node.inputs)) != (MATLAB_DOMAIN, "MaxUnpool", 3):
            return "that is for the MaxUnpool of MATLAB's exporter"
        return None if _pooling(node) else "its indices do not come from a MaxPool"

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        pooling = _pooling(splice.layer)
        assert pooling is not None and pooling.inputs[0] is not None
        window = {
            key: value for key, value in attributes_of(pooling).items() if key in ("kernel_shape", "strides", "pads")
        }
        # ONNX infers no shape when the size is an operand, which would leave the whole decoder unknown.
        result, size = splice.layer.outputs[0], operand(splice.layer, 2)
        measured = size.producer() if size is not None else None
        if measured is not None and measured.op_type == "Shape" and measured.inputs[0] is not None:
            result.type, result.shape = measured.inputs[0].type, measured.inputs[0].shape
        splice.finish(splice.add("MaxUnpool", *splice.layer.inputs, **window))


def _pooling(node: ir.Node) -> ir.Node | None:
    indices = operand(node, 1)
    producer = indices.producer() if indices is not None else None
    return producer if producer is not None and producer.op_type == "MaxPool" else None
