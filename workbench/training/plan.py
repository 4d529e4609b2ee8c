"""What the workers of a run are sent."""

from dataclasses import dataclass, replace

from workbench.data.dataset import Dataset
from workbench.data.preprocessing import Origin
from workbench.network.tensors import Array
from workbench.training.data.split import Split
from workbench.training.requests import TrainingRequest


@dataclass(frozen=True)
class Plan:
    """A request whose data has been checked and divided."""

    request: TrainingRequest
    split: Split
    title: str  # Of the data.
    class_names: tuple[str, ...]  # Those of the trained network.
    preprocessing_origin: Origin | None  # None where the project had its preprocessing already.
    frozen: tuple[str, ...]
    seen: Array  # The digests of the samples that this run and those before it train on.

    def for_workers(self, request: TrainingRequest) -> "Plan":
        """The split names all the files that are read, so no others need travel to a cluster."""
        return replace(self, request=request.changed(data=None, validation=None))


@dataclass(frozen=True)
class RunDatasets:
    trained_on: Dataset
    calibration: Dataset
    validation: Dataset
