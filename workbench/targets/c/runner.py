"""A built engine, loaded by the same code that loads it in a bundle."""

from pathlib import Path

from workbench.errors import InputError, WorkbenchError
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner
from workbench.targets.host import cpu_name
from workbench.targets.spec import EngineLayer
from workbench_resources.c.engine import Engine


class CRunner(Runner):
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self.device_name = cpu_name()
        try:
            self.engine = Engine(folder, threads)
        except RuntimeError as error:
            raise WorkbenchError(str(error)) from error

    def run(self, inputs: Arrays) -> Arrays:
        try:
            return self.engine.run(inputs)
        except ValueError as error:
            raise InputError(str(error)) from error

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        return self.engine.time(inputs, runs)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        steps = zip(self.engine.description["steps"], self.engine.profile(inputs, runs), strict=True)
        return tuple(EngineLayer(**step, ms=milliseconds) for step, milliseconds in steps)

    def close(self) -> None:
        self.engine.close()
