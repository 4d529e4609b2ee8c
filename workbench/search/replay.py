"""Outputs of any sample, for searches that take the samples in an order of their own.

With state, a sample's outputs depend on the steps before it. So its sequence is run up to it, and the outputs on the
way are kept for when they are asked for.
"""

from workbench.data.samples import Samples
from workbench.measure.accuracy import run_in_order
from workbench.network.reference.stepping import Stepper
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner

_MOST_HELD = 2**29  # Bytes.


class Replay:
    def __init__(self, signature: Signature, runner: Runner | Stepper, batch: int) -> None:
        self._signature, self._runner, self._batch = signature, runner, batch
        self._held: dict[tuple[Samples, int], Arrays] = {}
        self._room = _MOST_HELD
        self._last: tuple[Samples, int] | None = None

    def of(self, samples: Samples, index: int) -> Arrays:
        if (samples, index) in self._held:
            return self._held[samples, index]
        first = index - samples.step_of(index)
        if self._last is not None and self._last[0] is samples and first <= self._last[1] < index:
            first = self._last[1] + 1
        self._last = None
        for step in range(first, index + 1):
            rows = samples.read(step, step + 1)
            (outputs,) = run_in_order(self._signature, self._runner, samples, step, rows, self._batch)
            self._room -= sum(array.nbytes for array in outputs.values())
            if self._room > 0:
                self._held[samples, step] = outputs
        self._last = samples, index
        return outputs
