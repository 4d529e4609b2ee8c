"""What a target declares, and the records that it answers with. Importing this loads no runtime."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from workbench.base.errors import PortableError
from workbench.base.formatting import scaled
from workbench.base.records import Record, parse_settings
from workbench.jobs.devices import CPU_KIND, DeviceKind
from workbench.network.findings import Finding
from workbench.network.tensors import TensorInfo
from workbench.precision.formats import Precision
from workbench.precision.settings import QuantizationScheme
from workbench.targets.engine_spec import EngineSpec

TritonBackend = Literal["python", "onnxruntime", "tensorrt"]


@dataclass(frozen=True)
class Target:
    """A target as the window and the command line know it."""

    name: str
    title: str
    summary: str
    precisions: tuple[Precision, ...]
    # The form and `--set` are derived from this model: give each field a default, a title and a description.
    options: type[Record]
    # "module:class" of its Backend, which only workers import.
    backend: str
    device_kind: DeviceKind = CPU_KIND
    scheme: QuantizationScheme | None = None
    # Its engine is source code, and needs no runtime to call its steps.
    generates_code: bool = False
    # The backend of Triton that can load its engine. The Python one takes any, through the bundle's own code.
    triton_backend: TritonBackend = "python"
    # Why it does not have a precision that a user might look for.
    lacks: Mapping[Precision, str] = field(default_factory=dict)
    # The target whose check serves for this one too.
    checked_as: str = ""
    # Another target whose code it uses.
    builds_on: str = ""
    # The option that, when set, leaves the building to the bundle, so that this machine needs none of the libraries.
    deferring_option: str = ""
    # The file in an engine's folder that a bundle may build anew for its own GPU, which then has other timings.
    plan_file: str = ""
    # Whether an input's size may be left open, may have a range, or must be fixed.
    takes_sizes: Literal["open", "ranges", "fixed"] = "ranges"
    # The options by which one engine takes several batch sizes or shapes.
    range_options: tuple[str, ...] = ()
    # The inputs for which some options give a range of shapes. Their open axes stay open in the built network.
    open_inputs: Callable[[Record], Collection[str]] = lambda options: ()
    # The target as it is with some options, where those change its scheme or its processor. See `target_of`.
    adapted: Callable[["Target", Mapping[str, object]], "Target"] = lambda target, options: target
    # Whether an option has any effect beside the others.
    applies: Callable[[str, Mapping[str, object]], bool] = lambda option, options: True
    # Its engines are for a microcontroller, and run under an emulator. They have a `Usage`, and are never timed.
    is_emulated: bool = False

    @property
    def default_device(self) -> str:
        return self.device_kind.first_device

    def engine_spec(self, precision: Precision, batch: int = 1, device: str = "", **options: object) -> EngineSpec:
        """An engine of this target that is named after it, with every option checked and filled in."""
        return EngineSpec(
            name=self.name,
            target=self.name,
            precision=precision,
            batch=batch,
            device=device or self.default_device,
            options=self.checked_options(options),
        )

    def checked_options(self, options: Mapping[str, object]) -> dict[str, JsonValue]:
        return parse_settings(self.options, options, self.name).model_dump(mode="json")


class Blocked(PortableError):
    """A build has found blockers that the check could not. `findings` has them, with the replacements that fit."""

    findings: tuple[Finding, ...] = ()


class Device(Record):
    id: str  # As `--device` takes it: "cpu", "cuda:0", or "cuda:0@NAME" on a machine of a cluster.
    name: str
    memory_bytes: int = 0
    compute_capability: str = ""
    # Those of the target's precisions that it cannot run, each with the reason.
    cannot_run: dict[Precision, str] = {}
    # A driver that does a GPU's work on the CPU.
    is_software: bool = False

    @property
    def capability(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.compute_capability.split(".") if part)

    def __str__(self) -> str:
        capability = f", compute capability {self.compute_capability}" if self.compute_capability else ""
        return f"{self.id}: {self.name}, {scaled(self.memory_bytes, 'B')}{capability}"


class Availability(Record):
    """What a target can do on this machine. It can run engines if it has a device."""

    can_build: bool
    devices: tuple[Device, ...] = ()
    versions: dict[str, str] = {}
    missing: str = ""
    fix: str = ""
    # The shell command that installs what is missing, if one does.
    command: str = ""
    # Devices of its kind that it cannot use, each with the reason.
    unusable: dict[str, str] = {}
    # The tools for its microcontrollers, if it has any. Their engines run unless something is `missing`.
    microcontrollers: "Availability | None" = None

    @property
    def advice(self) -> str:
        return f"{self.fix} Run: {self.command}".strip() if self.command else self.fix

    @property
    def verdict(self) -> str:
        if not self.can_build:
            return "cannot build here"
        return "builds and runs here" if self.devices else "builds here, but cannot run here"


class EngineLayer(Record):
    """One step of a built engine, as its runtime reports it."""

    name: str
    layers: tuple[str, ...]  # The user's layers whose work it does.
    precision: str = ""
    on_cpu: bool = False  # In an engine for a GPU.
    ms: float | None = None  # Under the profiler, which slows a run.
    tensor_cores: bool | None = None  # None on a CPU, and where the runtime does not say.
    # Each is None where the runtime does not say.
    operations: int | None = None
    weight_bytes: int | None = None
    tensor_bytes: int | None = None  # Read and written, without the weights.

    @property
    def runs_in(self) -> str:
        return f"{self.precision} on the CPU".strip() if self.on_cpu else self.precision


class BuildOutcome(Record):
    """What a backend knows of the engine that it has just built."""

    # The device that it ran on. Empty if it was built and not run; then `run_note` says why.
    ran_on: str
    # The arithmetic that it really uses, such as "fp16" or "int8, 2 layers fp32".
    ran_in: str
    size_bytes: int
    notes: tuple[str, ...] = ()
    # Why it has not run, or how its bundle ran elsewhere. The next run replaces it.
    run_note: str = ""
    layers: tuple[EngineLayer, ...] = ()
    # At its batch size, with the sizes that follow from the inputs' where the network leaves them open.
    outputs: tuple[TensorInfo, ...] = ()

    @property
    def all_notes(self) -> tuple[str, ...]:
        return (*self.notes, self.run_note) if self.run_note else self.notes


class Library(Record):
    """A bundle's C library."""

    name: str  # It starts the name of each function.
    readme: str
    # All that a C compiler needs to build it. Empty for one that takes CMake, which finds a vendor's libraries.
    sources: tuple[str, ...] = ()
    # By their numbers, the outputs whose size depends on the data: the axis that varies, and the largest shape.
    counted: dict[int, tuple[int, tuple[int, ...]]] = {}
    # Whether it has `predict_shaped`, for inputs whose sizes vary.
    is_shaped: bool = False


class MachineNeeds(Record):
    """What a bundle's `machine.py` checks before the engine is loaded. An empty field asks nothing."""

    system: str = ""  # As Python's `platform.system` has it.
    cpu_family: str = ""
    cpu_features: tuple[str, ...] = ()  # As Linux names them, without underscores.
    gpu: bool = False
    cuda: int = 0  # The major version that the driver must serve.
    compute_capability: str = ""  # The lowest.


class BundleNeeds(Record):
    """What a target's bundle asks of the machine that it is taken to."""

    python_packages: tuple[str, ...]  # Lines of requirements.txt, beside NumPy.
    system: tuple[str, ...] = ()
    machine: MachineNeeds = MachineNeeds()
    readme: str = ""  # Markdown sections for the bundle's README.
    library: Library | None = None  # Of a target whose every bundle has one.
    # Files that `run.py --rebuild` makes anew, in the bundle's folder `local`, by calling `rebuild` in `engine.py`.
    rebuildable: tuple[str, ...] = ()
    # The smallest and the largest shape of each input that takes more than one.
    shape_ranges: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {}
