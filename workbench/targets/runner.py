"""What the runners share. Each drives its engine through the same code that drives it in a bundle."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError, WorkbenchError
from workbench.network.tensors import Arrays
from workbench.targets.backend import Loader, Runner


class EngineRunner(Runner):
    """`make` is the target's class `Engine`. Its `argument` is a number of threads or the index of a GPU.

    A subclass sets `device_name`, and overrides `time` and `close` unless the engine has them too.
    """

    def __init__(self, make: Callable[..., Any], folder: Path, argument: int | None, *more: object) -> None:
        self.loader = Loader(make.__module__, folder, argument)
        with self.user_errors():
            self.engine = make(folder, argument, *more)

    @contextmanager
    def user_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(str(error)) from error
        except RuntimeError as error:
            raise WorkbenchError(str(error)) from error

    def run(self, inputs: Arrays) -> Arrays:
        with self.user_errors():
            outputs: Arrays = self.engine.run(inputs)
        return outputs

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        with self.user_errors():
            times: list[float] = self.engine.time(inputs, runs)
        return times

    def time_calls(self, inputs: Arrays, runs: int) -> list[float]:
        with self.user_errors():
            return time_each(self.engine.run, inputs, runs)

    def close(self) -> None:
        self.engine.close()


def time_each(call: Callable[[Any], object], argument: object, runs: int) -> list[float]:
    clock, times = time.perf_counter, []
    for _ in range(runs):
        start = clock()
        call(argument)
        times.append((clock() - start) * 1000)
    return times
