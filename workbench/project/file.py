"""Reading and writing `.wbproj` files. In a file paths are relative to it; in memory they are absolute."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from workbench.errors import InputError, file_hint
from workbench.files import real_path, write_atomically
from workbench.limits import read_whole
from workbench.network.builtin import is_builtin
from workbench.project.links import with_locations
from workbench.project.recipe import Recipe
from workbench.project.results import Results
from workbench.records import Record, to_json
from workbench.targets.host import quoted

SUFFIX = ".wbproj"
FORMAT = "network-workbench-project"
FORMAT_VERSION = 1


class NewerProject(InputError):
    """A later release has saved it."""


class Project(Record):
    recipe: Recipe
    results: Results = Results()


def read_project(path: Path) -> Project:
    if not path.exists():
        hint = f"Did you mean '{path}{SUFFIX}'? " if Path(f"{path}{SUFFIX}").is_file() else file_hint(path)
        raise InputError(
            f"There is no project {path}.",
            f"{hint}Check the path, or make one with `workbench new SOURCE -o PROJECT`.",
        )
    try:
        document = json.loads(read_whole(path))
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise _not_a_project(path, f"it is not valid JSON{where}") from error
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise _not_a_project(path, "it is some other kind of JSON")
    version = document.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerProject(f"{path} was saved by a newer Network Workbench.", "Upgrade to open it. It is untouched.")
    if version != FORMAT_VERSION:
        raise _not_a_project(path, "it has no valid format_version")
    try:
        project = Project.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise _not_a_project(path, f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}") from error
    folder = real_path(path).parent

    def absolute(location: str) -> str:
        if "\0" in location or len(location) > 3000 or any(len(part) > 255 for part in Path(location).parts):
            raise _not_a_project(path, f"{location[:40]!r} cannot be the path of a file")
        return os.path.normpath(folder / location)

    return _relocated(project, absolute)


def check_project_name(path: Path) -> None:
    """The suffix keeps a slip of the hand from writing a project over a network."""
    if path.suffix.lower() != SUFFIX:
        raise InputError(f"{path} is not the name of a project.", f"End it in {SUFFIX}.")


def check_replaceable(path: Path) -> None:
    """Not even saving under its name, or `new --force`, writes over the project of a newer release."""
    try:
        read_project(path)
    except NewerProject as error:
        raise InputError(error.problem, "It is untouched. Choose another name.") from error
    except InputError:
        pass


def write_project(path: Path, project: Project) -> None:
    if path.exists() and not os.access(path, os.W_OK):  # Renaming over it would not ask.
        raise InputError(f"{path} is read-only.", "Save under another name, or allow writing to it.")
    stored = _relocated(project, lambda location: _relative(location, real_path(path).parent))
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, **stored.model_dump(mode="json")}
    write_atomically(path, to_json(document).encode())


def _not_a_project(path: Path, why: str) -> InputError:
    if path.suffix.lower() in (".onnx", ".mat"):
        return InputError(
            f"{path} is a network, not a project.", f"Make one with `workbench new {quoted(path)} -o PROJECT`."
        )
    return InputError(f"{path} cannot be read as a project: {why}.", "Restore it from a copy, or correct it by hand.")


def _relative(location: str, folder: Path) -> str:
    try:
        relative = Path(os.path.relpath(location, folder)).as_posix()
    except ValueError:  # On another Windows drive.
        return Path(location).as_posix()
    return f"./{relative}" if is_builtin(relative) else relative


def _relocated(project: Project, move: Callable[[str], str]) -> Project:
    recipe = with_locations(project.recipe, move)
    export = recipe.export and recipe.export.changed(location=move(recipe.export.location))
    return project.changed(recipe=recipe.changed(export=export))
