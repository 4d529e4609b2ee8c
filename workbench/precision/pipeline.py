"""The ordered list of passes that write a mix of precisions into a graph.

A mix is an engine's precision, with the layers that are pinned to another. int8 or fp8 is written first. The layers
that it has left are converted to fp16 or bf16 where the mix wants that. Every target builds from the result.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from workbench.network.graph import source_layers
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import simplify
from workbench.network.passes.upgrade_opset import upgrade
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.formats import FORMATS, LOWER_PRECISIONS, QUANTIZED, Precision, any_quantized
from workbench.precision.passes.apply_trained_ranges import apply_trained_ranges
from workbench.precision.passes.canonicalize_gemm import canonicalize_gemm
from workbench.precision.passes.convert_to_half import to_half
from workbench.precision.passes.equalize import equalize
from workbench.precision.passes.exclude_mobile_layers import exclude_mobile_layers
from workbench.precision.passes.exclude_noisy_layers import exclude_noisy_layers
from workbench.precision.passes.exclude_side_pooling import exclude_side_pooling
from workbench.precision.passes.exclude_slow_layers import exclude_slow_layers
from workbench.precision.passes.fuse_dense_bias import fuse_dense_bias
from workbench.precision.passes.insert_qdq import insert_qdq
from workbench.precision.passes.narrow_residual_ranges import narrow_residual_ranges
from workbench.precision.passes.propagate_non_finite import plan_checks, write_checks
from workbench.precision.passes.smooth import smooth
from workbench.precision.passes.split_transposed import split_transposed
from workbench.precision.patterns import (
    WEIGHTED,
    with_activation,
)
from workbench.precision.retype import FLOAT_TYPES, retype_all, widen_halves
from workbench.precision.settings import Calibration, ConversionReport, Kept, QuantizationScheme
from workbench.precision.trained_ranges import TRAINED_RANGES
from workbench.precision.weights import Weights, values_in


@dataclass(frozen=True)
class Mix:
    """What each layer is to run in."""

    precision: Precision
    # By layer. They count in engines below fp32, so that an fp32 engine stays the measure of the others.
    pins: Mapping[str, Precision] = field(default_factory=dict)
    scheme: QuantizationScheme | None = None
    calibration: Calibration | None = None
    # Whether to keep no layer in float for accuracy's sake.
    plain: bool = False
    # Whether the inputs cannot hold a NaN, as those that are made of bytes cannot.
    has_finite_inputs: bool = False

    @property
    def precisions(self) -> set[Precision]:
        return {self.precision, *(self.pins.values() if self.precision in LOWER_PRECISIONS else ())}

    @property
    def quantized(self) -> Precision:
        """An engine has one quantized format, which a pin to the other stands for too."""
        return self.precision if self.precision in QUANTIZED else next(x for x in QUANTIZED if x in self.precisions)

    def of(self, node: ir.Node) -> Precision:
        """A node that does the work of several layers takes the widest of their pins."""
        pinned = [self.pins[layer] for layer in _layers_of(node) if layer in self.pins]
        return max(
            pinned, key=lambda precision: (FORMATS[precision].bits, -FORMATS[precision].epsilon), default=self.precision
        )

    def is_pinned(self, node: ir.Node) -> bool:
        return not self.pins.keys().isdisjoint(_layers_of(node))

    def float_of(self, node: ir.Node) -> Precision:
        """What a node runs in if it is not quantized."""
        if (wanted := self.of(node)) not in QUANTIZED:
            return wanted
        return self.fallback_of(self.precision) if self.precision in QUANTIZED else self.precision

    def fallback_of(self, precision: Precision) -> Precision:
        """The next wider precision, which a layer runs in when it is taken out of this one."""
        return self.scheme.rest if self.scheme and precision in QUANTIZED else "fp32"


def _layers_of(node: ir.Node) -> list[str]:
    nodes = with_activation(node) if node.op_type in WEIGHTED else (node,)
    return [layer for each in nodes for layer in source_layers(each)]


def simplified_fp32(network: ir.Model) -> ir.Model:
    """The copy that calibration measures and that int8 is written into: simplified, and computing in fp32."""
    model = simplify(network)
    widen_halves(model)
    return model


def upgrade_for(model: ir.Model, mix: Mix) -> None:
    if opset := max(FORMATS[precision].min_opset for precision in mix.precisions):
        upgrade(model, opset)
        fold_constants(model)


def write_mix(model: ir.Model, mix: Mix) -> ConversionReport:
    """Rewrite a simplified network in place. Its inputs and outputs keep their types."""
    report = _write(model, mix)
    model.metadata_props.pop(TRAINED_RANGES, None)  # An engine has no use for them.
    return report


def _write(model: ir.Model, mix: Mix) -> ConversionReport:
    if FORMATS[mix.precision].bits > FORMATS["fp32"].bits:
        widen_halves(model)
        retype_all(model, ir.DataType.FLOAT, FLOAT_TYPES[mix.precision])
    if mix.precision not in LOWER_PRECISIONS:
        return ConversionReport()
    if mix.precisions != {"fp16"}:  # What the source already has in fp16 can then stay as it is.
        widen_halves(model)
    upgrade_for(model, mix)
    untouchable, written = _quantize(model, mix) if any_quantized(mix.precisions) else (set(), ConversionReport())
    ranges = mix.calibration.ranges if mix.calibration and not mix.plain else ()
    kept = to_half(model, ranges, lambda node: "fp32" if node in untouchable else mix.float_of(node))
    return written.changed(kept=(*written.kept, *kept))


def with_plain_convolutions(model: ir.Model, mix: Mix) -> Mix:
    """Training for int8 leaves transposed convolutions in float, and so does a network that it has trained."""
    assert mix.calibration is not None
    if TRAINED_RANGES in model.metadata_props:
        return mix
    return replace(mix, calibration=split_transposed(model, mix.calibration, lambda node: mix.of(node) in QUANTIZED))


def prepare_quantization(model: ir.Model, mix: Mix) -> QuantizationPlan:
    """The passes before anything is quantized. After each of them, the network computes what it did."""
    assert mix.calibration is not None and mix.scheme is not None
    form = FORMATS[mix.quantized]
    plan = QuantizationPlan(model, mix.scheme, lambda node: mix.of(node) in QUANTIZED, mix.is_pinned, form)
    plan.load(mix.calibration)
    # Dense layers get their one form first, since the other passes recognize no other.
    canonicalize_gemm(plan)
    fuse_dense_bias(plan.graph)
    if not form.is_integer:
        # The other passes even out ranges, which floats do not need.
        exclude_side_pooling(plan)
        exclude_slow_layers(plan)
        return plan
    # These cost nothing at run time, so they come before any layer is judged by its noise.
    narrow_residual_ranges(plan)
    equalize(plan)
    apply_trained_ranges(plan)
    # Smoothing works where floats enter and leave int8, which these three decide.
    exclude_side_pooling(plan)
    if not mix.scheme.is_integer_only:
        exclude_slow_layers(plan)
    # The noise that these passes predict is what training for int8 is for. The guard still measures the result.
    takes_noise = mix.plain or bool(plan.trained)
    float_depthwise = [] if takes_noise or mix.scheme.is_integer_only else exclude_mobile_layers(plan)
    if not mix.scheme.quantizes_ports:
        smooth(plan)
    # Only what smoothing could not mend is excluded for its noise.
    if not takes_noise:
        exclude_noisy_layers(plan, float_depthwise)
    return plan


def _quantize(model: ir.Model, mix: Mix) -> tuple[set[ir.Node], ConversionReport]:
    """Also returns the nodes that no other precision may touch."""
    plan = prepare_quantization(model, with_plain_convolutions(model, mix))
    work, placement = sum(weights.work for node in model.graph if (weights := Weights.of(node))), plan.placement()
    checks = plan_checks(model, placement, mix.has_finite_inputs)  # This follows NaN through the float graph.
    insert_qdq(plan, placement)
    plan.added += write_checks(model.graph, checks)
    reasons = plan.excluded | dict.fromkeys(placement.heads, "its rounded result would be the network's output")
    kept = (
        Kept(layer=source_layers(node)[0], precision=mix.float_of(node), reason=reasons[node])
        for node in model.graph
        if node in reasons and node.op_type in WEIGHTED and plan.is_wanted(node)
    )
    return {*placement.nodes, *plan.added}, ConversionReport(
        int8_layers=[source_layers(node)[0] for node in placement.layers],
        kept=tuple(kept),
        work=work,
        int8_work=sum(weights.work for weights in placement.layers.values()),
        rounded_values=sum(map(values_in, placement.tensors)),
    )
