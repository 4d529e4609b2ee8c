"""All that the user entered. Results follow from it, and are filed under keys made from it."""

from collections.abc import Callable

from pydantic import Field, JsonValue

from workbench.data.dataset import Dataset
from workbench.data.preprocessing import PRESETS, Preprocessing
from workbench.errors import unknown_name
from workbench.measure.results import DataUsed
from workbench.network.source import Attachment, Source
from workbench.precision.settings import LOWER_PRECISIONS, Method, Precision
from workbench.records import Record, key_of
from workbench.repair.edits import Edit, Replace


class WorkingNetwork(Record):
    source: Source
    edits: tuple[Edit, ...] = ()
    # Inputs and outputs from where it was trained. They check the network, and do not change it.
    recording: Attachment | None = None

    @property
    def key(self) -> str:
        return key_of(self.source.key, self.with_attachments(lambda file: file.changed(location="")).edits)

    @property
    def recording_key(self) -> str | None:
        return key_of(self.key, self.recording.sha256) if self.recording else None

    def with_attachments(self, change: Callable[[Attachment], Attachment]) -> "WorkingNetwork":
        """A copy with `change` made to each file that the edits or the recording refer to."""
        edits = (
            edit.changed(file=change(edit.file)) if isinstance(edit, Replace) and edit.file else edit
            for edit in self.edits
        )
        return self.changed(edits=tuple(edits), recording=self.recording and change(self.recording))

    def first(self, count: int) -> "WorkingNetwork":
        """The network after only so many of its edits."""
        return self.changed(edits=self.edits[:count])

    def then(self, edit: Edit) -> "WorkingNetwork":
        return self.changed(edits=(*self.edits, edit))


class Data(Record):
    calibration: Dataset | None = None
    validation: Dataset | None = None
    preprocessing: Preprocessing = PRESETS["unit"]

    @property
    def has_images(self) -> bool:
        return any(dataset and dataset.kind == "images" for dataset in (self.calibration, self.validation))

    @property
    def for_measuring(self) -> tuple[Dataset | None, DataUsed]:
        if self.validation is not None:
            return self.validation, "validation"
        return (self.calibration, "calibration") if self.calibration is not None else (None, "random")


class EngineSpec(Record):
    name: str
    target: str
    precision: Precision
    batch: int = Field(gt=0)
    device: str
    options: dict[str, JsonValue]


class Recipe(Record):
    network: WorkingNetwork
    data: Data = Data()
    calibration_method: Method = "mse"
    engines: tuple[EngineSpec, ...] = ()

    def engine(self, name: str) -> EngineSpec:
        for spec in self.engines:
            if spec.name == name:
                return spec
        error = unknown_name("engine", name, (spec.name for spec in self.engines))
        error.fix = error.fix or "Build one first, on the Build page or with `workbench build PROJECT --target T`."
        raise error

    def with_engine(self, spec: EngineSpec) -> "Recipe":
        """Add an engine, or replace the one of the same name."""
        engines = {engine.name: engine for engine in (*self.engines, spec)}
        return self.changed(engines=tuple(engines.values()))

    @property
    def calibration_key(self) -> str | None:
        """Leaves out the method: one pass over the data finds the limits of them all."""
        if self.data.calibration is None:
            return None
        return key_of(self.network.key, self.data.calibration.fingerprint, self.data.preprocessing)

    def calibration_key_for(self, spec: EngineSpec) -> str | None:
        """int8 needs ranges. fp16 and bf16 use them, where there is data, to find what would overflow."""
        return self.calibration_key if spec.precision in LOWER_PRECISIONS else None

    def engine_key(self, spec: EngineSpec) -> str:
        method = self.calibration_method if spec.precision == "int8" else None
        return key_of(self.network.key, spec.changed(name=""), self.calibration_key_for(spec), method)

    def accuracy_key(self, spec: EngineSpec) -> str:
        dataset, _ = self.data.for_measuring
        return key_of(self.engine_key(spec), dataset and (dataset.fingerprint, self.data.preprocessing))
