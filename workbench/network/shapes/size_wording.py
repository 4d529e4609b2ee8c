"""Saying which sizes a network takes."""

import numpy as np

from workbench.network.shapes.size_space import SizeSpace

_STEPS = (2, 4, 8, 16, 32, 64, 128, 256, 512)


def allowed_sizes(space: SizeSpace) -> list[str]:
    """A phrase for each named size, such as "height is 224 to 1024 in steps of 32"."""
    phrases = [f"{each.name} is {_values_of(space, number)}" for number, each in enumerate(space.ranges)]
    for group in space.joined_groups:
        if not any({n for term in terms for n in term} == group for terms in space.derived.values()):
            names = " and ".join(space.ranges[number].name for number in sorted(group))
            phrases.append(f"the layers take only some combinations of {names}")
    return phrases


def is_narrowed(space: SizeSpace) -> bool:
    """Whether the layers refuse some size that the ranges allow."""
    counts = ((len(values), space.ranges[number]) for number, values in space.values.items())
    return any(count != each.high - each.low + 1 for count, each in counts)


def _values_of(space: SizeSpace, number: int) -> str:
    if number in space.derived:
        parts = [
            " * ".join([str(factor)] * (factor != 1 or not term) + [space.ranges[each].name for each in term])
            for term, factor in sorted(space.derived[number].items(), key=lambda each: (not each[0], each[0]))
        ]
        return " + ".join(parts).replace("+ -", "- ") + f", at most {space.ranges[number].high}" * (len(parts) > 1)
    values = space.values[number]
    span, steps = f"{values[0]} to {values[-1]}", np.unique(np.diff(values))
    if len(steps) <= 1:
        return span + (f" in steps of {steps[0]}" if len(steps) and steps[0] > 1 else "")
    for step in _STEPS:
        multiples = np.arange(-(-values[0] // step) * step, values[-1] + 1, step)
        if len(multiples) > 1 and np.isin(multiples, values).all():
            return f"{span} where the layers fit together, as they do at every multiple of {step}"
    return f"{span} where the layers fit together, as they do at {', '.join(map(str, values[:3]))}"
