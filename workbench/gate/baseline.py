"""The baseline file: what was measured of a project's engines at a time when they were good."""

import json
from pathlib import Path

from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.files import write_atomically
from workbench.base.limits import read_whole
from workbench.base.records import Record, to_json
from workbench.base.stored_formats import Format, only_adds_fields
from workbench.measure.results import Accuracy, Environment, Latency, Memory
from workbench.project.file import PROJECT_FORMAT, Project, read_project
from workbench.targets.usage import Usage

SAVE_ONE = "Save one with `workbench gate PROJECT --baseline FILE --save`."
BASELINE_FORMAT = Format(
    "network-workbench-baseline",
    "a baseline",
    f"{SAVE_ONE} A copy of the project serves too, once its engines are validated and timed.",
    (only_adds_fields,),
)


class Measured(Record):
    """One engine. What has not been measured of it is None."""

    name: str
    key: str
    target: str
    precision: str
    batch: int
    accuracy: Accuracy | None = None
    latency: Latency | None = None
    memory: Memory | None = None
    environment: Environment | None = None
    usage: Usage | None = Field(default=None, exclude_if=lambda usage: usage is None)


class Baseline(Record):
    data_key: str  # Of the samples that accuracy was measured on, and of how they were prepared and judged.
    # The edits that were known to change the outputs, which saving the baseline has accepted.
    changing_edits: tuple[str, ...] = ()
    engines: tuple[Measured, ...]


def read_baseline(path: Path) -> Baseline | Project:
    """A project that has been measured serves too, whatever its file is called."""
    if not path.exists():
        raise InputError(f"There is no baseline {path}.", f"Check the path. {SAVE_ONE}")
    content = read_whole(path)
    return read_project(path) if _is_project(content) else BASELINE_FORMAT.parse(content, path, Baseline)


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_atomically(path, to_json(BASELINE_FORMAT.with_header(baseline.model_dump(mode="json"))).encode())


def _is_project(content: bytes) -> bool:
    try:
        return bool(json.loads(content)["format"] == PROJECT_FORMAT.name)
    except (ValueError, RecursionError, LookupError, TypeError):
        return False
