"""Grouping a network's layers so that the profiles of several engines can be compared row by row.

An engine times its steps, and one step may compute several fused layers. If one engine fuses conv and bn, and another
fuses bn and relu, the three can only be compared as a whole, so they make one group.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from workbench.explain.matching import group_leaders
from workbench.explain.results import StepCost
from workbench.targets.spec import EngineLayer
from workbench.workspace.status import Engine

Step = TypeVar("Step", EngineLayer, StepCost)
_BETWEEN_LAYERS = "Between layers"


@dataclass(frozen=True)
class Group:
    """Layers that cannot be timed apart, because some engine fuses them. Steps of no layer make a group of none."""

    layers: tuple[str, ...]
    steps: tuple[tuple[EngineLayer, ...], ...]  # For each engine.

    @property
    def title(self) -> str:
        first, *others = self.layers or [_BETWEEN_LAYERS]
        return f"{first} +{len(others)}" if others else first

    def ms(self, engine: int) -> float:
        return sum(step.ms or 0 for step in self.steps[engine])


def with_own_layers(steps: Sequence[Step]) -> list[Step]:
    """A layer that several steps name stays with the slowest. A step that is left with none keeps its first."""
    by_time = sorted(enumerate(steps), key=lambda each: each[1].ms or 0)
    owners = {layer: index for index, step in by_time for layer in step.layers}
    return [
        step.changed(layers=tuple(layer for layer in step.layers if owners[layer] == index) or step.layers[:1])
        for index, step in enumerate(steps)
    ]


def groups_of(engines: Sequence[Engine]) -> list[Group]:
    """In the order that the first engine runs them."""
    steps = [
        (index, step)
        for index, engine in enumerate(engines)
        for step in with_own_layers(engine.profile.layers if engine.profile else ())
        if step.ms is not None
    ]
    leaders = group_leaders(step.layers for _, step in steps)
    members: dict[str | None, list[tuple[int, EngineLayer]]] = defaultdict(list)
    for index, step in steps:
        members[leaders[step.layers[0]] if step.layers else None].append((index, step))
    return [
        Group(
            tuple(dict.fromkeys(layer for _, step in found for layer in step.layers)),
            tuple(tuple(step for index, step in found if index == each) for each in range(len(engines))),
        )
        for found in members.values()
    ]
