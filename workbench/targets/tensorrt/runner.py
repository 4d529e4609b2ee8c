"""Running and profiling a built TensorRT plan, through the code that its bundle runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.base.files import shared_cache
from workbench.network.tensors import Arrays
from workbench.targets.backend import MemoryPlan, Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.tensorrt.build import Stopped
from workbench_resources.tensorrt.engine import Engine, WrongShape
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
    except WrongShape as error:
        raise InputError(str(error), "For other shapes, build it with max_batch or max_shapes.") from error
    except ValueError as error:
        raise InputError(str(error)) from error
    except RuntimeError as error:
        raise WorkbenchError(str(error)) from error


def engine_layers(reported: Iterable[dict[str, Any]]) -> tuple[EngineLayer, ...]:
    return tuple(
        EngineLayer(**{field: value for field, value in layer.items() if field != "has_weights"}) for layer in reported
    )


class TensorRtRunner(Runner):
    engine: Engine
    has_copies = True
    why_steps_take_longer = "TensorRT's profiler times each layer apart, without the CUDA graph that a run replays."
    why_steps_take_less = "TensorRT's profiler leaves out the launch of a run, and the gaps between its layers."

    def __init__(self, folder: Path, device: int) -> None:
        super().__init__(Engine, folder, device, shared_cache() / "tensorrt")
        self.device_name = self.engine.device_name

    @contextmanager
    def user_errors(self) -> Iterator[None]:
        with user_errors():
            yield

    @property
    def ran_in(self) -> str:
        return self.engine.ran_in

    def memory(self) -> MemoryPlan:
        return MemoryPlan(*self.engine.memory())

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with user_errors():
            return engine_layers(self.engine.layer_times(inputs, runs))
