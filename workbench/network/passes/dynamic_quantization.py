"""Writing a dynamically quantized layer so that the int8 kernels take it, though they need a constant zero point.

    MatMulInteger(x, w, zero)    becomes    MatMul(DQ(x, 128), DQ(w)) + (128 - zero) * column_sums(w)

The scales are 1, and the correction is one small row for each run. Weights that do not fit int8 around their own zero
point are taken around 128 too, and corrected by the sums of the input's rows or windows. A convolution's padding is
written out first, since it holds the zero point.

Every term is a whole number, so the result is exact while the sums fit float32's 24 bits. A layer stays as it is if
its sums are used as integers, or if its zero point is a constant, which `integer_to_qdq.py` takes.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor
from workbench.network.graph import attributes_of, constant_of, operand
from workbench.network.opsets import PER_CHANNEL_OPSET
from workbench.network.passes.integer_to_qdq import has_qdq_form
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.splice import Splice
from workbench.network.tensors import Array

_MIDDLE = 128


def fix_dynamic_zero_points(model: ir.Model) -> None:
    if any(map(_weights_of, model.graph)):
        upgrade(model, PER_CHANNEL_OPSET, check=False)
        editor = GraphEditor(model.graph)
        for node in list(model.graph):
            if weights := _weights_of(node):
                _rewrite(Splice(editor, node), *weights)


def _weights_of(node: ir.Node) -> tuple[Array, Array] | None:
    """For a layer that this pass takes, its weights in int8, and what they lack of the true ones for each filter."""
    zero = operand(node, 2) if node.op_type in ("MatMulInteger", "ConvInteger") else None
    if zero is None or constant_of(zero) is not None or zero.dtype != ir.DataType.UINT8 or not has_qdq_form(node):
        return None
    stored, zeros, is_dense = np.asarray(constant_of(node.inputs[1])), constant_of(operand(node, 3)), _is_dense(node)
    zeros = np.zeros(1, np.int64) if zeros is None else zeros.astype(np.int64).ravel()
    if stored.ndim != 2 if is_dense else attributes_of(node).get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    centred = stored - (zeros if is_dense else zeros.reshape(-1, *(1,) * (stored.ndim - 1)))
    if centred.min() >= -_MIDDLE and centred.max() < _MIDDLE:
        return centred.astype(np.int8), np.zeros(1)
    middle = np.int16(_MIDDLE * (stored.dtype == np.uint8))
    return ((stored - middle).astype(np.int8), middle - zeros) if attributes_of(node).get("group", 1) == 1 else None


def _is_dense(node: ir.Node) -> bool:
    return node.op_type == "MatMulInteger"


def _rewrite(splice: Splice, weights: Array, lacking: Array) -> None:
    node, x, attributes = splice.layer, splice.x, attributes_of(splice.layer)
    one, zero = splice.constant(1, np.float32), splice.add("Reshape", node.inputs[2], splice.integers([]))
    if any(pads := attributes.pop("pads", ())):
        half = len(pads) // 2
        x = splice.add("Pad", x, splice.integers([0, 0, *pads[:half], 0, 0, *pads[half:]]), zero)
    x = splice.add("DequantizeLinear", x, one, splice.constant(_MIDDLE, np.uint8))

    def product(array: Array) -> ir.Value:
        filters = splice.add("DequantizeLinear", splice.constant(array, np.int8), one, splice.constant(0, np.int8))
        return splice.add("MatMul" if _is_dense(node) else "Conv", x, filters, **attributes)

    sums = product(weights)
    shift = splice.add("Sub", splice.constant(_MIDDLE, np.float32), splice.add("Cast", zero, to=ir.DataType.FLOAT))
    if _is_dense(node):
        totals = weights.sum(axis=0, dtype=np.int64) + len(weights) * lacking
    else:
        lacking = lacking.reshape(-1, *(1,) * (weights.ndim - 2))
        totals = weights.sum(axis=tuple(range(1, weights.ndim)), dtype=np.int64, keepdims=True)[..., 0]
        totals = totals + weights[0].size * lacking
    if lacking.any():
        read = splice.reduce("ReduceSum", x, [-1]) if _is_dense(node) else product(np.ones_like(weights[:1]))
        sums = splice.add("Add", sums, splice.add("Mul", read, splice.constant(lacking, np.float32)))
    sums = splice.add("Add", sums, splice.add("Mul", shift, splice.constant(totals, np.float32)))
    # Only casts to float read it.
    casts = node.outputs[0].consumers()
    node.outputs[0].dtype = ir.DataType.FLOAT
    splice.finish(sums)
    for cast in casts:
        cast.op_type = "Identity"
        cast.attributes.clear()
