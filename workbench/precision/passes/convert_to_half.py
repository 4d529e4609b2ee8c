"""Converting layers to fp16 or bf16, around whatever those cannot hold.

A layer stays in fp32, between Casts, if ONNX has no such form of it, or if it touches a weight or a tensor that would
overflow or vanish. In `x / Clip(norm, 1e-12)` both layers stay, since fp16 rounds 1e-12 to zero. The evidence is the
graph itself (`analysis/half_limits.py`), and the calibrated ranges where there are any.
"""

from collections.abc import Callable, Iterable, Mapping

import onnx_ir as ir

from workbench.network.graph import constant_of, name_of, source_layers
from workbench.precision.analysis.half_limits import FEWEST_ULPS, largest_of, least_magnitude, tensors_beyond
from workbench.precision.formats import FORMATS, NumberFormat, Precision
from workbench.precision.retype import FLOAT_TYPES, can_retype, reads, retype
from workbench.precision.settings import Kept, TensorRange

# Calibration sees a sample of the inputs, so leave room for larger ones.
_HEADROOM = 4

Extremes = Mapping[str, tuple[float, float]]  # The lowest and highest value of each tensor.


def to_half(
    model: ir.Model, ranges: Iterable[TensorRange] = (), wanted: Callable[[ir.Node], Precision] = lambda _: "fp16"
) -> list[Kept]:
    """Converts the layers for which a half precision is `wanted`. Returns those of them that stay in fp32."""
    layers, kept = choose_halves(model, extremes_in(ranges), wanted)
    retype(model, ir.DataType.FLOAT, layers)
    return kept


def extremes_in(ranges: Iterable[TensorRange]) -> Extremes:
    return {found.tensor: found.limits["minmax"] for found in ranges}


def choose_halves(
    model: ir.Model, extremes: Extremes, wanted: Callable[[ir.Node], Precision]
) -> tuple[dict[ir.Node, ir.DataType], list[Kept]]:
    layers: dict[ir.Node, ir.DataType] = {}
    kept: dict[str, Kept] = {}
    beyond: dict[str, dict[ir.Value, str]] = {}
    for node in model.graph:
        precision = wanted(node)
        if not FORMATS[precision].is_half or not reads(node, ir.DataType.FLOAT):
            continue
        if precision not in beyond:
            beyond[precision] = tensors_beyond(model.graph, FORMATS[precision])
        if not can_retype(node, model, ir.DataType.FLOAT, FLOAT_TYPES[precision]):
            # A Cast from fp32 computes nothing, so it is no loss.
            reason = (
                "" if node.op_type.startswith(("Cast", "Quantize", "Dequantize")) else f"it has no {precision} form"
            )
        elif not (reason := _why_unsafe(node, FORMATS[precision], extremes, beyond[precision])):
            layers[node] = FLOAT_TYPES[precision]
        for layer in source_layers(node) if reason else ():
            kept.setdefault(layer, Kept(layer=layer, precision="fp32", reason=reason))
    return layers, list(kept.values())


def _why_unsafe(node: ir.Node, form: NumberFormat, extremes: Extremes, beyond: Mapping[ir.Value, str]) -> str:
    tensors = (*node.inputs, *node.outputs)
    for index, value in enumerate(tensors):
        if value is None or value.dtype != ir.DataType.FLOAT:
            continue
        if (weights := constant_of(value)) is not None:
            if (largest := largest_of(weights)) > form.largest:
                return f"a weight would overflow {form.name}"
            # An epsilon such as 1e-12 would become 0 and be divided by. A bias that vanishes does no harm.
            is_bias = index == 2 and node.op_type in ("Conv", "ConvTranspose", "Gemm")
            if 0 < largest < least_magnitude(form) and not is_bias:
                return f"a weight would vanish in {form.name}"
        elif value.name in extremes:
            low, high = extremes[name_of(value)]
            largest = max(-low, high)
            has_less_range = _HEADROOM * form.largest < FORMATS["fp32"].largest
            if largest > form.largest / (_HEADROOM if has_less_range else 1):
                return f"its values would overflow {form.name}"
            if 0 < high - low < max(form.smallest, largest * form.epsilon) * FEWEST_ULPS:
                return f"the differences between its values would vanish in {form.name}"
    return next((beyond[value] for value in tensors if value is not None and value in beyond), "")
