"""Joining this program's changes to a project with those that another has saved meanwhile.

It is a three-way merge. Each part of the recipe, and each engine by its name, is taken from the side that changed it.
A part that both changed in different ways is a conflict. Results never conflict, since each has its key.
"""

import heapq
from collections import defaultdict
from typing import TypeVar

from workbench.base.errors import WorkbenchError
from workbench.project.file import Project
from workbench.project.recipe import Recipe
from workbench.project.results import Result, Results

Part = TypeVar("Part")


class Conflict(WorkbenchError):
    """Both sides have changed one part of the recipe, each in its own way."""


def merged(base: Recipe, ours: Project, theirs: Project, *, force: bool = False) -> Project:
    """`base` is what both started from. Results add up. With `force`, a part that both have changed becomes theirs."""
    disputed = []

    def pick(what: str, *sides: Part) -> Part:
        before, our, their = sides
        if before not in (our, their) and our != their:
            disputed.append(what)
        return our if their == before else their

    sides = base, ours.recipe, theirs.recipe
    engines = [{spec.name: spec for spec in recipe.engines} for recipe in sides]
    chosen = (pick(f"the engine '{name}'", *(side.get(name) for side in engines)) for name in engines[2] | engines[1])
    recipe = Recipe(
        network=pick("the network", *(recipe.network for recipe in sides)),
        data=pick("the data", *(recipe.data for recipe in sides)),
        calibration_method=pick("the calibration method", *(recipe.calibration_method for recipe in sides)),
        pins=pick("the pins", *(recipe.pins for recipe in sides)),
        frozen=pick("the frozen layers", *(recipe.frozen for recipe in sides)),
        limits=pick("the limits", *(recipe.limits for recipe in sides)),
        engines=tuple(spec for spec in chosen if spec is not None),
        # Two exports at once are no conflict: the later one is the last.
        export=(theirs if ours.recipe.export == base.export else ours).recipe.export,
    )
    if disputed and not force:
        raise Conflict(
            f"Another program has saved this project with its own change to {' and '.join(disputed)}.",
            "The file has its changes, and yours are not lost. To keep both, save under another name.",
        )
    results = {kind: _joined(saved, getattr(ours.results, kind)) for kind, saved in theirs.results}
    return Project(recipe=recipe, results=Results(**results))


def _joined(saved: tuple[Result, ...], ours: tuple[Result, ...]) -> tuple[Result, ...]:
    by_key = defaultdict(list)
    for result in saved:
        by_key[result.key, result.time].append(result)
    added = [result for result in ours if result not in by_key[result.key, result.time]]
    # In order of time, since of two builds of one engine the cache holds the later.
    return tuple(heapq.merge(saved, added, key=lambda result: result.time))
