"""What all of the methods share: the open project, and the queues of its jobs."""

from collections.abc import Callable, Sequence
from typing import Concatenate

from workbench.jobs.job import Job
from workbench.jobs.request import Arguments, Result
from workbench.jobs.scheduler import JobContext, Scheduler
from workbench.workspace.state import State

Operation = Callable[Concatenate[State, JobContext, Arguments], Result]


class Methods:
    _state: State
    _jobs: Scheduler

    def _quick(
        self, title: str, operation: Operation[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Job[Result]:
        return self._jobs.submit(title, lambda job: operation(self._state, job, *args, **kwargs))

    def _long(
        self, title: str, operation: Operation[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Job[Result]:
        return self._jobs.submit(title, lambda job: operation(self._state, job, *args, **kwargs), long=True)


def listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
