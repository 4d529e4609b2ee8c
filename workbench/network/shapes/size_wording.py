"""Saying which sizes a network takes."""

import numpy as np

from workbench.network.shapes.extents import largest, lowest
from workbench.network.shapes.size_space import SizeSpace
from workbench.network.tensors import AxisLimits

_STEPS = (2, 4, 8, 16, 32, 64, 128, 256, 512)


def allowed_sizes(space: SizeSpace) -> list[str]:
    """A phrase for each named size, such as "height is 224 to 1024 in steps of 32"."""
    phrases = [f"{each.name} is {_values_of(space, number)}" for number, each in enumerate(space.ranges)]
    for group in space.joined_groups:
        if not any({n for term in terms for n in term} == group for terms in space.derived.values()):
            names = " and ".join(space.ranges[number].name for number in sorted(group))
            phrases.append(f"the layers take only some combinations of {names}")
    return phrases


def _values_of(space: SizeSpace, number: int) -> str:
    if number in space.derived:
        parts = [
            " * ".join([str(factor)] * (factor != 1 or not term) + [space.ranges[each].name for each in term])
            for term, factor in sorted(space.derived[number].items(), key=lambda each: (not each[0], each[0]))
        ]
        return " + ".join(parts).replace("+ -", "- ") + f", at most {space.ranges[number].high}" * (len(parts) > 1)
    values, limits = space.values[number], limits_of(space, number)
    if len(np.unique(np.diff(values))) <= 1:
        return str(limits) + f" in steps of {limits.step}" * (limits.step > 1)
    if limits.step in _STEPS:
        return f"{limits} where the layers fit together, as they do at every multiple of {limits.step}"
    return f"{limits} where the layers fit together, as they do at {', '.join(map(str, values[:3]))}"


def limits_of(space: SizeSpace, number: int) -> AxisLimits:
    if number in space.derived:
        low, high = lowest(space.sizes[number]), largest(space.sizes[number])
        return AxisLimits(low, high, low, 1)
    values = space.values[number]
    low, high, steps = int(values[0]), int(values[-1]), np.unique(np.diff(values))
    if len(steps) <= 1:
        return AxisLimits(low, high, low, int(steps.max(initial=1)))
    for step in _STEPS:
        multiples = np.arange(-(-low // step) * step, high + 1, step)
        if len(multiples) > 1 and np.isin(multiples, values).all():
            return AxisLimits(low, high, int(multiples[0]), step)
    return AxisLimits(low, high, low, high - low)
