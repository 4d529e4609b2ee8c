"""The steps that come before any rounding, in their order: fitting, choosing the layers, and smoothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

import onnx_ir as ir

from workbench.network.graph import GraphEditor
from workbench.precision.passes import exclusions
from workbench.precision.passes.placement import WEIGHTED, Placement, place_pairs, result_of
from workbench.precision.passes.prepare_quantization import Fitting
from workbench.precision.passes.smooth import smooth_input, smooth_result
from workbench.precision.weights import Weights

NodeTest = Callable[[ir.Node], bool]


@dataclass
class Int8Plan:
    fitting: Fitting
    wants_int8: NodeTest
    is_pinned: NodeTest
    # The layers that stay in float although the mix wants int8, each with the reason.
    spared: dict[ir.Node, str] = field(default_factory=dict)
    # The nodes that smoothing has added. They compute in fp32.
    added: list[ir.Node] = field(default_factory=list)

    def allows(self, node: ir.Node) -> bool:
        """What has no weights follows the layers around it, unless it is pinned itself."""
        follows = node.op_type not in WEIGHTED and not self.is_pinned(node)
        return follows or (self.wants_int8(node) and node not in self.spared)

    def placement(self, graph: ir.Graph) -> Placement:
        return place_pairs(graph, self.fitting.grids, self.fitting.scheme, self.allows)

    def spare(self, reasons: dict[ir.Node, str]) -> None:
        self.spared = {node: why for node, why in reasons.items() if not self.is_pinned(node)} | self.spared


def plan_int8(graph: ir.Graph, fitting: Fitting, wants_int8: NodeTest, is_pinned: NodeTest, *, plain: bool) -> Int8Plan:
    """Rewrites the graph, which still computes the same. With `plain`, no layer is spared for accuracy's sake."""
    plan = Int8Plan(fitting, wants_int8, is_pinned)
    plan.spare(exclusions.slow_layers(graph, fitting))
    if plain:
        _smooth(graph, plan)
        return plan
    plan.spare(exclusions.gate_layers(graph))
    plan.spare(noisy := exclusions.noisy_depthwise_layers(graph, fitting))
    in_float = [node for node in noisy if node in plan.spared]
    plan.spare(exclusions.narrow_layers(graph, in_float))
    _smooth(graph, plan)
    plan.spare(exclusions.noisy_projections(fitting, in_float))
    plan.spare(exclusions.ruined_layers(graph, fitting))
    return plan


def _smooth(graph: ir.Graph, plan: Int8Plan) -> None:
    """Wherever floats enter int8 or leave it. Inside a run of int8 layers, a Mul would cost two conversions."""
    editor, tried = GraphEditor(graph), set[ir.Node]()
    # A residual Add whose operand is no longer rounded leaves int8, which makes a new entry of its result.
    while True:
        placement, entries = plan.placement(graph), dict[ir.Value, list[Weights]]()
        for node, weights in placement.layers.items():
            if node not in tried and weights.source.producer() not in placement.nodes:
                entries.setdefault(weights.source, []).append(weights)
        if not entries:
            break
        for source, readers in entries.items():
            tried.update(reader.node for reader in readers)
            is_shortcut = any(node in placement.nodes and node not in placement.layers for node in source.consumers())
            plan.added += smooth_input(editor, readers, plan.fitting, is_shortcut=is_shortcut)
    for node, weights in placement.layers.items():
        result = result_of(node)
        if result in placement.tensors and placement.nodes.isdisjoint(result.consumers()):
            plan.added += smooth_result(editor, weights, plan.fitting)
