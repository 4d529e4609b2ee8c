"""What cutting, pinning and freezing mean for one layer, or for the layers of some folded blocks."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.network.summary import GraphSummary, LayerInfo
from workbench.network.traversal import reachable

_IS_INNER = "It lies inside another layer. Choose that one."


class CutChoice(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]
    why_not: str | None


def cuts_at(network: GraphSummary, layers: Sequence[LayerInfo]) -> dict[str, CutChoice]:
    """By what a front end calls each. Only a layer of the outermost graph can become an end of the network."""
    made = {tensor.name for layer in layers for tensor in layer.outputs}
    before = list(dict.fromkeys(x.name for layer in layers for x in layer.inputs if x.name not in made))
    after = [tensor.name for tensor in layers[-1].outputs[:1]]
    inputs, outputs = ({tensor.name for tensor in side} for side in (network.inputs, network.outputs))
    inner = why_not_pinned(network, layers)
    at_start = inner or ("The network starts here." if inputs.issuperset(before) else None)
    at_end = inner or ("The network ends here." if outputs.issubset(after) else None)
    return {
        "End before it": CutChoice((), before, at_start),
        "End after it": CutChoice((), after, at_end),
        "Start before it": CutChoice(before, (), at_start),
        "Start after it": CutChoice(after, (), at_end),
    }


def why_not_pinned(network: GraphSummary, layers: Sequence[LayerInfo]) -> str | None:
    return None if any(layer is layers[0] for layer in network.layers) else _IS_INNER


def trained_within(layers: Sequence[LayerInfo]) -> list[str]:
    """The names of those whose weights a training could change."""
    return [layer.name for layer in layers if any("float" in weight.tensor.dtype for weight in layer.weights)]


def trained_up_to(network: GraphSummary, last: LayerInfo) -> list[str]:
    """The same of a layer and of all that its inputs are computed from."""
    makers = {tensor.name: layer for layer in network.layers for tensor in layer.outputs}
    tensors = reachable(
        [tensor.name for tensor in last.outputs],
        lambda name: [tensor.name for tensor in makers[name].inputs] if name in makers else (),
    )
    names = {makers[name].name for name in tensors if name in makers}
    return trained_within([layer for layer in network.layers if layer.name in names])


def may_take_suppression(network: GraphSummary) -> bool:
    """Whether its shapes are those of a detector that does not yet suppress: a picture in, and a table of boxes out."""
    shapes = [x.shape[1:] for x in network.outputs if x.shape and len(x.shape) == 3]
    tables = [sorted(size for size in shape if isinstance(size, int)) for shape in shapes]
    has_boxes = any(len(sizes) == 2 and 4 <= sizes[0] < sizes[1] for sizes in tables)
    takes_picture = any(len(tensor.shape or ()) == 4 for tensor in network.inputs)
    return has_boxes and takes_picture and {"Suppress", "NonMaxSuppression"}.isdisjoint(x.op for x in network.layers)
