"""Pruning, which is a training run with a goal of its own."""

from collections.abc import Mapping

from workbench.base.records import parse_settings
from workbench.jobs.job import Job
from workbench.jobs.scheduler import JobContext
from workbench.training.pruning.options import PruningOptions
from workbench.training.requests import TrainingRequest
from workbench.training.results import TrainingRun
from workbench.training.settings import TrainingSettings
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import training


class PruningMethods(Methods):
    def prune(
        self,
        keep: float | None = None,
        data: training.Place = None,
        validation: training.Place = None,
        settings: Mapping[str, object] | TrainingSettings | None = None,
        *,
        resume: bool = False,
    ) -> Job[TrainingRun]:
        """Remove channels until `keep` of the multiply-adds are left, by default half, and then train to recover.

        The default `data` is that of the last training, or else the calibration data. It needs no labels. The run's
        `facts` have `multiply_adds_before` and `multiply_adds`.
        """

        def work(job: JobContext) -> TrainingRun:
            options = parse_settings(PruningOptions, {} if keep is None else {"keep": keep}, "pruning")
            request = TrainingRequest(
                goal="prune",
                data=training.training_data(data),
                validation=training.training_data(validation),
                settings=training.training_settings(settings),
                options={} if resume and keep is None else options.model_dump(),
                resume=resume,
            )
            return training.train(self._state, job, request)

        return self._jobs.submit("Prune", work, long=True)
