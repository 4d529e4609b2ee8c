"""What is sent to a worker, and how far it has come."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from workbench.jobs.reporter import Reporter

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
# A function at the top of a module. Its arguments and its result are pickled.
Task = Callable[Concatenate[Reporter, Arguments], Result]


class TaskName:
    """Stands for a task without importing it: `TaskName("package").module.function`."""

    def __init__(self, module: str, name: str = "") -> None:
        self.__module__, self.__name__ = module, name

    def __getattr__(self, name: str) -> "TaskName":
        return TaskName(".".join(filter(None, [self.__module__, self.__name__])), name)


@dataclass(frozen=True)
class Request(Generic[Result]):
    """A call of a task. It holds the task's name, so that only the worker has to import it."""

    task: str  # "module:function"
    args: tuple[object, ...]
    kwargs: dict[str, Any]
    is_verbose: bool

    def call(self, reporter: Reporter) -> Result:
        reporter.is_verbose = self.is_verbose
        return cast(Result, resolve_name(self.task)(reporter, *self.args, **self.kwargs))


@dataclass(frozen=True)
class Progress:
    message: str
    done: int = 0
    total: int = 0  # 0 when the amount of work is unknown.
