"""Attributing each node of a network to the step of its engine that does its work.

A runtime names only some of the layers that it has fused. If it reports one step for the Conv of Conv, Add, Relu, then
the Add and the Relu go to that step too, since their operands come from it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from workbench.explain.workload import Work, Workload
from workbench.targets.spec import EngineLayer

# What the runtimes, and the writers of a precision, call a step that only converts.
_CONVERSION = re.compile(r"Reformat|Reorder|Rearrangement|Memcpy|^Transpose|uantizeLinear|\.d?q\b|(?<![a-z])[Cc]ast")


def seems_to_convert(step: EngineLayer) -> bool:
    return bool(_CONVERSION.search(step.name)) or " to " in step.precision


def group_leaders(steps: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each layer of these steps, the one that stands for all that share a step with it, directly or not."""
    leaders: dict[str, str] = {}

    def leader(layer: str) -> str:
        while (above := leaders.setdefault(layer, layer)) != layer:
            leaders[layer], layer = leaders[above], above
        return layer

    for layers in steps:
        for layer in layers:
            leaders[leader(layer)] = leader(layers[0])
    return {layer: leader(layer) for layer in leaders}


def seems_added_view(step: EngineLayer) -> bool:
    """ONNX Runtime puts a Reshape on each side of a product that it time_steps into a Gemm. They move nothing."""
    return not step.layers and "_reshape" in step.name


def owners_of(workload: Workload, steps: Sequence[EngineLayer]) -> dict[int, int]:
    """From a node's position to its step's. Several steps may name one layer, and none one that was fused away."""
    naming = defaultdict(list)
    for index, step in enumerate(steps):
        for layer in step.layers:
            naming[layer].append(index)

    def claim(node: Work, index: int) -> tuple[float, ...]:
        step = steps[index]
        has_room = step.operations is None or step.operations >= node.operations
        leads = node.kind == "product" and step.layers[0] in node.layers
        return has_room, not seems_to_convert(step), leads, step.operations or 0, step.ms or 0

    owners: dict[int, int] = {}
    for number, node in enumerate(workload.nodes):
        producers = [workload.producers[tensor] for tensor in node.reads if tensor in workload.producers]
        if claimants := [index for layer in node.layers for index in naming.get(layer, ())]:
            owners[number] = max(claimants, key=partial(claim, node))
        elif (
            producers
            and node.kind in ("elementwise", "move", "view")
            and all(producer in owners for producer in producers)
        ):
            owners[number] = max(owners[producer] for producer in producers)
    # A step that is named after the last of its nodes has taken in those before, but not a second product.
    multiplying = {owner for number, owner in owners.items() if workload.nodes[number].kind == "product"}
    for number, node in reversed(list(enumerate(workload.nodes))):
        readers = (reader for tensor in node.writes for reader in workload.readers.get(tensor, ()))
        after = min((owners[reader] for reader in readers if reader in owners), default=None)
        if number not in owners and after is not None and not (node.kind == "product" and after in multiplying):
            owners[number] = after
            multiplying |= {after} if node.kind == "product" else set()
    return owners
