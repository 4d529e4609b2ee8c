"""A built engine, loaded by the same code that loads it in a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from workbench.errors import InputError, WorkbenchError
from workbench.jobs.reporter import Reporter
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.cudnn.engine import Engine, StepTime


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
    except RuntimeError as error:
        raise WorkbenchError(str(error)) from error


class CudnnRunner(Runner):
    def __init__(self, folder: Path, device: int, tuning: Path | None = None, reporter: Reporter | None = None) -> None:
        listener = reporter or Reporter()

        def report(message: str, done: int, total: int) -> None:
            if total:
                listener.progress(message, done, total)
            else:
                listener.log(message)

        with _user_errors():
            self.engine = Engine(folder, device, tuning, report)
        self.device_name = self.engine.device_name

    def run(self, inputs: Arrays) -> Arrays:
        with _user_errors():
            return self.engine.run(inputs)

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        with _user_errors():
            return self.engine.time(inputs, runs)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with _user_errors():
            return tuple(EngineLayer(**step) for step in self.engine.profile(inputs, runs))

    def rehearse(self, size: int, runs: int) -> tuple[list[float], list[StepTime]]:
        """The milliseconds of some runs at a batch size, and each step's time, on made-up inputs."""
        with _user_errors():
            self.engine.select_batch(size)
            draw = np.random.default_rng(0).standard_normal
            inputs = {
                p.name: draw(p.shape, np.float32) if "float" in p.dtype else np.ones(p.shape)
                for p in self.engine.batch.inputs
            }
            return self.engine.time(inputs, runs), self.engine.step_times()

    def close(self) -> None:
        self.engine.close()
