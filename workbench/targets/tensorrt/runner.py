"""A built plan, loaded by the same code that loads it in a bundle."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.errors import Cancelled, InputError, WorkbenchError
from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.tensorrt.build import Stopped
from workbench_resources.tensorrt.engine import Engine
from workbench_resources.tensorrt.plan import Unfit


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except Stopped as error:
        raise Cancelled from error
    except Unfit as error:
        fix = "Rebuild it with Rebuild on the Build page, or with `workbench build PROJECT --force`."
        raise WorkbenchError(error.problem, fix) from error
    except ValueError as error:
        raise InputError(str(error), "For other shapes, build it with max_batch or max_shapes.") from error
    except RuntimeError as error:
        raise WorkbenchError(str(error)) from error


def engine_layers(reported: Iterable[dict[str, Any]]) -> tuple[EngineLayer, ...]:
    return tuple(
        EngineLayer(name=layer["name"], layers=layer["layers"], precision=layer["precision"], ms=layer.get("ms"))
        for layer in reported
    )


class TensorRtRunner(Runner):
    def __init__(self, folder: Path, device: int) -> None:
        with user_errors():
            self.engine = Engine(folder, device)
        self.device_name = self.engine.device_name

    @property
    def ran_in(self) -> str:
        return self.engine.ran_in

    def run(self, inputs: Arrays) -> Arrays:
        with user_errors():
            return self.engine.run(inputs)

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        with user_errors():
            return self.engine.time(inputs, runs)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with user_errors():
            return engine_layers(self.engine.layer_times(inputs, runs))

    def close(self) -> None:
        self.engine.close()
