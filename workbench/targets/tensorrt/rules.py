"""What TensorRT cannot take, as far as that is known without asking it."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from workbench.network.findings import Finding
from workbench.network.graph import constant_of, name_of, operand, source_layers, static_shape, tensor_info
from workbench.network.opsets import schema_of
from workbench.network.tensors import shape_text

_TYPES = ir.DataType
_KNOWN_TYPES = {
    *(_TYPES.FLOAT, _TYPES.FLOAT16, _TYPES.BFLOAT16, _TYPES.DOUBLE, _TYPES.FLOAT8E4M3FN, _TYPES.FLOAT4E2M1),
    *(_TYPES.BOOL, _TYPES.INT4, _TYPES.INT8, _TYPES.UINT8, _TYPES.INT32, _TYPES.INT64),
}
_ABSENT = {
    *("AffineGrid", "Bernoulli", "BitCast", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor"),
    *("CenterCropPad", "Col2Im", "Compress", "ConcatFromSequence", "ConvInteger", "CumProd", "DFT", "Det"),
    *("DynamicQuantizeLinear", "ImageDecoder", "MatMulInteger", "MaxRoiPool", "MaxUnpool", "MelWeightMatrix"),
    *("Multinomial", "NegativeLogLikelihoodLoss", "Optional", "OptionalGetElement", "OptionalHasElement"),
    *("QLinearConv", "QLinearMatMul", "RegexFullMatch", "SequenceAt", "SequenceConstruct", "SequenceEmpty"),
    *("SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "SoftmaxCrossEntropyLoss"),
    *("SplitToSequence", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer", "Unique"),
}
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum", "Mean", "Where", "Equal", "Less", "Greater"}
_ABSENT_FROM_RTX = {"DeformConv", "NonMaxSuppression", "NonZero"}


def known_blockers(model: ir.Model, title: str, *, is_rtx: bool) -> Iterator[Finding]:
    for value in model.graph.inputs:
        if value.dtype is not None and (value.dtype not in _KNOWN_TYPES or not isinstance(value.type, ir.TensorType)):
            reason = f"{title} takes no input of type {tensor_info(value).dtype}."
            yield Finding(layer=name_of(value), op="Input", reason=reason)
    for node in model.graph.all_nodes():
        if schema_of(node, model) and (reason := _reason(node, title, is_rtx) or _contradiction(node)):
            yield Finding(layer=source_layers(node)[0], op=node.op_type, reason=reason)


def _reason(node: ir.Node, title: str, is_rtx: bool) -> str:
    op = node.op_type
    if node.domain or op in _ABSENT or (is_rtx and op in _ABSENT_FROM_RTX):
        return f"{title} has no {op}."
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return _why_not_quantized(node, title)
    if op == "MaxPool" and len(node.outputs) > 1 and node.outputs[1].name:
        return f"{title}'s MaxPool does not give the indices of the largest values."
    types = {value.dtype: value for value in (*node.inputs, *node.outputs) if value is not None and value.dtype}
    if unknown := [value for dtype, value in types.items() if dtype not in _KNOWN_TYPES]:
        return f"{title} has no tensors of type {tensor_info(unknown[0]).dtype}."
    if op in ("Cast", "Identity", "Shape"):
        return ""
    if _TYPES.DOUBLE in types:
        return f"{title} has no float64, and would compute it in float32 without a word."
    if _TYPES.UINT8 in types:
        return f"{title} takes uint8 only at the network's inputs and outputs, next to a Cast."
    return ""


def _contradiction(node: ir.Node) -> str:
    """Shape inference passes over a layer whose operands do not fit each other."""
    known = [shape for value in node.inputs if value is not None and (shape := static_shape(value)) is not None]
    try:
        # Before opset 7 these had a rule of their own, with attributes.
        if node.op_type in _BROADCASTING and not node.attributes:
            np.broadcast_shapes(*known)
    except ValueError:
        return f"The shapes of its inputs do not fit each other: {' and '.join(map(shape_text, known))}."
    return ""


def _why_not_quantized(node: ir.Node, title: str) -> str:
    stored = node.outputs[0] if node.op_type == "QuantizeLinear" else operand(node, 0)
    zero_point = constant_of(operand(node, 2))
    if stored is not None and stored.dtype == _TYPES.INT32:
        return f"{title} takes a bias in floats, and not in int32."
    if zero_point is not None and zero_point.any():
        return f"{title} quantizes symmetrically, and its zero point is not 0."
    if stored is not None and stored.dtype == _TYPES.UINT8:
        return f"{title} would take its uint8 for int8, and clip the upper half of its range."
    return ""
