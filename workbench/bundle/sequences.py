"""The self-test of an engine with state, whose cases are the steps of sequences.

The first sequence starts with no reset, as a new engine does. A reset then starts a shorter one. Where there are
several streams, each has inputs of its own, and the last is reset alone in the middle of the first sequence.
"""

from collections.abc import Callable, Iterator, Sequence

from workbench.network.reference.stepping import Stepper
from workbench.network.state import State
from workbench.network.tensors import Arrays
from workbench_resources.bundle.checking import GOES_ON, RESETS_ALL

FEWEST_STEPS = 9


def resets_for(state: State, steps: Sequence[Arrays]) -> list[int]:
    """What comes before each step. A cache that is full is reset too."""
    resets, length = [GOES_ON] * len(steps), 0
    resets[2 * len(steps) // 3] = RESETS_ALL
    if state.streams > 1 and not state.cache:
        resets[len(steps) // 3] = state.streams - 1
    for number, inputs in enumerate(steps if state.cache else ()):
        assert state.cache is not None
        growth = state.cache.growth_for(inputs)
        if resets[number] == RESETS_ALL or length + growth > state.cache.limit:
            resets[number], length = RESETS_ALL, 0
        length += growth
    return resets


def stepped(stepper: Stepper, steps: Sequence[Arrays], resets: Sequence[int]) -> Iterator[Arrays]:
    for inputs, reset in zip(steps, resets, strict=True):
        yield runner_after(stepper, reset)(inputs)


def runner_after(stepper: Stepper, reset: int) -> Callable[[Arrays], Arrays]:
    if reset != GOES_ON:
        stepper.reset(None if reset == RESETS_ALL else reset)
    return stepper.run
