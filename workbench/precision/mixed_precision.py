"""Writing a precision into a graph, with the layers that are pinned to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from workbench.network.graph import source_layers
from workbench.network.passes.simplify import fold_constants, simplify
from workbench.network.passes.upgrade_opset import PER_CHANNEL_OPSET, upgrade
from workbench.precision.passes.convert_float_type import retype_all, widen_halves
from workbench.precision.passes.convert_to_half import BF16_OPSET, to_half
from workbench.precision.passes.insert_qdq import to_int8
from workbench.precision.passes.placement import WEIGHTED, with_activation
from workbench.precision.passes.prepare_quantization import fit
from workbench.precision.passes.propagate_non_finite import plan_checks, write_checks
from workbench.precision.passes.quantization_plan import Int8Plan, plan_int8
from workbench.precision.settings import LOWER_PRECISIONS, Calibration, Kept, Precision, QuantizationScheme, Written
from workbench.precision.weights import Weights, values_in

_BITS = {"int8": 8, "bf16": 15, "fp16": 16}


@dataclass(frozen=True)
class Mix:
    """What each layer is to run in."""

    precision: Precision
    # By layer. They count in engines below fp32, so that an fp32 engine stays the measure of the others.
    pins: Mapping[str, Precision] = field(default_factory=dict)
    scheme: QuantizationScheme | None = None
    calibration: Calibration | None = None
    # Ranges keep no layer in float for accuracy's sake.
    plain: bool = False

    @property
    def precisions(self) -> set[Precision]:
        return {self.precision, *(self.pins.values() if self.precision in LOWER_PRECISIONS else ())}

    def of(self, node: ir.Node) -> Precision:
        """A node that does the work of several layers takes the widest of their pins."""
        pinned = [self.pins[layer] for layer in _layers_of(node) if layer in self.pins]
        return max(pinned, key=lambda precision: _BITS.get(precision, 32), default=self.precision)

    def is_pinned(self, node: ir.Node) -> bool:
        return not self.pins.keys().isdisjoint(_layers_of(node))

    def float_of(self, node: ir.Node) -> Precision:
        """What a node runs in if int8 does not take it."""
        if (wanted := self.of(node)) != "int8":
            return wanted
        return self.scheme.rest if self.scheme and self.precision == "int8" else self.precision


def _layers_of(node: ir.Node) -> list[str]:
    nodes = with_activation(node) if node.op_type in WEIGHTED else (node,)
    return [layer for each in nodes for layer in source_layers(each)]


def lowerable(network: ir.Model) -> ir.Model:
    """The copy that calibration measures and that int8 is written into: simplified, and computing in fp32."""
    model = simplify(network)
    widen_halves(model)
    return model


def upgrade_for(model: ir.Model, mix: Mix) -> None:
    if mix.precisions & {"int8", "bf16"}:
        upgrade(model, BF16_OPSET if "bf16" in mix.precisions else PER_CHANNEL_OPSET)
        fold_constants(model)


def write_mix(model: ir.Model, mix: Mix) -> Written:
    """Rewrite a simplified network in place. Its inputs and outputs keep their types."""
    if mix.precision == "fp64":
        widen_halves(model)
        retype_all(model, ir.DataType.FLOAT, ir.DataType.DOUBLE)
    if mix.precision not in LOWER_PRECISIONS:
        return Written()
    if mix.precisions != {"fp16"}:
        widen_halves(model)
    upgrade_for(model, mix)
    in_int8, written = _write_int8(model, mix) if "int8" in mix.precisions else (set(), Written())
    ranges = mix.calibration.ranges if mix.calibration and not mix.plain else ()
    kept = to_half(model, ranges, lambda node: "fp32" if node in in_int8 else mix.float_of(node))
    return written.changed(kept=(*written.kept, *kept))


def prepare_int8(model: ir.Model, mix: Mix) -> Int8Plan:
    """Rewrite the network up to its rounding, so that it still computes the same."""
    assert mix.calibration is not None and mix.scheme is not None
    fitting = fit(model.graph, mix.calibration, mix.scheme)
    return plan_int8(model.graph, fitting, lambda node: mix.of(node) == "int8", mix.is_pinned, plain=mix.plain)


def _write_int8(model: ir.Model, mix: Mix) -> tuple[set[ir.Node], Written]:
    """With the nodes that no other precision may touch."""
    plan = prepare_int8(model, mix)
    work = sum(weights.work for node in model.graph if (weights := Weights.of(node)))
    placement = plan.placement(model.graph)
    checks = plan_checks(model, placement)
    to_int8(model, plan.fitting, placement)
    checking = write_checks(model.graph, checks)
    reasons = plan.spared | dict.fromkeys(placement.heads, "its rounded result would be the network's output")
    kept = (
        Kept(layer=source_layers(node)[0], precision=mix.float_of(node), reason=reasons[node])
        for node in model.graph
        if node in reasons and mix.of(node) == "int8"
    )
    return {*placement.nodes, *plan.added, *checking}, Written(
        int8_layers=[source_layers(node)[0] for node in placement.layers],
        kept=tuple(kept),
        work=work,
        int8_work=sum(weights.work for weights in placement.layers.values()),
        rounded_values=sum(map(values_in, placement.tensors)),
    )
