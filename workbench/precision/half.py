"""Writing fp16 and bf16 into a graph, around whatever they cannot hold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.network.graph import constant_of, name_of, source_layers
from workbench.precision.retype import FLOAT_TYPES, can_retype, reads, retype
from workbench.precision.settings import Kept, Precision, TensorRange

# Convolution and pooling take bf16 from this set on.
BF16_OPSET = 22
# Calibration sees a sample of the inputs, so leave room for larger ones.
_HEADROOM = 4
# A tensor whose whole range spans fewer steps of the format than this has lost its signal.
_FEWEST_STEPS = 8
_CARRIES_MAGNITUDE = {"Add", "Sub", "Mul", "Where", "Reshape", "Unsqueeze", "Expand", "Transpose"}


@dataclass(frozen=True)
class _Format:
    largest: float
    finest_step: float
    relative_step: float


_FORMATS = {"fp16": _Format(65504, 2**-24, 2**-10), "bf16": _Format(3.38e38, 2**-133, 2**-7)}


def to_half(
    model: ir.Model, ranges: Iterable[TensorRange] = (), wanted: Callable[[ir.Node], Precision] = lambda _: "fp16"
) -> list[Kept]:
    """Turn the layers for which fp16 or bf16 is `wanted` to that type, with Casts where the type changes.

    A layer stays in fp32 if it has no such form, or touches a weight or a tensor that would overflow or vanish.
    Returns those layers.
    """
    layers, kept = choose_halves(model, ranges, wanted)
    retype(model, ir.DataType.FLOAT, layers)
    return kept


def choose_halves(
    model: ir.Model, ranges: Iterable[TensorRange], wanted: Callable[[ir.Node], Precision]
) -> tuple[dict[ir.Node, ir.DataType], list[Kept]]:
    extremes = {found.tensor: found.limits["minmax"] for found in ranges}
    layers: dict[ir.Node, ir.DataType] = {}
    kept: dict[str, Kept] = {}
    for node in model.graph:
        precision = wanted(node)
        if precision not in _FORMATS or not reads(node, ir.DataType.FLOAT):
            continue
        if not can_retype(node, model, ir.DataType.FLOAT, FLOAT_TYPES[precision]):
            # A Cast from fp32 computes nothing, so it is no loss.
            reason = (
                "" if node.op_type.startswith(("Cast", "Quantize", "Dequantize")) else f"it has no {precision} form"
            )
        elif not (reason := _danger(node, precision, extremes)):
            layers[node] = FLOAT_TYPES[precision]
        for layer in source_layers(node) if reason else ():
            kept.setdefault(layer, Kept(layer=layer, precision="fp32", reason=reason))
        # With no ranges to go by, a huge weight such as an attention mask's is taken to make huge results.
        if node.op_type in _CARRIES_MAGNITUDE and "overflow" in reason:
            extremes.setdefault(name_of(node.outputs[0]), (-np.inf, np.inf))
    return layers, list(kept.values())


def _danger(node: ir.Node, precision: Precision, extremes: dict[str, tuple[float, float]]) -> str:
    form = _FORMATS[precision]
    for index, value in enumerate((*node.inputs, *node.outputs)):
        if value is None or value.dtype != ir.DataType.FLOAT:
            continue
        if (weights := constant_of(value)) is not None:
            largest = float(np.abs(weights).max(initial=0, where=np.isfinite(weights)))
            if largest > form.largest:
                return f"a weight would overflow {precision}"
            # An epsilon such as 1e-12 would become 0 and be divided by. A bias that vanishes does no harm.
            is_bias = index == 2 and node.op_type in ("Conv", "ConvTranspose", "Gemm")
            if 0 < largest < form.finest_step * _FEWEST_STEPS and not is_bias:
                return f"a weight would vanish in {precision}"
        elif value.name in extremes:
            low, high = extremes[name_of(value)]
            largest = max(-low, high)
            if largest > form.largest / (_HEADROOM if precision == "fp16" else 1):
                return f"its values would overflow {precision}"
            if 0 < high - low < max(form.finest_step, largest * form.relative_step) * _FEWEST_STEPS:
                return f"the differences between its values would vanish in {precision}"
    return ""
