"""Running a network with state a step at a time, as its engines do."""

from collections.abc import Callable

from workbench.base.errors import InputError
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays, shape_text


class Stepper:
    """Keeps the state around a `run` that takes and gives it. Without state it is just `run`."""

    def __init__(self, signature: Signature, run: Callable[[Arrays], Arrays]) -> None:
        self._signature, self._run = signature, run
        # The state inputs of the next step. Empty at the start of a sequence.
        self.held: Arrays = {}

    def run(self, inputs: Arrays) -> Arrays:
        if (state := self._signature.state) is None:
            return self._run(inputs)
        if state.cache and not state.has_room(self.held, inputs):
            raise InputError(f"The cache is full: it holds at most {state.cache.limit:,} positions.", "Reset it.")
        given = self._signature.with_first_state(self.held | inputs)
        outputs = self._run(given)
        for tensor in state.tensors:
            wanted, found = list(given[tensor.input].shape), outputs[tensor.output].shape
            if state.cache and tensor.growing_axis is not None:
                wanted[tensor.growing_axis] += state.cache.growth_for(inputs)
            if tuple(wanted) != found:
                raise StateMisfit(
                    f"'{tensor.output}' cannot feed '{tensor.input}': a step gives it as {shape_text(found)}, and the "
                    f"next needs {shape_text(wanted)}.",
                    "Tie another output, or give the input its shape with `workbench shape`.",
                )
        self.held = state.after(outputs)
        return {name: array for name, array in outputs.items() if name not in state.names}

    def reset(self, stream: int | None = None) -> None:
        self.held = {} if stream is None else {name: array.copy() for name, array in self.held.items()}
        for array in self.held.values():
            array[stream] = 0


class StateMisfit(InputError):
    """A tied output comes in another shape than its input takes."""
