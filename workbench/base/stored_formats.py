"""The one reader of everything that users keep: projects, calibration files, baselines, bundles and the rest.

A stored file is a JSON object that names its format and version. An older one is brought up to date by the format's
migrations, one version at a time, before it is validated. A newer one is refused, so that it is never written back
with parts missing.

To change what a format holds, append a migration and add a fixture of the new version to `tests/fixtures`.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from workbench.base.errors import InputError
from workbench.base.limits import read_whole
from workbench.base.records import Record

R = TypeVar("R", bound=Record)
Document = dict[str, Any]
Migration = Callable[[Document], Document]


class NewerFormat(InputError):
    """A later release has saved it."""


def only_adds_fields(document: Document) -> Document:
    """The migration to a version whose new fields have defaults that mean what the older files meant."""
    return document


@dataclass(frozen=True)
class Format:
    name: str  # As a file gives it under "format".
    title: str  # As in "cannot be read as a project".
    fix: str  # For a file that is damaged.
    # The first takes the content of version 1 to that of version 2, and so on.
    migrations: tuple[Migration, ...] = ()
    # For a format that people also write by hand: a file that names no format or version is of version 1.
    header_is_optional: bool = False

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def with_header(self, content: Mapping[str, Any]) -> Document:
        return {"format": self.name, "format_version": self.version, **content}

    def read(self, path: Path, model: type[R]) -> R:
        return self.parse(read_whole(path), path, model)

    def parse(self, text: bytes, path: Path, model: type[R]) -> R:
        """`path` names the file in errors."""
        try:
            return model.model_validate(self.content_of(text, path))
        except ValidationError as error:
            first = error.errors()[0]
            why = first["msg"].removeprefix("Value error, ").rstrip(".").lower()
            raise self.unreadable(path, f"{'.'.join(map(str, first['loc']))}: {why}".removeprefix(": ")) from error

    def content_of(self, text: bytes, path: Path) -> Document:
        """What the file holds besides its header, as the current version has it."""
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise self.unreadable(path, f"it is not valid JSON{where}") from error
        if isinstance(document, dict) and self.header_is_optional:
            document = {"format": self.name, "format_version": 1} | document
        if not isinstance(document, dict) or document.pop("format", None) != self.name:
            raise self.unreadable(path, "it is some other kind of JSON")
        version = document.pop("format_version", None)
        if type(version) is not int or version < 1:
            raise self.unreadable(path, "it has no valid format_version")
        if version > self.version:
            raise NewerFormat(f"{path} was saved by a newer Network Workbench.", "Upgrade to use it. It is untouched.")
        try:
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # It has not been validated yet.
            raise self.unreadable(path, f"it does not hold what version {version} held") from error
        return dict(document)

    def unreadable(self, path: Path, why: str) -> InputError:
        return InputError(f"{path} cannot be read as {self.title}: {why}.", self.fix)
