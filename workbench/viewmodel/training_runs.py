"""Training runs as rows of a table and as JSON, and the data that a front end describes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.records import parse_settings
from workbench.data.class_names import checked_names, read_class_names
from workbench.training.data.records import Masks, TrainingData
from workbench.training.results import METRIC_TITLES as METRIC_TITLES
from workbench.training.results import TrainingRun as TrainingRun
from workbench.training.results import score_text as score_text
from workbench.training.settings import TrainingSettings
from workbench.workspace.operations.training import Place, training_data

_FLAGS = {name: name for name in ("layers", "epochs", "precision", "seed", "learning_rate")}
_FLAGS |= {"devices": "device", "batch_size": "batch", "augmentation": "augment"}
RUN_HEADINGS = ("Run", "What", "Data", "Epochs", "Rate", "Precision", "Held out", "Time")


def run_row(run: TrainingRun) -> list[str]:
    return [
        str(run.number),
        run.title,
        run.data_title,
        str(run.epochs),
        f"{run.settings.learning_rate:.2g}",
        run.settings.precision,
        f"{METRIC_TITLES[run.metric]} {score_text(run.metric, run.score)}",
        f"{run.seconds:.0f} s" if run.seconds < 90 else f"{run.seconds / 60:.0f} min",
    ]


def run_keys(run: TrainingRun) -> dict[str, object]:
    """The score is also under the name of its metric, and `top1` is always there."""
    return dict(run) | {"epochs": run.epochs, run.metric: run.score} | run.facts


def train_options(
    data: Place = None,
    validation: str | Path | TrainingData | None = None,
    settings: Mapping[str, object] | TrainingSettings | None = None,
    *,
    goal: str = "train",
    resume: bool = False,
) -> dict[str, object]:
    """The options of `workbench train` that do what `Workspace.train` does with these arguments."""
    given = settings.model_dump(exclude_defaults=True) if isinstance(settings, TrainingSettings) else settings or {}
    rest = {name: value for name, value in given.items() if value not in (None, "", "auto")}
    options: dict[str, object] = {"data": data, "validation": getattr(validation, "location", validation)}
    if isinstance(data, Mapping | TrainingData) and (data := training_data(data)):
        options |= {
            "data": data.location,
            "task": None if data.task == "auto" else data.task,
            "masks": data.masks and data.masks.location,
            **{name: ",".join(getattr(data, name)) or None for name in ("ignore", "columns", "targets", "class_names")},
        }
    for name, flag in _FLAGS.items():
        value = rest.pop(name, None)
        options[flag] = ",".join(value) or None if isinstance(value, list | tuple) else value
    return options | {"set": rest, "for": None if goal == "train" else goal, "resume": resume}


def described_data(
    location: str | None,
    task: str | None,
    masks: Path | None,
    ignore: Sequence[str],
    columns: Sequence[str],
    targets: Sequence[str],
    class_names: Path | None,
) -> TrainingData | None:
    given = {
        "task": task,
        "masks": masks and Masks(location=str(masks)),
        "ignore": ignore,
        "columns": columns,
        "targets": targets,
        "class_names": class_names and _names(class_names),
    }
    given = {name: value for name, value in given.items() if value}
    if location is not None:
        return parse_settings(TrainingData, given | {"location": location}, "the training data")
    if given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} describes the data.", "Give that with --data PATH.")
    return None


def _names(given: Path) -> tuple[str, ...]:
    """From a file, or as they are typed with commas between."""
    is_typed = "," in str(given) and not os.path.lexists(given)
    return checked_names(str(given).split(","), "--class-names") if is_typed else read_class_names(given)
