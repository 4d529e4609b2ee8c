"""An `ort-cuda` engine, loaded by the same code that loads it in a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.ort_cuda.engine import Engine, Settings


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        problem, _, _ = str(error).partition(" It needs ")
        raise WorkbenchError(problem, "`workbench doctor` says what this machine lacks.") from error


class OrtCudaRunner(Runner):
    def __init__(self, folder: Path, device: int, settings: Settings | None = None) -> None:
        with _user_errors():
            self.engine = Engine(folder, device, settings)
        self.device_name = self.engine.device_name

    def run(self, inputs: Arrays) -> Arrays:
        with _user_errors():
            return self.engine.run(inputs)

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        with _user_errors():
            return self.engine.time(inputs, runs)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with _user_errors():
            return tuple(EngineLayer(**layer) for layer in self.engine.layer_times(inputs, runs))

    def close(self) -> None:
        self.engine.close()
