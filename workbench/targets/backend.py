"""The one interface that every target implements. It runs in workers only."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from typing import Any, Self, cast

import onnx_ir as ir

from workbench.base.errors import InputError, WorkbenchError
from workbench.jobs.devices import CUDA_KIND, kind_of
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.tensors import Arrays
from workbench.targets.byte_input import read_byte_input
from workbench.targets.cuda_driver import ask_driver, bus_id
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, EngineLayer, Target
from workbench.targets.usage import Usage
from workbench_resources.state import time_sequences

# The network in its precision. It is in an engine's folder before the backend builds.
MODEL_FILE = "model.onnx"
# How long the threads of an engine may go on spinning after a run, and so slow another engine.
SPINNING_S = 0.03


class LayersRefused(WorkbenchError):
    """A build has found blockers that the check could not. The caller adds the replacements that fit."""

    def __init__(self, target: str, findings: Sequence[Finding]) -> None:
        lines = [f"  {found.layer} ({found.op}): {found.reason}" for found in findings]
        super().__init__("\n".join([f"{target} cannot take these layers:", *lines]))
        self.findings = tuple(findings)


@dataclass(frozen=True)
class MemoryPlan:
    weights_bytes: int
    activations_bytes: int
    workspace_bytes: int = 0
    is_planned: bool = True  # False for what is only reckoned from the graph.


@dataclass(frozen=True)
class GpuIdentity:
    """What a measurement needs to know of an engine's GPU."""

    memory_bytes: int
    # NVML finds a GPU by either. CUDA gives the first, and Vulkan the second.
    bus_id: str = ""
    uuid: str = ""


@dataclass(frozen=True)
class Loader:
    """How a new process loads an engine: as `Engine(folder, argument)` of the module that goes into its bundle."""

    module: str
    folder: Path
    argument: int | None


@dataclass(frozen=True)
class ProfiledTurn:
    whole_ms: float
    steps: tuple[EngineLayer, ...]


class Runner(ABC):
    """A loaded engine. It takes and returns whole batches, in the network's own layout and types.

    It drives the engine through the same code that drives it in a bundle. A subclass sets `device_name`, and overrides
    `time` and `close` unless that code has them too.
    """

    device_name: str
    has_copies = False  # Whether a call copies its arrays to another device and back.
    # Why the times of its steps can add up to more than that of a run, and to less.
    why_steps_take_longer = why_steps_take_less = ""

    def __init__(self, make: Callable[..., Any], folder: Path, argument: int | None, *more: object) -> None:
        """`make` is the target's class `Engine`. Its `argument` is a number of threads or the index of a GPU."""
        self.loader, self._byte_input = Loader(make.__module__, folder, argument), read_byte_input(folder)
        with self.user_errors():
            self.engine = make(folder, argument, *more)

    @property
    def ran_in(self) -> str:
        """The arithmetic that the loaded engine reports. Empty for a target whose build already knows it."""
        return ""

    @contextmanager
    def user_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(str(error)) from error
        except RuntimeError as error:
            raise WorkbenchError(str(error)) from error

    def taken(self, inputs: Arrays) -> Arrays:
        """The network's inputs as the engine takes them. `run` does this itself, and what is timed is given them."""
        return self._byte_input.as_bytes(inputs) if self._byte_input else inputs

    def run(self, inputs: Arrays) -> Arrays:
        inputs = self.taken(inputs)
        with self.user_errors():
            return cast(Arrays, self.engine.run(inputs))

    def reset(self, stream: int | None = None) -> None:
        """Of an engine with state: start a new sequence, in every stream or in one."""
        with self.user_errors():
            self.engine.reset(stream)

    @property
    def has_cache(self) -> bool:
        """Such an engine cannot repeat a step, so whole calls are timed in short sequences."""
        return bool((state := getattr(self.engine, "state", None)) and state["cache"])

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        """The milliseconds of each of `runs` runs, with inputs and outputs already on the device."""
        if self.has_cache:
            return self.time_calls(inputs, runs)
        with self.user_errors():
            return cast(list[float], self.engine.time(inputs, runs))

    def time_calls(self, inputs: Arrays, runs: int) -> list[float]:
        """The same for whole calls from Python, from arrays on the host to arrays on the host."""
        with self.user_errors():
            if self.has_cache:
                return time_sequences(self.engine, inputs, runs)
            return time_each(self.engine.run, inputs, runs)

    def time_with_copies(self, inputs: Arrays, runs: int) -> list[float]:
        """The same with the copies to and from a GPU, but without Python. Empty if the two cannot be told apart."""
        return []

    def memory(self) -> MemoryPlan | None:
        """What it has set aside on its device, once it has run. None for a runtime that does not say."""
        return None

    def usage(self, inputs: Arrays) -> Usage:
        """What a run takes of a microcontroller. Only the engines of an emulated target have this."""
        raise NotImplementedError

    @abstractmethod
    def profile(self, inputs: Arrays, runs: int) -> tuple[EngineLayer, ...]:
        """The engine's steps, each with its time."""

    def profile_in_turns(self, inputs: Arrays, runs: int, turns: int) -> list[ProfiledTurn]:
        """In each turn, the usual time of the whole and then those of its steps."""
        return [ProfiledTurn(median(self.time(inputs, runs + 1)[1:]), self.profile(inputs, runs)) for _ in range(turns)]

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def time_each(call: Callable[[Any], object], argument: object, runs: int) -> list[float]:
    clock, times = time.perf_counter, []
    for _ in range(runs):
        start = clock()
        call(argument)
        times.append((clock() - start) * 1000)
    return times


