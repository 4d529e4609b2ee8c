"""All that the user entered. Results follow from it, and are filed under keys made from it."""

from collections.abc import Callable

from pydantic import Field

from workbench.base.errors import unknown_name
from workbench.base.records import Record, key_of
from workbench.bundle.forms import FormName
from workbench.data.dataset import Dataset, Purpose
from workbench.data.preprocessing import PRESETS, Origin, Preprocessing
from workbench.measure.judging import Judging
from workbench.measure.results import DataUsed
from workbench.network.source import Attachment, Source
from workbench.precision.formats import FORMATS, LOWER_PRECISIONS, Precision, any_quantized
from workbench.precision.settings import DEFAULT_METHOD, Method, QuantizationScheme
from workbench.repair.edits import AddSuppression, Edit, Replace
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.usage import Limits


class Stage(Record):
    """A network that a training has made. It takes the place of the source and of the edits that came before it."""

    file: Source
    run: str  # The key of the result that says how it was made.
    edits: int  # How many of the edits came before it.
    # The outputs that were recorded of the network before it, which this one no longer gives.
    recording: Attachment | None = None


class WorkingNetwork(Record):
    """The source, with edits and stages in the order that they were made."""

    source: Source
    edits: tuple[Edit, ...] = ()
    # Inputs and outputs from where it was trained. They check the network, and do not change it.
    recording: Attachment | None = None
    stages: tuple[Stage, ...] = ()

    @property
    def key(self) -> str:
        replayed = self.replayed
        return key_of(replayed.source.key, replayed.with_attachments(lambda file: file.changed(location="")).edits)

    @property
    def trained_edits(self) -> int:
        """How many of the edits are built into a trained network."""
        return self.stages[-1].edits if self.stages else 0

    @property
    def replayed(self) -> "WorkingNetwork":
        """The same network as one file and the edits that are made to it: the last stage's, or else the source."""
        if not self.stages:
            return self
        return self.changed(source=self.stages[-1].file, edits=self.edits[self.trained_edits :], stages=())

    @property
    def recording_key(self) -> str | None:
        return key_of(self.key, self.recording.sha256) if self.recording else None

    def with_attachments(self, change: Callable[[Attachment], Attachment]) -> "WorkingNetwork":
        """A copy with `change` made to each file that the edits or the recording refer to."""
        edits = (
            edit.changed(file=change(edit.file)) if isinstance(edit, Replace | AddSuppression) and edit.file else edit
            for edit in self.edits
        )
        stages = (stage.changed(recording=stage.recording and change(stage.recording)) for stage in self.stages)
        recording = self.recording and change(self.recording)
        return self.changed(edits=tuple(edits), recording=recording, stages=tuple(stages))

    def first(self, count: int) -> "WorkingNetwork":
        """The network that the edit after so many is made to."""
        kept = sum(stage.edits <= count for stage in self.stages)
        return self.before_stage(kept).changed(edits=self.edits[:count])

    def before_stage(self, index: int) -> "WorkingNetwork":
        """The network that a stage began with. Past the last stage, it is the network as it is."""
        if index >= len(self.stages):
            return self
        stage = self.stages[index]
        return self.changed(edits=self.edits[: stage.edits], recording=stage.recording, stages=self.stages[:index])

    def without_last_stage(self) -> "WorkingNetwork":
        """The edits that came after it are made to the network that it began with."""
        return self.before_stage(len(self.stages) - 1).changed(edits=self.edits) if self.stages else self

    def then_stage(self, file: Source, run: str) -> "WorkingNetwork":
        stage = Stage(file=file, run=run, edits=len(self.edits), recording=self.recording)
        return self.changed(stages=(*self.stages, stage), recording=None)

    def then(self, edit: Edit) -> "WorkingNetwork":
        return self.changed(edits=(*self.edits, edit))


class Data(Record):
    calibration: Dataset | None = None
    validation: Dataset | None = None
    preprocessing: Preprocessing = PRESETS["unit"]
    judging: Judging = Judging()
    # Ranges that were found elsewhere. While there is one, it takes the place of calibrating on data.
    calibration_file: Attachment | None = None
    # In the order of the network's scores. Labels are matched to them, and bundles carry them.
    class_names: tuple[str, ...] = ()
    preprocessing_origin: Origin | None = None

    @property
    def datasets(self) -> dict[Purpose, Dataset]:
        both: dict[Purpose, Dataset | None] = {"calibration": self.calibration, "validation": self.validation}
        return {purpose: dataset for purpose, dataset in both.items() if dataset is not None}

    @property
    def measuring_key(self) -> str:
        judging = self.with_attachments(lambda file: file.changed(location="")).judging
        dataset = self.for_measuring[0]
        return key_of(self.key_of_set(dataset), judging, *(dataset.label_key_parts if dataset else ()))

    def key_of_set(self, dataset: Dataset | None) -> str | None:
        return key_of(*dataset.key_parts, self.preprocessing) if dataset else None

    def with_attachments(self, change: Callable[[Attachment], Attachment]) -> "Data":
        judging = self.judging.changed(anchors=self.judging.anchors and change(self.judging.anchors))
        return self.changed(judging=judging, calibration_file=self.calibration_file and change(self.calibration_file))

    @property
    def has_images(self) -> bool:
        return any(dataset.kind == "images" for dataset in self.datasets.values())

    @property
    def knows_preprocessing(self) -> bool:
        """If not, the preset is only what the fields start from, and no picture has gone through it."""
        is_changed = self.preprocessing.changed(layout="auto").preset != "unit"
        return self.preprocessing_origin is not None or self.has_images or is_changed

    def without(self, purpose: Purpose) -> "Data":
        """The other set gets back what it had left to this one. Held-out samples go with the calibration data."""
        calibration, validation = self.calibration, self.validation
        if purpose == "calibration":
            return self.changed(
                calibration=None, validation=validation.whole if validation and not validation.held_out else None
            )
        is_its_part = calibration and validation and validation.held_out
        return self.changed(
            calibration=calibration.whole if calibration and is_its_part else calibration, validation=None
        )

    @property
    def for_measuring(self) -> tuple[Dataset | None, DataUsed]:
        if self.validation is not None:
            return self.validation, "validation"
        return (self.calibration, "calibration") if self.calibration is not None else (None, "random")

    @property
    def measured_on(self) -> "Data":
        """Without the data that measuring does not read, which then need not travel to another machine."""
        return self.changed(calibration=None if self.validation else self.calibration, calibration_file=None)


