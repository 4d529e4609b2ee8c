"""Training, and the runs that a project keeps."""

from collections.abc import Sequence

from workbench.project.runs import runs_in_force, runs_of
from workbench.training.results import TrainingRun
from workbench.workspace.methods.base import Methods, listed


class TrainingMethods(Methods):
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
