"""What the window remembers between runs."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_config_path
from PySide6.QtCore import QByteArray

from workbench.base.errors import InputError
from workbench.base.files import write_atomically

_MOST_RECENT, _MOST_CHOICES = 8, 100


class _File:
    """Written on another thread. QSettings waits for the disk on the window's, which takes long beside a build."""

    def __init__(self, path: Path) -> None:
        self._path, self._writer = path, ThreadPoolExecutor(1, "preferences")
        self._values = self._read()

    def get(self, key: str) -> str:
        return self._values.get(key, "")

    def set(self, key: str, value: str) -> None:
        if value != self.get(key):
            self._values[key] = value
            self._writer.submit(self._write, key)

    def wait(self) -> None:
        self._writer.submit(lambda: None).result()

    def _read(self) -> dict[str, str]:
        with suppress(OSError, ValueError, RecursionError):
            if isinstance(stored := json.loads(self._path.read_bytes()), dict):
                return {key: value for key, value in stored.items() if isinstance(value, str)}
        return {}

    def _write(self, key: str) -> None:
        """Only this key, since another window may have changed the others."""
        if (stored := self._read()).get(key) != self._values[key]:
            with suppress(InputError):
                write_atomically(self._path, json.dumps(stored | {key: self._values[key]}, indent=2).encode())


_file_at = cache(_File)


class _Text:
    """A preference that is stored as it is, under the name of its attribute."""

    def __init__(self, default: str = "") -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, preferences: "Preferences", owner: type) -> str:
        return preferences._file.get(self._key) or self._default

    def __set__(self, preferences: "Preferences", value: str) -> None:
        preferences._file.set(self._key, value)


class Preferences:
    theme = _Text("system")
    cluster = _Text()  # The last address that the user connected to. It is only offered, and never connected to.
    panel = _Text()  # The one that is open under the jobs bar.
    folder = _Text()  # Where a file was last chosen.

    def __init__(self) -> None:
        usual = user_config_path("network-workbench", appauthor=False) / "window.json"
        self._file = _file_at(Path(os.environ.get("WORKBENCH_SETTINGS") or usual))

    def wait_until_written(self) -> None:
        self._file.wait()

    @property
    def geometry(self) -> QByteArray:
        return QByteArray.fromHex(self._file.get("geometry").encode("ascii", "ignore"))

    @geometry.setter
    def geometry(self, geometry: QByteArray) -> None:
        self._file.set("geometry", bytes(geometry.data()).hex())

    @property
    def details_width(self) -> int:
        stored = self._file.get("details_width")
        return int(stored) if stored.isdecimal() else 0

    @details_width.setter
    def details_width(self, width: int) -> None:
        self._file.set("details_width", str(width))

    @property
    def recent(self) -> list[Path]:
        paths = map(Path, self._file.get("recent").splitlines())
        return [path for path in paths if path.is_file()]

    def clear_recent(self) -> None:
        self._file.set("recent", "")

    def add_recent(self, path: Path) -> None:
        paths = list(dict.fromkeys([path, *self.recent]))[:_MOST_RECENT]
        self._file.set("recent", "\n".join(map(str, paths)))

    def choice_for(self, project: Path) -> str:
        """The target and the precision that were last chosen for it, or nothing."""
        return self._choices.get(str(project), "")

    def set_choice_for(self, project: Path, choice: str) -> None:
        if (choices := self._choices).pop(str(project), None) != choice:
            kept = [*choices.items(), (str(project), choice)][-_MOST_CHOICES:]
            self._file.set("choices", "\n".join(f"{chosen}\t{path}" for path, chosen in kept))

    @property
    def _choices(self) -> dict[str, str]:
        lines = (line.partition("\t") for line in self._file.get("choices").splitlines())
        return {path: choice for choice, _, path in lines}