class ExportChoices(Record):
    """Those of the last export, which the next one repeats."""

    engine: str
    form: FormName
    name: str  # Of the package, the library, the function or the served model.
    location: str  # A folder, or a zip file.


class Recipe(Record):
    network: WorkingNetwork
    data: Data = Data()
    calibration_method: Method = DEFAULT_METHOD
    # By layer, for every engine below fp32.
    pins: dict[str, Precision] = {}
    engines: tuple[EngineSpec, ...] = ()
    export: ExportChoices | None = None
    # The layers whose weights training leaves as they are.
    frozen: tuple[str, ...] = ()
    # What an engine for a microcontroller may take.
    limits: Limits = Field(default=Limits(), exclude_if=lambda limits: limits == Limits())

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

    def without_engine(self, name: str) -> "Recipe":
        removed = self.engine(name)
        return self.changed(engines=tuple(spec for spec in self.engines if spec != removed))

    @property
    def files(self) -> list[tuple[str, Attachment | Dataset]]:
        """The files and folders that the project reads, each with its role."""
        network, data = self.network, self.data
        files: list[tuple[str, Attachment | Dataset | None]] = [
            ("converted network" if network.source.conversion else "network", network.source),
            *(("file of an edit", edit.file) for edit in network.edits if isinstance(edit, Replace | AddSuppression)),
            *(("trained network", stage.file) for stage in network.stages),
            *(("recorded outputs", stage.recording) for stage in network.stages),
            ("recorded outputs", network.recording),
            *((f"{purpose} data", dataset) for purpose, dataset in data.datasets.items() if not dataset.held_out),
            ("calibration file", data.calibration_file),
            ("anchors", data.judging.anchors),
        ]
        return [(role, file) for role, file in files if file is not None]

    @property
    def locations(self) -> set[str]:
        return {file.location for _, file in (*self.files, *self.data.datasets.items())}

    @property
    def calibration_key(self) -> str | None:
        """Leaves out the method: one pass over the data finds the limits of them all."""
        data = self.data
        origin = data.calibration_file.sha256 if data.calibration_file else data.key_of_set(data.calibration)
        return origin and key_of(self.network.key, origin)

    @property
    def cache_keys(self) -> set[str]:
        """Of the calibration and the engines that it needs from the cache."""
        return set(filter(None, [self.calibration_key, *map(self.engine_key, self.engines)]))

    @property
    def comparison_key(self) -> str:
        """Of all that decides which engine is the best."""
        return key_of(
            self.network.key, self.calibration_key, self.calibration_method, self.pins, self.data.measuring_key
        )

    def pins_for(self, spec: EngineSpec) -> dict[str, Precision]:
        return self.pins if spec.precision in LOWER_PRECISIONS else {}

    def calibration_key_for(self, spec: EngineSpec) -> str | None:
        """int8 needs ranges. fp16 and bf16 use them, where there are any, to find what would overflow."""
        return self.calibration_key if spec.precision in LOWER_PRECISIONS else None

    def effects_key(self, precision: Precision, scheme: QuantizationScheme | None) -> str:
        ranked_on = self.data.changed(validation=self.data.calibration or self.data.validation).measuring_key
        quantization = (scheme, self.calibration_method) if FORMATS[precision].is_quantized else None
        return key_of(self.network.key, self.calibration_key, ranked_on, precision, quantization)

    def engine_key(self, spec: EngineSpec) -> str:
        spec = spec.as_requested.changed(name="")
        method = self.calibration_method if any_quantized([spec.precision, *self.pins_for(spec).values()]) else None
        judged_on = spec.budget and self.data.measuring_key
        parts = self.network.key, spec, self.calibration_key_for(spec), method, self.pins_for(spec), judged_on
        return key_of(*parts, *[self.data.preprocessing.normalization] * spec.byte_input)

    def accuracy_key(self, spec: EngineSpec) -> str:
        return key_of(self.engine_key(spec), self.data.measuring_key)
