"""The runs that have begun and not ended. Each has a folder, with what was asked of it and its last checkpoint."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.files import remove, write_atomically
from workbench.base.records import Record, to_json
from workbench.base.stored_formats import Format
from workbench.project.file import relative
from workbench.project.links import moved
from workbench.project.stages import StageFolder, link_or_copy
from workbench.training.requests import TrainingRequest
from workbench.training.results import StoppedTraining, TrainingProgress

RUN_FORMAT = Format("network-workbench-training", "a stopped training", "Train again without resuming.")
_FILE = "run.json"
_CHECKPOINTS_KEPT = 3


class RunState(Record):
    request: TrainingRequest
    began_with: str  # The key of that network.
    # Of all that decides its steps: the network, the data's content, the preprocessing, the settings.
    key: str
    progress: TrainingProgress | None = None  # At its last checkpoint.
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class RunFolder:
    folder: Path
    state: RunState

    @classmethod
    def new(cls, stages: StageFolder, state: RunState) -> "RunFolder":
        run = cls(stages.stopped / uuid.uuid4().hex[:12], state)
        run._write(state)
        return run

    @classmethod
    def read(cls, folder: Path) -> "RunFolder":
        state = RUN_FORMAT.read(folder / _FILE, RunState)
        return cls(folder, moved(state, lambda location: os.path.normpath(_project_folder(folder) / location)))

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def summary(self) -> StoppedTraining:
        request = self.state.request
        return StoppedTraining(
            goal=request.goal,
            settings=request.settings,
            data_title=request.data.title if request.data else "",
            time=self.state.time,
            progress=self.state.progress,
        )

    @property
    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.folder.iterdir())

    def note(self, progress: TrainingProgress | None) -> None:
        self._write(self.state.changed(progress=progress, time=datetime.now(UTC)))

    def copy_to(self, stages: StageFolder) -> None:
        """As it is on disk now. It is for a project that has been saved under another name."""
        copy = RunFolder(stages.stopped / self.folder.name, self.state)
        if copy.folder != self.folder and (self.folder / _FILE).is_file():
            state = RunFolder.read(self.folder).state
            if self.checkpoint.is_file() and not self.checkpoint.is_symlink():
                link_or_copy(self.checkpoint, copy.checkpoint)
            copy._write(state)

    def _write(self, state: RunState) -> None:
        """The data's place is stored as the project stores it, so that the two can be moved together."""
        if not (ignore := self.folder.parent / ".gitignore").exists():
            write_atomically(ignore, b"*\n")
        stored = moved(state, lambda location: relative(location, _project_folder(self.folder)))
        write_atomically(self.folder / _FILE, to_json(RUN_FORMAT.with_header(stored.model_dump(mode="json"))).encode())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other programs from resuming or deleting it. The system frees it after a kill."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.folder / "run.lock", timeout=0))
            except Timeout as error:
                raise InputError("Another program is running this training.", "Stop it there first.") from error
            except (OSError, NotImplementedError):
                pass  # A disk with no locks is still worth training on.
            yield

    def delete(self) -> None:
        """Unless it is running."""
        with suppress(InputError, OSError):
            with self.claimed():
                remove(self.folder / _FILE)
            remove(self.folder)
            if {each.name for each in self.folder.parent.iterdir()} <= {".gitignore"}:
                remove(self.folder.parent)
                self.folder.parent.parent.rmdir()


def stopped_runs(stages: StageFolder) -> list[RunFolder]:
    """The newest first. But of those that would take the same steps, the one that has come furthest is first."""
    found = []
    for file in stages.stopped.glob(f"*/{_FILE}"):
        with suppress(InputError):
            if not file.parent.is_symlink() and not stages.stopped.is_symlink():
                found.append(RunFolder.read(file.parent))
    times = {run.state.key: run.state.time for run in sorted(found, key=lambda run: run.state.time.timestamp())}

    def rank(run: RunFolder) -> tuple[float, float]:
        return times[run.state.key].timestamp(), run.state.progress.position if run.state.progress else 0

    return sorted(found, key=rank, reverse=True)


def delete_old_runs(stages: StageFolder) -> None:
    """A run that ended before its first checkpoint never takes the place of one that has a checkpoint."""
    runs = stopped_runs(stages)
    with_checkpoint = [run for run in runs if run.checkpoint.exists()]
    for run in runs[1:]:
        if run not in with_checkpoint[:_CHECKPOINTS_KEPT]:
            run.delete()


def _project_folder(run: Path) -> Path:
    return run.parents[2]
