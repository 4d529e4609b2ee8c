"""What the quantization passes work on: a float model, the ranges of its tensors, and the choices made so far."""

from collections.abc import Callable
from dataclasses import dataclass, field

import onnx_ir as ir

from workbench.network.graph import name_of, state_of
from workbench.network.tensors import Array
from workbench.precision.analysis.integer_placement import place_integer_qdq, widths_of_ends
from workbench.precision.analysis.placement import Placement, place_qdq
from workbench.precision.formats import FORMATS, NumberFormat
from workbench.precision.patterns import WEIGHTED, Axis
from workbench.precision.quantization_parameters import QuantizationParameters
from workbench.precision.settings import Calibration, ChannelRanges, QuantizationScheme
from workbench.precision.trained_ranges import Site, Steps, trained_steps


@dataclass(frozen=True)
class Rescaling:
    """A tensor holds `(original - offsets) * gains`, with a number for each channel of the network's own tensor."""

    original: str
    gains: Array | float = 1.0
    offsets: Array | float = 0.0
    axis: Axis | None = None  # Of the channels, if they differ in their gains.

    def then(self, axis: Axis, gains: Array, offsets: Array | float = 0.0) -> "Rescaling":
        return Rescaling(self.original, self.gains * gains, self.offsets + offsets / self.gains, axis)


@dataclass
class QuantizationPlan:
    model: ir.Model
    scheme: QuantizationScheme
    # Whether the mix wants a node quantized, and whether a pin of the user's or of a search decides that.
    is_wanted: Callable[[ir.Node], bool] = lambda _: True
    is_pinned: Callable[[ir.Node], bool] = lambda _: False
    form: NumberFormat = FORMATS["int8"]
    # These three go by tensor. A pass that adds or rescales a tensor keeps its parameters and channels up to date.
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    parameters: dict[str, QuantizationParameters] = field(default_factory=dict)
    channels: dict[str, ChannelRanges] = field(default_factory=dict)
    # What training for int8 has learned, which the passes follow in place of their own choices.
    trained: dict[tuple[str, Site], Steps] = field(default_factory=dict)
    # How the tensors that passes have added or rescaled stand to the network's.
    rescalings: dict[str, Rescaling] = field(default_factory=dict)
    # The layers that are excluded from quantization although the mix wants it, each with the reason.
    excluded: dict[ir.Node, str] = field(default_factory=dict)
    # The nodes that passes have added, and that have to compute in fp32.
    added: list[ir.Node] = field(default_factory=list)

    @property
    def graph(self) -> ir.Graph:
        return self.model.graph

    def load(self, calibration: Calibration) -> None:
        whole = widths_of_ends(self.graph) if self.scheme.quantizes_ports else {}
        for found in calibration.ranges:
            # Cutting a range short makes only integers finer.
            is_cut = self.form.is_integer and found.tensor not in whole
            limits = found.limits[calibration.method if is_cut else "minmax"]
            self.set_limits(found.tensor, *(limit * whole.get(found.tensor, 1.0) for limit in limits))
        self.channels = {found.tensor: found.channels for found in calibration.ranges if found.channels}
        is_as_trained = self.form.is_integer and self.scheme.activations == "uint8"
        self.trained = trained_steps(self.model, calibration) if is_as_trained else {}

    def set_limits(self, tensor: str, low: float, high: float) -> None:
        self.limits[tensor] = low, high
        self.parameters[tensor] = (
            QuantizationParameters.for_range(low, high, self.scheme)
            if self.form.is_integer
            else QuantizationParameters.for_fp8(low, high)
        )

    def scale_of(self, value: ir.Value) -> float:
        return float(self.parameters[name_of(value)].scale)

    def rescaling_of(self, tensor: str) -> Rescaling:
        return self.rescalings.get(tensor) or Rescaling(tensor)

    def exclude(self, node: ir.Node, reason: str) -> None:
        """A pin overrules this, and the first reason given stands."""
        if not self.is_pinned(node):
            self.excluded.setdefault(node, reason)

    def placement(self) -> Placement:
        if self.scheme.is_integer_only:
            ports = (*self.graph.inputs, *self.graph.outputs) if self.scheme.quantizes_ports else ()
            tied = state.names if (state := state_of(self.model)) else set()
            chosen = [x for x in ports if x.name in self.parameters and x.name not in tied]
            return place_integer_qdq(self.graph, self.parameters, chosen, self._allows)
        return place_qdq(self.graph, self.parameters, self.scheme, self._allows)

    def _allows(self, node: ir.Node) -> bool:
        """What has no weights follows the layers around it, unless it is pinned itself."""
        follows = node.op_type not in WEIGHTED and not self.is_pinned(node)
        return node not in self.excluded and (follows or self.is_wanted(node))
