"""What is sent to a worker, and what comes back while it works."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

Result = TypeVar("Result")


class Request(Generic[Result]):
    """A frozen description of some work. It names its code, so that only the worker has to import that."""

    # "module:function", called with the request and a Reporter.
    handler: ClassVar[str]


@dataclass(frozen=True)
class Progress:
    message: str
    done: int = 0
    total: int = 0  # 0 when the amount of work is unknown.


@dataclass(frozen=True)
class LogLine:
    text: str


@dataclass(frozen=True)
class Stoppable:
    """Whether the work now ends by itself when it is asked to."""

    listens: bool


@dataclass(frozen=True)
class Outcome:
    """The last message of a request: its result, or the error that it ended with."""

    value: object = None
    error: Exception | None = None
