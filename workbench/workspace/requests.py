"""What the steps ask of workers. Each request names its inputs by their content as well as their place."""

from dataclasses import dataclass
from pathlib import Path

from workbench.bundle.manifest import EngineFacts, Manifest, Verification
from workbench.data.dataset import Dataset, Preview, Purpose, Thumbnail
from workbench.data.preprocessing import Preprocessing
from workbench.explain.results import Roofs
from workbench.explain.workload import Workload
from workbench.jobs.request import Request
from workbench.measure.results import Accuracy, ChangedSample, Environment, Latency, LayerProfile, Timing
from workbench.network.findings import Finding
from workbench.network.signature import Signature
from workbench.network.source import Attachment, Source
from workbench.network.summary import NetworkSummary
from workbench.network.tensors import Arrays
from workbench.precision.calibration.file import CalibrationFile, KeptLayers
from workbench.precision.settings import Effects, Method, Precision, QuantizationScheme
from workbench.project.recipe import Data, WorkingNetwork
from workbench.repair.edits import Evidence, Offer
from workbench.search.report import GuardReport, Made
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import Availability

_TASKS = "workbench.workspace.tasks"
# Importing these must not start a thread or touch a device, since workers are forked afterwards.
COMMON_IMPORTS = tuple(f"{_TASKS}.{name}" for name in ("build", "guard", "repair", "timing"))


@dataclass(frozen=True)
class BuiltEngine:
    spec: EngineSpec
    signature: Signature
    folder: Path


@dataclass(frozen=True)
class StoredCalibration:
    path: Path
    method: Method


@dataclass(frozen=True)
class NewCalibration:
    content: bytes  # A calibration result file.
    samples: int | None
    method: Method
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadSource(Request[Source]):
    handler = f"{_TASKS}.network:read_source"
    location: str
    part: str | None
    may_download: bool


@dataclass(frozen=True)
class Describe(Request[NetworkSummary]):
    handler = f"{_TASKS}.network:describe"
    network: WorkingNetwork


@dataclass(frozen=True)
class Sign(Request[Signature]):
    handler = f"{_TASKS}.network:sign"
    network: WorkingNetwork


@dataclass(frozen=True)
class Check(Request[tuple[Finding, ...]]):
    handler = f"{_TASKS}.repair:check"
    network: WorkingNetwork
    target: str


@dataclass(frozen=True)
class ListOffers(Request[tuple[Offer, ...]]):
    handler = f"{_TASKS}.repair:list_offers"
    network: WorkingNetwork
    layer: str


@dataclass(frozen=True)
class TryLastEdit(Request[Evidence | None]):
    handler = f"{_TASKS}.repair:try_last_edit"
    network: WorkingNetwork


@dataclass(frozen=True)
class CheckRecording(Request[Evidence]):
    handler = f"{_TASKS}.repair:check_recorded"
    network: WorkingNetwork
    # Whether arrays that do not fit the network are an error, or only leave it unverified.
    must_fit: bool


@dataclass(frozen=True)
class ScanData(Request[Dataset]):
    handler = f"{_TASKS}.data:scan"
    network: WorkingNetwork
    location: str
    preprocessing: Preprocessing
    columns: tuple[str, ...] = ()
    crop: bool = False


@dataclass(frozen=True)
class SettleData(Request[Data]):
    """Works out what the user has not said of the data, or asks."""

    handler = f"{_TASKS}.data:settle"
    network: WorkingNetwork
    data: Data
    new: tuple[Purpose, ...] = ()  # The sets that have just been read.
    knows_preprocessing: bool = False
    knows_levels: bool = False  # The user has said which value is white, and of these very pictures.
    keeps_calibration: bool = False  # As it is, since engines depend on it.


@dataclass(frozen=True)
class MatchLabels(Request[Data]):
    handler = f"{_TASKS}.data:match_labels"
    network: WorkingNetwork
    data: Data


@dataclass(frozen=True)
class PreviewData(Request[Preview]):
    handler = f"{_TASKS}.data:preview"
    network: WorkingNetwork
    data: Data
    purpose: Purpose


@dataclass(frozen=True)
class ShowChanged(Request[tuple[Thumbnail, ...]]):
    handler = f"{_TASKS}.data:show_changed"
    signature: Signature
    data: Data
    changed: tuple[ChangedSample, ...]


@dataclass(frozen=True)
class Calibrate(Request[NewCalibration]):
    handler = f"{_TASKS}.precision:calibrate_network"
    network: WorkingNetwork
    dataset: Dataset
    preprocessing: Preprocessing


@dataclass(frozen=True)
class ImportCalibration(Request[NewCalibration]):
    handler = f"{_TASKS}.precision:import_file"
    network: WorkingNetwork
    data: Data
    file: Attachment


