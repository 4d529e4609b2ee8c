"""Steps together with the state that the fp32 network has before each, for whatever looks at one step alone.

Calibration then sees the values that state really takes late in a sequence, and not only its zeros at the start.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from workbench.data.samples import Samples
from workbench.network.graph import signature_of, state_of
from workbench.network.reference.evaluator import Reference
from workbench.network.reference.stepping import Stepper
from workbench.network.tensors import Arrays

# States are remembered up to this many bytes. Any other is reached again from the last one before it.
_MOST_HELD = 2**28


def fed_with_state(samples: Samples, network: ir.Model) -> Samples:
    return _FedSamples(samples, network) if state_of(network) and not samples.has_state else samples


class _FedSamples(Samples):
    has_state = True

    def __init__(self, steps: Samples, network: ir.Model) -> None:
        self._steps, self._signature = steps, signature_of(network)
        self.count, self.starts, self.labels = steps.count, steps.starts, steps.labels
        self._stepper, self._next = Stepper(self._signature, Reference(network).run), 0
        self._before: dict[int, Arrays] = {}
        self._room = _MOST_HELD

    def name_of(self, index: int) -> str:
        return self._steps.name_of(index)

    def chunks(self, size: int) -> Iterator[tuple[int, Arrays]]:
        return super().chunks(1)

    def read(self, start: int, stop: int) -> Arrays:
        """Only the first, since the caches of two steps differ in length. A batch is filled with copies of it."""
        first = start - self.step_of(start)
        known = next((index for index in range(start, first, -1) if index in self._before), first)
        if not known <= self._next <= start or self._next == first:
            self._stepper.held, self._next = self._before.get(known, {}), known
        while self._next < start:
            self._stepper.run(self._batch(self._next))
            self._next += 1
            self._room -= sum(array.nbytes for array in self._stepper.held.values())
            if self._room > 0:
                self._before[self._next] = self._stepper.held
        inputs = self._signature.with_first_state(self._stepper.held | self._batch(start))
        return {name: array[:1] if self._signature.is_batched else array[np.newaxis] for name, array in inputs.items()}

    def _batch(self, index: int) -> Arrays:
        return self._signature.one_batch(self._steps.read(index, index + 1), self._signature.fixed_batch or 1)
