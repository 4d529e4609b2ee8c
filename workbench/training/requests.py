"""What is asked of a training."""

from pydantic import JsonValue

from workbench.base.records import Record
from workbench.training.data.records import TrainingData
from workbench.training.settings import Goal, TrainingSettings


class TrainingRequest(Record):
    goal: Goal = "train"
    # With none, it is that of the last training, or else the calibration data.
    data: TrainingData | None = None
    validation: TrainingData | None = None
    # Those that were set, even to their defaults, have to agree with a run that is resumed.
    settings: TrainingSettings = TrainingSettings()
    # For the goal's own function, as `Preparation.options`.
    options: dict[str, JsonValue] = {}
    resume: bool = False
