"""Writing a project's unsaved state to its autosave store after each change, on a thread of its own."""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from workbench.base.errors import InputError
from workbench.project.unsaved import AutosaveStore, UnsavedState

# Changes come in bursts, and a short command has saved before this is over.
_DELAY_S = 0.2

Source = Callable[[], UnsavedState | None]


class Autosave:
    """It makes no folder and no thread until there is something to keep."""

    def __init__(self) -> None:
        self._store: AutosaveStore | None = None
        self._timer: threading.Timer | None = None
        self._is_closed = False
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._at_exit: weakref.finalize[..., Autosave] | None = None

    @property
    def store(self) -> AutosaveStore:
        with self._lock:
            if self._store is None:
                self._store = AutosaveStore.new()
                # A script that ends in good order, with neither save nor close, has not lost anything.
                self._at_exit = weakref.finalize(self, _discard, self._store)
            return self._store

    def resume(self, store: AutosaveStore) -> None:
        self._store = store

    def write_soon(self, source: Source) -> None:
        def write() -> None:
            self._timer = None
            self.write(source)

        with self._lock:
            if self._timer is None and not self._is_closed:
                self._timer = timer = threading.Timer(_DELAY_S, write)
                timer.name, timer.daemon = "autosave", True
                timer.start()

    def write(self, source: Source) -> None:
        """A disk that refuses does not stop the work. The next change tries again."""
        with self._writing:
            if not self._is_closed and ((snapshot := source()) or self._store):
                with suppress(InputError, OSError):
                    self.store.write(snapshot)

    def hold(self) -> None:
        """Keep the copy even if the program ends without `close`."""
        if self._at_exit is not None:
            self._at_exit.detach()

    def close(self, *, keep: bool) -> None:
        with self._writing, self._lock:
            self._is_closed = True
            if timer := self._timer:
                timer.cancel()
            self.hold()
            if self._store is not None:
                (AutosaveStore.release if keep else _discard)(self._store)
                self._store = None


def _discard(store: AutosaveStore) -> None:
    store.write(None)
    store.release()
