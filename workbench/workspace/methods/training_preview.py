"""Looking at training data before a training."""

from collections.abc import Mapping

from workbench.base.records import parse_settings
from workbench.jobs.job import Job
from workbench.jobs.scheduler import JobContext
from workbench.training.data.preview import TrainingPreview
from workbench.training.requests import TrainingRequest
from workbench.training.settings import TrainingSettings
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import training
from workbench.workspace.operations.network import current_network
from workbench.workspace.requests import tasks


class TrainingPreviewMethods(Methods):
    def preview_training(
        self,
        data: training.Place = None,
        validation: training.Place = None,
        settings: Mapping[str, object] | TrainingSettings | None = None,
        *,
        goal: str = "train",
    ) -> Job[TrainingPreview]:
        """Check and divide the data as `train` would, and say what it holds. It needs no PyTorch."""

        def work(job: JobContext) -> TrainingPreview:
            request = parse_settings(TrainingRequest, {"goal": goal}, "training").changed(
                data=training.training_data(data),
                validation=training.training_data(validation),
                settings=training.training_settings(settings),
            )
            recipe = self._state.recipe.changed(network=current_network(self._state, job))
            return job.run(tasks.training_preview.preview, recipe, training.with_data(self._state, recipe, request))

        return self._jobs.submit("Read the training data", work, long=True)