@dataclass(frozen=True)
class ReadCalibration(Request[CalibrationFile]):
    """Gives it without the channels' ranges."""

    handler = f"{_TASKS}.precision:read_file"
    calibration: StoredCalibration


@dataclass(frozen=True)
class SaveCalibration(Request[None]):
    handler = f"{_TASKS}.precision:save_file"
    calibration: StoredCalibration
    destination: Path
    kept: tuple[KeptLayers, ...] = ()


@dataclass(frozen=True)
class MeasureEffects(Request[Effects]):
    handler = f"{_TASKS}.precision:measure_layer_effects"
    network: WorkingNetwork
    data: Data
    precision: Precision
    scheme: QuantizationScheme | None
    calibration: StoredCalibration | None


@dataclass(frozen=True)
class MixToGuard:
    target: str
    precision: Precision
    pins: dict[str, Precision]


@dataclass(frozen=True)
class GuardMixes(Request[list[GuardReport]]):
    handler = f"{_TASKS}.guard:guard_mixes"
    network: WorkingNetwork
    data: Data
    calibration: StoredCalibration | None
    mixes: tuple[MixToGuard, ...]


@dataclass(frozen=True)
class Emulate(Request[Accuracy | None]):
    handler = f"{_TASKS}.guard:emulate"
    network: WorkingNetwork
    data: Data
    folder: Path  # An engine's.


@dataclass(frozen=True)
class Probe(Request[Availability]):
    handler = f"{_TASKS}.engines:probe"
    target: str


@dataclass(frozen=True)
class Survey(Request[dict[str, Availability]]):
    handler = f"{_TASKS}.engines:survey"


@dataclass(frozen=True)
class Build(Request[Made]):
    handler = f"{_TASKS}.build:build"
    network: WorkingNetwork
    spec: EngineSpec
    calibration: StoredCalibration | None
    pins: dict[str, Precision]
    folder: Path
    # Given when the spec's budget is to be searched for, with the layers' effects if they are known.
    data: Data | None = None
    effects: Effects | None = None
    samples: Arrays | None = None  # A few of the project's, to check rewrites on.


@dataclass(frozen=True)
class ReadSamples(Request[Arrays | None]):
    """A few of the project's samples. None if its data cannot be read, which need not stop a build."""

    handler = f"{_TASKS}.data:read_samples"
    signature: Signature
    data: Data


@dataclass(frozen=True)
class Run(Request[Arrays]):
    handler = f"{_TASKS}.engines:run"
    engine: BuiltEngine
    inputs: Arrays


@dataclass(frozen=True)
class Validate(Request[list[Accuracy]]):
    handler = f"{_TASKS}.engines:validate"
    network: WorkingNetwork
    engines: tuple[BuiltEngine, ...]
    data: Data
    expects_classes: bool = False  # As for an engine with a budget of agreement.


@dataclass(frozen=True)
class Bench(Request[list[Timing]]):
    handler = f"{_TASKS}.timing:bench"
    engines: tuple[BuiltEngine, ...]
    data: Data
    threads: int | None


@dataclass(frozen=True)
class Rebatch(Request[EngineSpec]):
    """Builds an engine for another batch size, into `folder`."""

    handler = f"{_TASKS}.timing:rebatch"
    engine: BuiltEngine
    batch: int
    folder: Path


@dataclass(frozen=True)
class Profiled:
    profile: LayerProfile
    ran_in: str  # Empty for an engine that does not report it.
    environment: Environment
    busy: str  # A warning, or empty.


@dataclass(frozen=True)
class Profile(Request[Profiled]):
    handler = f"{_TASKS}.timing:profile"
    engine: BuiltEngine
    data: Data


@dataclass(frozen=True)
class Summarize(Request[Latency]):
    handler = f"{_TASKS}.timing:summarize"
    times_ms: tuple[float, ...]
    warm_up_runs: int
    device: str


@dataclass(frozen=True)
class CountWork(Request[Workload]):
    handler = f"{_TASKS}.explain:count"
    network: WorkingNetwork


@dataclass(frozen=True)
class FindRoofs(Request[Roofs | None]):
    handler = f"{_TASKS}.explain:find_roofs"
    device: str  # As its own machine calls it.
    threads: int


@dataclass(frozen=True)
class Export(Request[Manifest]):
    handler = f"{_TASKS}.bundle:export"
    engine: BuiltEngine
    facts: EngineFacts
    network: WorkingNetwork
    data: Data
    # Whether the network's recorded outputs hold, and so can be test vectors.
    has_recorded: bool
    destination: Path
    as_zip: bool
    with_samples: bool = False


@dataclass(frozen=True)
class Verify(Request[Verification]):
    handler = f"{_TASKS}.bundle:verify"
    path: Path
    device: str = "cpu"  # As its own machine calls it.
