"""What the window remembers between runs."""

import os
from pathlib import Path

from platformdirs import user_config_path
from PySide6.QtCore import QByteArray, QSettings

_MOST_RECENT = 8


class Preferences:
    def __init__(self) -> None:
        usual = user_config_path("network-workbench", appauthor=False) / "window.ini"
        self._settings = QSettings(os.environ.get("WORKBENCH_SETTINGS") or str(usual), QSettings.Format.IniFormat)

    @property
    def theme(self) -> str:
        return str(self._settings.value("theme", "system"))

    @theme.setter
    def theme(self, choice: str) -> None:
        self._settings.setValue("theme", choice)

    @property
    def cluster(self) -> str:
        """The last address that the user connected to. It is offered again, and never connected to unasked."""
        return str(self._settings.value("cluster", ""))

    @cluster.setter
    def cluster(self, address: str) -> None:
        self._settings.setValue("cluster", address)

    @property
    def geometry(self) -> QByteArray:
        stored = self._settings.value("geometry")
        return stored if isinstance(stored, QByteArray) else QByteArray()

    @geometry.setter
    def geometry(self, geometry: QByteArray) -> None:
        self._settings.setValue("geometry", geometry)

    @property
    def recent(self) -> list[Path]:
        paths = map(Path, str(self._settings.value("recent", "")).splitlines())
        return [path for path in paths if path.is_file()]

    def add_recent(self, path: Path) -> None:
        paths = list(dict.fromkeys([path, *self.recent]))[:_MOST_RECENT]
        self._settings.setValue("recent", "\n".join(map(str, paths)))
