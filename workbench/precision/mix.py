"""Writing a precision into a graph, with the layers that are pinned to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from workbench.network.graph import source_layers
from workbench.network.simplify import fold_constants, simplify
from workbench.network.upgrade import PER_CHANNEL_OPSET, upgrade
from workbench.precision.half import BF16_OPSET, to_half
from workbench.precision.quantize import to_int8
from workbench.precision.retype import retype_all, widen_halves
from workbench.precision.settings import LOWER_PRECISIONS, Calibration, Dialect, Kept, Precision

_BITS = {"int8": 8, "bf16": 15, "fp16": 16}


@dataclass(frozen=True)
class Mix:
    """What each layer is to run in."""

    precision: Precision
    # By layer. They count in engines below fp32, so that an fp32 engine stays the measure of the others.
    pins: Mapping[str, Precision] = field(default_factory=dict)
    dialect: Dialect | None = None
    calibration: Calibration | None = None

    @property
    def precisions(self) -> set[Precision]:
        return {self.precision, *(self.pins.values() if self.precision in LOWER_PRECISIONS else ())}

    def of(self, node: ir.Node) -> Precision:
        """A node that does the work of several layers takes the widest of their pins."""
        pinned = [self.pins[layer] for layer in source_layers(node) if layer in self.pins]
        return max(pinned, key=lambda precision: _BITS.get(precision, 32), default=self.precision)

    def float_of(self, node: ir.Node) -> Precision:
        """What a node runs in if int8 does not take it."""
        if (wanted := self.of(node)) != "int8":
            return wanted
        return self.dialect.rest if self.dialect and self.precision == "int8" else self.precision


@dataclass(frozen=True)
class Written:
    int8_layers: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()


def lowerable(network: ir.Model) -> ir.Model:
    """The copy that calibration measures and that int8 is written into: simplified, and computing in fp32."""
    model = simplify(network)
    widen_halves(model)
    return model


def write_mix(model: ir.Model, mix: Mix) -> Written:
    """Rewrite a simplified network in place. Its inputs and outputs keep their types."""
    if mix.precision == "fp64":
        widen_halves(model)
        retype_all(model, ir.DataType.FLOAT, ir.DataType.DOUBLE)
    if mix.precision not in LOWER_PRECISIONS:
        return Written()
    if mix.precisions != {"fp16"}:
        widen_halves(model)
    if mix.precisions & {"int8", "bf16"}:
        upgrade(model, BF16_OPSET if "bf16" in mix.precisions else PER_CHANNEL_OPSET)
        fold_constants(model)
    in_int8: set[ir.Node] = set()
    layers: list[str] = []
    kept: list[Kept] = []
    if "int8" in mix.precisions:
        assert mix.calibration is not None and mix.dialect is not None
        placement = to_int8(model, mix.calibration, mix.dialect, lambda node: _may_be_int8(node, mix))
        in_int8, layers = placement.nodes, [source_layers(node)[0] for node in placement.layers]
        reason = "rounding its result would round the network's output"
        kept = [
            Kept(layer=source_layers(node)[0], precision=mix.float_of(node), reason=reason) for node in placement.heads
        ]
    ranges = mix.calibration.ranges if mix.calibration else ()
    kept += to_half(model, ranges, lambda node: "fp32" if node in in_int8 else mix.float_of(node))
    return Written(tuple(layers), tuple(kept))


def _may_be_int8(node: ir.Node, mix: Mix) -> bool:
    """What has no weights follows the layers around it, unless it is pinned itself."""
    is_free = node.op_type not in ("Conv", "Gemm", "MatMul") and mix.pins.keys().isdisjoint(source_layers(node))
    return is_free or mix.of(node) == "int8"
