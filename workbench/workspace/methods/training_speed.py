"""Finding the precision that trains fastest."""

from workbench.jobs.job import Job
from workbench.training.devices.results import PrecisionTimes
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import training_speed


class TrainingSpeedMethods(Methods):
    def time_precisions(
        self, device: str | None = None, *, batch_size: int | None = None, layers: str = "all"
    ) -> Job[PrecisionTimes]:
        """Time a few training steps in each precision, and see which use tensor cores. Needs no data."""
        return self._long("Time each precision", training_speed.time_precisions, device, batch_size, layers)
