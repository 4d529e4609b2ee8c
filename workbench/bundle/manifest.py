"""`manifest.json`: what a bundle is, what it needs, and what was measured of it."""

from typing import Literal

from pydantic import JsonValue

from workbench.data.preprocessing import Preprocessing
from workbench.measure.results import Accuracy, Latency
from workbench.network.tensors import TensorInfo
from workbench.precision.settings import Precision
from workbench.records import Record
from workbench.repair.edits import Edit, Evidence

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 1


class ProvedEdit(Record):
    edit: Edit
    evidence: Evidence | None  # None for an edit that changes no value, such as fixing a shape.


class EngineFacts(Record):
    """The part of a manifest that the project knows."""

    name: str
    # What the project files this engine's results under. Those measured from the bundle come back by it.
    key: str = ""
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
    preprocessing: Preprocessing | None
    edits: tuple[ProvedEdit, ...]
    # The network against the outputs that were recorded where it was trained.
    recorded: Evidence | None
    accuracy: Accuracy | None
    latency: Latency | None
    warnings: tuple[str, ...]


class Requirements(Record):
    python_packages: tuple[str, ...]
    system: tuple[str, ...]


class SelfTest(Record):
    cases: int
    # How many of them, from the first, were recorded where the network was trained.
    recorded_cases: int
    # An output passes when its largest error is at most this share of its largest expected magnitude.
    tolerance: float


class Manifest(EngineFacts):
    format: Literal["network-workbench-bundle"] = "network-workbench-bundle"
    format_version: int = FORMAT_VERSION
    workbench_version: str
    requires: Requirements
    self_test: SelfTest
    # The files that `run.py --rebuild` makes anew, and the smallest and largest shape of each input that has a range.
    rebuildable: tuple[str, ...] = ()
    shape_ranges: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {}
    files: dict[str, str]  # Every other file, with its SHA-256.


class Verification(Record):
    """What `verify` found. "not run" means that the files are whole but this machine cannot run the engine."""

    outcome: Literal["passed", "failed", "not run"]
    files: int
    report: str
