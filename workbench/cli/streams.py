"""Standard streams whose errors do not stop a command, so that its work is saved even if a pipe's reader has left."""

import errno
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

# The reader has gone, as `head` does. Windows calls that an invalid argument.
_NO_READER = (errno.EPIPE, errno.EINVAL)


class GuardedStream:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
        self.failure: OSError | None = None
        if isinstance(self._stream, io.TextIOWrapper):
            self._stream.reconfigure(errors="replace")  # A console's code page may lack a name's letters.

    @property
    def has_failed(self) -> bool:
        """Whether output that someone wanted was lost, as on a full disk."""
        return self.failure is not None and self.failure.errno not in _NO_READER

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