class Backend(ABC):
    # Whether it runs ONNX Runtime's own operators. Its `check` then names those that it lacks.
    takes_runtime_operators = False

    @abstractmethod
    def probe(self) -> Availability:
        """Look at this machine. A missing driver or library is an answer, never an exception."""

    def identify_gpu(self, device: str) -> GpuIdentity | None:
        """None for a device that is the CPU, or that uses the CPU and its memory."""
        if kind_of(device) is not CUDA_KIND:
            return None
        index = CUDA_KIND.index(device)
        return GpuIdentity(ask_driver().devices[index].memory_bytes, bus_id=bus_id(index))

    @abstractmethod
    def check(self, model: ir.Model) -> list[Finding]:
        """Every layer that this target cannot take, whatever the machine has installed.

        `model` is simplified, and a copy that the backend may change. It can still hold layers outside
        ONNX's standard, and tensors of unknown shape: the caller reports those.
        """

    @abstractmethod
    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        """Write an engine into `folder`, which is moved afterwards: store no absolute path of it.

        `model` is simplified, in its precision, and fixed at the batch size.
        """

    @abstractmethod
    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        """Load a built engine, or raise an error that says what this machine lacks."""

    @abstractmethod
    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        """Copy this target's files into `bundle`, `engine.py` among them.

        `engine.py` defines `Engine(folder: Path)`, whose `run` maps input names to arrays of one batch and
        returns the outputs likewise; it raises RuntimeError with a plain message if the machine lacks something.
        An optional `problems(folder)` lists, before that, what only the target can tell that the machine lacks,
        and `device_problems(folder, device)` what the chosen device does. `DEVICE_KIND` is "cuda" unless it says.
        The test vectors are already there: `vectors/input_<i>.npy` and `vectors/output_<i>.npy`, numbered in
        the network's order, each with one more leading axis for the cases. Each output also has `allowed_<i>.npy`
        and `typical_<i>.npy`: its errors may be up to the first, and their mean up to `tolerance` times the second.
        """


def copy_scripts(scripts: Iterable[Path], bundle: Path) -> None:
    """A bundle is flat, so `from ..` becomes `from .`."""
    for path in scripts:
        (bundle / path.name).write_bytes(re.sub(rb"(\n *from \.)\.", rb"\1", path.read_bytes()))


def load_backend(target: Target) -> Backend:
    backend: Backend = resolve_name(target.backend)()
    return backend
