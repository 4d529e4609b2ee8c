"""Running and profiling a built `ort-cuda` engine, through the code that its bundle runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.base.errors import InputError, WorkbenchError
from workbench.network.tensors import Arrays
from workbench.targets.backend import ProfiledTurn, Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.ort_cuda.engine import Engine, Settings


class OrtCudaRunner(Runner):
    engine: Engine
    has_copies = True
    why_steps_take_longer = why_steps_take_less = (
        "ONNX Runtime's profiler times how long each step takes to launch, without a CUDA graph, and not its work on "
        "the GPU."
    )

    def __init__(self, folder: Path, device: int, settings: Settings | None = None) -> None:
        super().__init__(Engine, folder, device, settings)
        self.device_name = self.engine.device_name

    @contextmanager
    def user_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(str(error)) from error
        except RuntimeError as error:
            problem, _, _ = str(error).partition(" It needs ")
            raise WorkbenchError(problem, "`workbench doctor` says what this machine lacks.") from error

    def profile_in_turns(self, inputs: Arrays, runs: int, turns: int) -> list[ProfiledTurn]:
        """Each profile needs a session of its own, which chooses its kernels anew. So there is one turn."""
        return super().profile_in_turns(inputs, runs, 1)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with self.user_errors():
            return tuple(EngineLayer(**layer) for layer in self.engine.layer_times(inputs, runs))
