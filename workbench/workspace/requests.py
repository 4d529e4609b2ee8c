"""How operations name the tasks that workers run, and the records that pass between the two.

A task is a function in `tasks/` that takes a Reporter first. Those modules import ONNX, which the caller's process
must not, so `tasks` here only spells their names. mypy sees the real functions, and checks each call:

    summary = job.ask(tasks.network.describe, recipe.network)

On a cluster, each `Path` among the arguments travels there and back, and the files of each record with a `location`
travel there. So a task takes no file as a plain string.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.data.preprocessing import Preprocessing
from workbench.jobs.forking import LATER
from workbench.jobs.request import TaskName
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays
from workbench.precision.formats import Precision
from workbench.precision.settings import Method
from workbench.project.recipe import WorkingNetwork
from workbench.search.report import BudgetReport, GuardReport
from workbench.targets.engine_spec import EngineSpec

if TYPE_CHECKING:
    from workbench.workspace import tasks as tasks
else:
    tasks = TaskName("workbench.workspace.tasks")

# Importing these must not start a thread or touch a device, since workers are forked afterwards.
COMMON_IMPORTS = (
    *(f"workbench.workspace.tasks.{name}" for name in ("build", "guard", "repair", "timing")),
    LATER,
    "workbench.workspace.tasks.preload",
)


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
class BuildInputs:
    """What the project adds to an engine's spec. It is the same on every device."""

    network: WorkingNetwork
    signature: Signature
    calibration: StoredCalibration | None
    samples: Arrays | None  # A few of the project's, to check rewrites on.
    # The precision of each layer that the user has pinned, or that the guard or an earlier search has raised.
    pins: dict[str, Precision]
    guard: GuardReport | None
    search: BudgetReport | None
    preprocessing: Preprocessing
