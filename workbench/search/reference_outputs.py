"""The fp32 network's outputs on a dataset, computed once for all the candidates that are compared with them."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx_ir as ir

from workbench.data.samples import Samples
from workbench.measure.accuracy import run_each
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.stepping import Stepper
from workbench.network.tensors import Array, Arrays
from workbench.search.replay import Replay

# Inputs and outputs are held up to this many bytes. The others are read and computed again when needed.
_MOST_HELD = 2**29
_SAME = 1e-4  # Of the range of an output.


class ReferenceOutputs:
    def __init__(self, network: ir.Model) -> None:
        self._network = network
        self.signature, self._reference = signature_of(network), Reference(network)
        self._held: dict[tuple[Samples, int], tuple[Arrays, Arrays]] = {}
        self._room = _MOST_HELD
        self._replay = self.replay_of(self._reference.run)

    def replay_of(self, run: Callable[[Arrays], Arrays]) -> Replay | None:
        """For anything that runs this network with its state as inputs and outputs. None if it has no state."""
        signature = self.signature
        return Replay(signature, Stepper(signature, run), signature.fixed_batch or 1) if signature.state else None

    def speed_up(self, samples: Samples) -> None:
        """Let the runtime optimize the network, if that gives the same outputs for the first sample."""
        inputs, expected = self.of(samples, 0)
        with suppress(CannotEvaluate):
            optimized = Reference(self._network, optimized=True)
            (found,) = run_each(self.signature, optimized.run, inputs, self.signature.fixed_batch or 1)
            if all(_is_same(array, found[name]) for name, array in expected.items()):
                self._reference = optimized

    def of(self, samples: Samples, index: int) -> tuple[Arrays, Arrays]:
        """A sample's inputs, and the network's outputs."""
        if (samples, index) in self._held:
            return self._held[samples, index]
        inputs = samples.read(index, index + 1)
        if self._replay is not None:
            return inputs, self._replay.of(samples, index)
        (expected,) = run_each(self.signature, self._reference.run, inputs, self.signature.fixed_batch or 1)
        self._room -= sum(array.nbytes for array in (*inputs.values(), *expected.values()))
        if self._room > 0:
            self._held[samples, index] = inputs, expected
        return inputs, expected


def _is_same(expected: Array, found: Array) -> bool:
    if expected.dtype.kind != "f" or expected.shape != found.shape or not np.isfinite(expected).all():
        return False
    return bool(expected.size > 1 and np.abs(found - expected).max() < _SAME * np.ptp(expected))
