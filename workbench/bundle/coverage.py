"""Telling whether a self-test could fail. One that wrong weights would pass has the outcome "not checked".

That happens where the test's inputs leave an output constant, as they do a saturated Tanh, where rounding alone moves
it as far as a fault would, or where it follows a random operator.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx_ir as ir

from workbench.bundle.tolerances import TOLERANCE, Tolerances
from workbench.network.graph import is_random, name_of, outer_operands, state_of, subgraphs_of
from workbench.network.tensors import Array
from workbench.network.traversal import reachable

# An engine is poor from errors of 5% of a channel's range at the worst, which are about this share of it on average.
_MOST_MEAN_ERROR = 0.02
# Among many channels, a few are all but dead.
_MOST_BLIND_CHANNELS = 0.1
# An engine that gets 1 choice in 20 wrong passes this many with a chance of under 1%.
_FEWEST_CHOICES = 100


def random_outputs(model: ir.Model) -> set[str]:
    """Those that follow a random operator. No two runtimes draw the same numbers."""
    drawing = {node for node in model.graph if is_random(node)}
    found = {name_of(value) for value in model.graph.outputs if drawing & _layers_before([value])}
    if (state := state_of(model)) and found & state.names:  # From there it can reach any output.
        return set(map(name_of, model.graph.outputs)) - state.names
    return found


def why_not_checked(model: ir.Model, expected: Mapping[str, Array], limits: Mapping[str, Tolerances]) -> str:
    """Empty if each layer with weights leads to an output in which the test would see an engine turn poor."""
    if drawn := sorted(random_outputs(model)):
        return f"The network draws random numbers for '{drawn[0]}', so no test can compare that output."
    inputs, reasons = set(model.graph.inputs), {}
    shown = [value for value in model.graph.outputs if value.name in expected]
    for value in shown:
        reads = (operand for node in _layers_before([value]) for operand in outer_operands(node))
        if not inputs.isdisjoint(reads):
            reasons[value] = _why_blind(name_of(value), expected[name_of(value)], limits[name_of(value)])
    covered = _layers_before(value for value in shown if not reasons.get(value))
    for value, reason in reasons.items():
        if reason and any(map(_has_weights, _layers_before([value]) - covered)):
            return reason
    return ""


def _why_blind(name: str, expected: Array, limits: Tolerances) -> str:
    is_compared = np.isfinite(limits.allowed) & np.isfinite(expected)
    values, axes = expected.astype(float), limits.averaged_axes
    highest = values.max(axes, where=is_compared, initial=-np.inf, keepdims=True)
    spans = highest - values.min(axes, where=is_compared, initial=np.inf, keepdims=True)
    if not (spans > 0).any():
        if expected.size == 1 and expected.dtype.kind == "f" and is_compared.all():  # The input is too large for more.
            spans = np.abs(values)
        else:
            return f"The test's inputs do not make '{name}' vary, so wrong weights might give the same."
    if expected.dtype.kind != "f" and is_compared.sum() < _FEWEST_CHOICES:
        return f"'{name}' holds too few choices to show weights that change only some answers."
    allowed = np.where(is_compared, limits.allowed, 0).mean(axes, keepdims=True)
    tolerated = np.minimum(TOLERANCE * limits.typical, 1) * allowed
    is_blind = (tolerated > _MOST_MEAN_ERROR * spans)[spans > 0]
    if is_blind.mean() > _MOST_BLIND_CHANNELS or is_compared.mean() < 0.5:
        return f"Rounding alone moves '{name}' so far that weights which make the engine poor might pass."
    return ""


def _with_inner(node: ir.Node) -> list[ir.Node]:
    return [node, *(inner for graph in subgraphs_of(node) for inner in graph.all_nodes())]


def _has_weights(node: ir.Node) -> bool:
    """Axes, sizes and limits are single numbers or of the type int64."""
    constants = (value.const_value for each in _with_inner(node) for value in each.inputs if value is not None)
    return any(each is not None and each.size > 1 and each.dtype != ir.DataType.INT64 for each in constants)


def _layers_before(values: Iterable[ir.Value]) -> set[ir.Node]:
    """Those that the values depend on. A size does not depend on the values of its tensor."""

    def producers(node: ir.Node) -> Iterable[ir.Node | None]:
        return () if node.op_type in ("Shape", "Size") else map(ir.Value.producer, outer_operands(node))

    return set(reachable((node for value in values if (node := value.producer()) is not None), producers))
