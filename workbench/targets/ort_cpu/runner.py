"""Running, timing and profiling a built `ort-cpu` engine."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import onnxruntime as ort

from workbench.base.errors import InputError, WorkbenchError
from workbench.network.reference.evaluator import plain_reason
from workbench.network.tensors import Arrays
from workbench.targets.backend import MODEL_FILE, SPINNING_S, ProfiledTurn, Runner, time_each
from workbench.targets.host import cpu_name
from workbench.targets.ort_cpu.profile import timed_steps
from workbench.targets.spec import EngineLayer
from workbench_resources.ort_cpu.engine import Engine
from workbench_resources.state import timed_steps as timed_steps_of


class OrtCpuRunner(Runner):
    engine: Engine
    why_steps_take_longer = "ONNX Runtime's profiler adds some microseconds of its own to each step."
    why_steps_take_less = (
        "ONNX Runtime also spends time between its steps, and its profiler rounds each down to a microsecond."
    )

    def __init__(self, folder: Path, threads: int | None) -> None:
        if str(folder).encode(errors="replace").decode() != str(folder):
            raise InputError(
                f"ONNX Runtime cannot open {folder.parent}, since that path is not valid UTF-8.",
                "Rename the project or the folder that has the odd character.",
            )
        super().__init__(Engine, folder, threads)
        self.device_name = cpu_name()

    @contextmanager
    def user_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The runtime's errors have no base class of their own.
            if type(error) is ValueError and getattr(self, "engine", None) and self.engine.state:
                raise InputError(str(error)) from error
            if not hasattr(self, "engine"):
                raise WorkbenchError(f"ONNX Runtime cannot load the network: {plain_reason(error)}") from error
            raise WorkbenchError(
                f"ONNX Runtime fails on the inputs: {plain_reason(error)}",
                "Check the inputs, the batch size, and any edit that comes before the layer named.",
            ) from error

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        """The arrays are bound once, so that Python converts none of them while the clock runs."""
        if self.engine.state:
            return self.time_calls(inputs, runs)
        session = self.engine.session
        # A bound output cannot change its size from run to run. Plain calls can, and they explain any other failure.
        with suppress(RuntimeError):
            binding = session.io_binding()
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
            for output in session.get_outputs():
                binding.bind_output(output.name)
            return time_each(session.run_with_iobinding, binding, runs)
        return self.time_calls(inputs, runs)

    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        """Each step's best time, which a busy machine disturbs least."""
        steps = self._timed_steps(lambda session: _repeat(session, self._with_state(inputs), runs + 1))
        return tuple(step.changed(ms=min(times)) for step, times in steps)

    def profile_in_turns(self, inputs: Arrays, runs: int, turns: int) -> list[ProfiledTurn]:
        """A profiler needs a session of its own, which is slow to make. One serves all the turns."""
        wholes, fed = [], self._with_state(inputs)

        def drive(session: ort.InferenceSession) -> None:
            _repeat(session, fed, 1)
            for _ in range(turns):
                time.sleep(SPINNING_S)
                wholes.append(median(self.time(inputs, runs + 1)[1:]))
                time.sleep(SPINNING_S)
                _repeat(session, fed, runs + 1)

        steps = self._timed_steps(drive)
        counted = (slice(first, first + runs) for first in range(2, turns * (runs + 1) + 1, runs + 1))
        return [
            ProfiledTurn(whole, tuple(step.changed(ms=median(times[own] or times)) for step, times in steps))
            for whole, own in zip(wholes, counted, strict=True)
        ]

    def close(self) -> None:
        del self.engine

    def _with_state(self, inputs: Arrays) -> Arrays:
        """A cache is profiled in the middle of a timed sequence."""
        if self.has_cache:
            self.reset()
            self.time_calls(inputs, timed_steps_of(self.engine.state, inputs) // 2)
        return inputs | self.engine.held.arrays if self.engine.state else inputs

    def _timed_steps(self, drive: Callable[[ort.InferenceSession], None]) -> list[tuple[EngineLayer, list[float]]]:
        return timed_steps(self.loader.folder / MODEL_FILE, self.engine, drive)


def _repeat(session: ort.InferenceSession, inputs: Arrays, runs: int) -> None:
    for _ in range(runs):
        session.run(None, inputs)
