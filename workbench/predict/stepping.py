"""Stepping a network with state through the samples that a user tries."""

from collections.abc import Sequence

import numpy as np

from workbench.measure.accuracy import run_each
from workbench.network.reference.stepping import Stepper
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner


class Steps:
    """It remembers the steps that have run, so that going on by one step runs only that one."""

    def __init__(self, signature: Signature, runner: Runner | Stepper, batch: int) -> None:
        self._signature, self.runner, self._batch = signature, runner, batch
        self._done: list[Arrays] | None = None

    def run(self, samples: Sequence[Arrays], earlier: Sequence[Arrays] | None) -> list[Arrays]:
        """Their rows are one sequence. After `earlier` steps, each row is instead another choice for the next."""
        rows = [row for sample in samples for row in _rows_of(sample)]
        if earlier is None:
            self._go_to(())
            return list(map(self._step, rows))
        results, before = [], None
        for row in rows:
            if isinstance(self.runner, Stepper) and before is not None:
                self.runner.held, self._done = before, list(earlier)
            else:
                self._go_to(earlier)
                before = self.runner.held if isinstance(self.runner, Stepper) else None
            results.append(self._step(row))
        return results

    def _go_to(self, steps: Sequence[Arrays]) -> None:
        if self._done is None or len(self._done) > len(steps) or not all(map(_are_equal, self._done, steps)):
            self.runner.reset()
            self._done = []
        for row in steps[len(self._done) :]:
            self._step(row)

    def _step(self, row: Arrays) -> Arrays:
        done, self._done = self._done, None  # If it fails, the next call starts again.
        (outputs,) = run_each(self._signature, self.runner.run, row, self._batch)
        assert done is not None
        done.append(row)
        self._done = done
        return outputs


def _rows_of(sample: Arrays) -> list[Arrays]:
    count = min(map(len, sample.values()))
    return [{name: array[row : row + 1] for name, array in sample.items()} for row in range(count)]


def _are_equal(one: Arrays, other: Arrays) -> bool:
    return all(np.array_equal(array, other[name]) for name, array in one.items())
