"""`manifest.json`: what a bundle is, what it needs, and what was measured of it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue

from workbench.base.records import Record
from workbench.base.stored_formats import Format, only_adds_fields
from workbench.bundle.forms import FORMS, FormName
from workbench.data.preprocessing import Preprocessing
from workbench.measure.judging import Answers
from workbench.measure.quality import Quality
from workbench.measure.results import Accuracy, Latency
from workbench.network.state import State
from workbench.network.tensors import TensorInfo
from workbench.precision.formats import Precision
from workbench.repair.edits import Edit, Evidence
from workbench.targets.spec import MachineNeeds
from workbench.targets.usage import Usage

MANIFEST_FILE = "manifest.json"
# Each bundle brings the code that tests it, so only its list of files is ever read from an older one.
BUNDLE_FORMAT = Format(
    "network-workbench-bundle", "a bundle's manifest", "Export or copy the bundle again.", (only_adds_fields,)
)


class ProvedEdit(Record):
    edit: Edit
    evidence: Evidence | None  # None for an edit that changes no value, such as fixing a shape.


class EngineFacts(Record):
    """The part of a manifest that the project knows."""

    name: str
    # What the project files this engine's results under. Those measured from the bundle come back by it.
    key: str = ""
    revision: str = ""  # Of the generator that built it.
    form: FormName = "python"
    package: str = "network"  # The name of the Python package, the library, the MEX function or the served model.
    source: str
    source_sha256: str
    target: str
    precision: Precision
    batch: int
    options: dict[str, JsonValue]
    # Empty for an engine that has never run.
    ran_on: str
    ran_in: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    # Whether the first axis of every input and output counts samples.
    batched: bool
    # What the engine keeps between steps. Those tensors are not among the inputs and outputs.
    state: State | None = Field(default=None, exclude_if=lambda state: state is None)
    preprocessing: Preprocessing | None
    # Of an engine that takes bytes: the steps that it does itself, after those of `preprocessing`.
    normalization: Preprocessing | None = Field(default=None, exclude_if=lambda steps: steps is None)
    edits: tuple[ProvedEdit, ...]
    # The network against the outputs that were recorded where it was trained.
    recorded: Evidence | None
    quality: Quality = "unchecked"
    quality_reason: str = "It has not been validated on the project's data."
    accuracy: Accuracy | None
    latency: Latency | None
    # Of an engine for a microcontroller, which has no latency.
    usage: Usage | None = Field(default=None, exclude_if=lambda usage: usage is None)
    warnings: tuple[str, ...]

    def without_paths(self, locations: Iterable[str]) -> Self:
        """A copy in whose texts each of these files goes by its name alone."""
        places = sorted((place for place in locations if Path(place).is_absolute()), key=len, reverse=True)

        def cleaned(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: cleaned(value) for key, value in item.items()}
            for place in places if isinstance(item, str) else ():
                item = item.replace(place, Path(place).name)
            return list(map(cleaned, item)) if isinstance(item, list) else item

        return self.model_validate(cleaned(self.model_dump(mode="json")))


class Reading(Record):
    """A bundle's postprocessing: how its `answers.py` reads the outputs."""

    kind: Answers = "values"
    # Of classes and pixels. The axis counts only those that are longer than 1.
    output: str = ""
    are_logits: bool = False
    class_axis: int = 0
    # Of boxes: the fields of a Layout in `boxes.py`, and the input's width and height.
    layout: dict[str, JsonValue] = {}
    input_size: tuple[int, int] | None = None
    min_score: float = 0
    overlap: float = 0


class Requirements(Record):
    python_packages: tuple[str, ...]
    system: tuple[str, ...]
    machine: MachineNeeds


class SelfTest(Record):
    cases: int
    # How many of them, from the first, were recorded where the network was trained.
    recorded_cases: int
    # How many, from the first, are the user's samples, the recorded ones among them. The rest are made up.
    own_cases: int = 0
    # The case whose first sample was prepared from `vectors/picture.png`.
    picture_case: int | None = None
    # How many other sizes are tested, each by one case in a folder `vectors/size_N`.
    other_sizes: int = Field(default=0, exclude_if=lambda count: not count)
    # A channel's mean error may be this many times the one in `vectors/typical_N.npy`.
    tolerance: float
    # Why the test could not tell wrong weights from right ones. Empty if it can.
    not_checked: str = ""


class Manifest(EngineFacts):
    format: Literal["network-workbench-bundle"] = "network-workbench-bundle"
    format_version: int = BUNDLE_FORMAT.version
    workbench_version: str
    answers: Reading
    requires: Requirements
    self_test: SelfTest
    # The files that `run.py --rebuild` makes anew, and the smallest and largest shape of each input that has a range.
    rebuildable: tuple[str, ...] = ()
    shape_ranges: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {}
    server_options: str = ""  # What Triton has to be started with, besides the usual.
    files: dict[str, str]  # Every other file, with its SHA-256.

    @property
    def next_step(self) -> str:
        """The commands that come next, in the bundle's folder."""
        return FORMS[self.form].next_step + self.server_options


class Verification(Record):
    """What `verify` found.

    With "not run" the files are whole, but this machine cannot run the engine. With "not checked" it ran and nothing
    failed, but wrong weights might have done as well.
    """

    outcome: Literal["passed", "failed", "not run", "not checked"]
    files: int
    report: str
    # The engine's grade at its export.
    quality: Quality = "unchecked"
    quality_reason: str = "The bundle holds no grade."
