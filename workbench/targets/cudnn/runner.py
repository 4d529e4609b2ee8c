"""A built `cudnn` engine."""

from pathlib import Path

import numpy as np

from workbench.jobs.reporter import Reporter
from workbench.network.tensors import Arrays
from workbench.targets.backend import MemoryPlan, Runner
from workbench.targets.spec import EngineLayer
from workbench_resources.cudnn.engine import Engine, StepTime


class CudnnRunner(Runner):
    engine: Engine
    has_copies = True
    why_steps_take_longer = "In a run, each kernel starts to load its weights while the one before it ends."
    why_steps_take_less = (
        "A run also takes some microseconds to launch, and a step that is timed alone finds its data in the cache."
    )

    def __init__(self, folder: Path, device: int, tuning: Path | None = None, reporter: Reporter | None = None) -> None:
        listener = reporter or Reporter()

        def report(message: str, done: int, total: int) -> None:
            if total:
                listener.progress(message, done, total)
            else:
                listener.log(message)

        super().__init__(Engine, folder, device, tuning, report)
        self.device_name = self.engine.device_name

    def time_with_copies(self, inputs: Arrays, runs: int) -> list[float]:
        with self.user_errors():
            return self.engine.time_with_copies(inputs, runs)

    def memory(self) -> MemoryPlan:
        with self.user_errors():
            return MemoryPlan(*self.engine.memory())

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        with self.user_errors():
            return tuple(EngineLayer(**step) for step in self.engine.profile(inputs, runs))

    def rehearse(self, size: int, runs: int) -> list[float]:
        """The milliseconds of some runs at a batch size, on made-up inputs."""
        with self.user_errors():
            self.engine.select_batch(size)
            draw = np.random.default_rng(0).standard_normal
            ports = self.engine.batch.inputs
            inputs = {
                port.name: draw(shape, np.float32) if "float" in port.dtype else np.zeros(shape)
                for port, shape in zip(
                    ports, self.engine.description.usual_shapes or [p.shape for p in ports], strict=True
                )
            }
            return self.engine.time(inputs, runs)

    def step_times(self) -> list[StepTime]:
        with self.user_errors():
            return self.engine.step_times()
