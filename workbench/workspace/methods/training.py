"""Training, and the runs that a project keeps."""

from collections.abc import Mapping, Sequence

from workbench.base.records import parse_settings
from workbench.data.dataset import Thumbnail
from workbench.jobs.job import Job
from workbench.jobs.scheduler import JobContext
from workbench.project.runs import runs_in_force, runs_of
from workbench.training.requests import TrainingRequest
from workbench.training.results import StoppedTraining, TrainingProgress, TrainingRun
from workbench.training.settings import TrainingSettings
from workbench.workspace.methods.base import Methods, listed
from workbench.workspace.operations import runs, training


class TrainingMethods(Methods):
    def train(
        self,
        data: training.Place = None,
        validation: training.Place = None,
        settings: Mapping[str, object] | TrainingSettings | None = None,
        *,
        goal: str = "train",
        resume: bool = False,
    ) -> Job[TrainingRun]:
        """Train the network, which then is the project's. The default `data` is that of the last training.

        Cancelling the job stops the run, and `resume=True` goes on from its last checkpoint.
        """

        def work(job: JobContext) -> TrainingRun:
            request = parse_settings(TrainingRequest, {"goal": goal, "resume": resume}, "training").changed(
                data=training.training_data(data),
                validation=training.training_data(validation),
                settings=training.training_settings(settings),
            )
            return training.train(self._state, job, request)

        return self._jobs.submit("Train for int8" if goal == "int8" else "Train", work, long=True)

    @property
    def training_progress(self) -> TrainingProgress | None:
        """The curves and the time left of the run that is going on. Its job tells its listeners when this changes."""
        return self._state.training_progress

    @property
    def stopped_training(self) -> StoppedTraining | None:
        """The run that `resume=True` would go on with."""
        found = [] if self._state.training_progress else training.resumable(self._state)
        return found[0].summary if found else None

    def discard_stopped_training(self) -> Job[None]:
        """Delete the checkpoints of the runs that could be resumed."""
        return self._quick("Discard the stopped run", training.discard_stopped)

    def undo_training(self) -> Job[TrainingRun | None]:
        """Go back to the network before the last training, even in a project that has just been opened."""
        return self._quick("Undo the training", runs.undo_training)

    def use_run(self, number: int) -> Job[TrainingRun]:
        """Make the network of one of the `training_runs` the project's."""
        return self._quick(f"Use run {number}", runs.use_run, number)

    def training_samples(self, number: int, indices: Sequence[int]) -> Job[tuple[Thumbnail, ...]]:
        """Held-out samples of a run, by the indices that its confusion matrix and its mistakes give."""
        return self._quick("Read the samples", runs.show_samples, number, tuple(indices))

    @property
    def training_runs(self) -> tuple[TrainingRun, ...]:
        """Every run that has ended, oldest first, whether or not it has been undone."""
        return runs_of(self._state.current) if self._state.current else ()

    @property
    def trainings(self) -> tuple[TrainingRun, ...]:
        """The runs that the project's network has been through, oldest first."""
        return runs_in_force(self._state.current) if self._state.current else ()

    @property
    def frozen_layers(self) -> tuple[str, ...]:
        return self._state.current.recipe.frozen if self._state.current else ()

    def freeze(self, layers: str | Sequence[str], frozen: bool = True) -> None:
        """Have every training leave the weights of these layers as they are, or with `frozen=False` no longer."""
        names, before = listed(layers), self._state.recipe.frozen
        after = tuple(dict.fromkeys((*before, *names)) if frozen else (name for name in before if name not in names))
        self._state.edit("Freeze layers" if frozen else "Unfreeze layers", lambda recipe: recipe.changed(frozen=after))
