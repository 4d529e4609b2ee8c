"""The kinds of file that the workbench writes under a name that the user gives, and how each is told by its content.

An output replaces an earlier output of its kind, or an empty file, and nothing else. A name proves nothing: `agent.mat`
and `ranges.mat` have the same suffix, and only one of them can be made again.
"""

import json
import os
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.files import real_path, staged, write_atomically
from workbench.base.limits import read_whole
from workbench.gate.baseline import BASELINE_FORMAT
from workbench.network.tensors import Arrays
from workbench.project.recipe import Recipe

# Without it the outputs of a run would look like any other arrays, such as those recorded in training.
_OUTPUTS_COMMENT = b"Outputs of Network Workbench"


@dataclass(frozen=True)
class OutputKind:
    title: str  # With its article.
    recognizes: Callable[[Path], bool]  # It may raise anything for a file of another kind.


def _json_of_format(name: str) -> Callable[[Path], bool]:
    return lambda path: json.loads(read_whole(path))["format"] == name


def _starts_with(pattern: str) -> Callable[[Path], bool]:
    def recognizes(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(2**14).decode(errors="replace"), re.DOTALL) is not None

    return recognizes


def _is_calibration(path: Path) -> bool:
    if path.suffix.lower() != ".mat":
        return _json_of_format("network-workbench-calibration")(path)
    from workbench.network.importers.matlab.container import variable_names  # It imports HDF5, which takes a while.

    return variable_names(path) == {"calResults", "workbenchCalibration"}


def _is_run_outputs(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.comment == _OUTPUTS_COMMENT


def _is_gate_table(path: Path) -> bool:
    """Text that was added below the table makes it the user's."""
    heading, *rest = read_whole(path).decode().splitlines()
    is_ours = re.match("### The gate (passed|failed) against ", heading) is not None
    return is_ours and all(line.startswith("|") for line in rest if line)


CALIBRATION = OutputKind("a calibration result file of the workbench", _is_calibration)
BASELINE = OutputKind("a baseline", _json_of_format(BASELINE_FORMAT.name))
RUN_OUTPUTS = OutputKind("the outputs of an earlier run", _is_run_outputs)
GALLERY = OutputKind("a gallery of changed samples", _starts_with("<!doctype .*<title>Samples whose answer changed<"))
REPORT = OutputKind("a report of the workbench", _starts_with(r"\s*<!DOCTYPE .* Network Workbench report</title>"))
CHART = OutputKind(
    "a chart of the workbench",
    _starts_with("""\ufeff"Series","|<svg xmlns="[^"]*" role="img" font-family="Inter, 'Segoe UI'[^"]*" aria-label="""),
)
JUNIT = OutputKind("a JUnit report of the gate", _starts_with(r'<\?xml [^>]*>\s*<testsuites name="workbench gate"'))
GATE_TABLE = OutputKind("a Markdown report of the gate", _is_gate_table)


def check_output(path: Path, kind: OutputKind, recipe: Recipe | None = None, *also_read: Path) -> None:
    """Refuse a name under which an output would destroy something. Call it before the work, to spare that."""
    if not path.exists():
        return
    check_unread(path, recipe, *also_read)
    if path.stat().st_size and not _is_of_kind(path, kind):
        raise InputError(
            f"{path} is not {kind.title}, so it will not be written over.",
            "Choose another name, or delete that file first.",
        )


def check_suffix(path: Path, kind: str, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} is not the name of a {kind}.", f"End it in {' or '.join(suffixes)}.")


def check_unread(path: Path, recipe: Recipe | None, *also_read: Path) -> None:
    """What holds even for a file that the user has agreed to replace: it is plain, and no input of the project."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a plain file'}.", "Choose another name.")
    if not os.access(path, os.W_OK):  # Renaming over it would not ask.
        raise InputError(f"{path} is read-only.", "Choose another name, or allow writing to it.")
    datasets = [dataset for dataset in recipe.data.datasets.values() if not dataset.is_missing] if recipe else []
    if any(_is_same(path, file) for dataset in datasets for file in dataset.files()):
        raise InputError(f"{path} holds the project's data, so it will not be written over.", "Choose another name.")
    if any(_is_same(path, Path(file)) for file in (*also_read, *(recipe.locations if recipe else ()))):
        raise InputError(f"The workbench reads {path}, so it will not be written over.", "Choose another name.")


def write_output(path: Path, kind: OutputKind, content: bytes) -> None:
    """It checks again, since a file may have come there while the work was done. A link stays one."""
    check_output(path, kind)
    write_atomically(real_path(path), content)


def write_run_outputs(path: Path, arrays: Arrays) -> None:
    """As `numpy.savez`, which cannot take every name and changes the file's suffix."""
    with staged(real_path(path)) as partial:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.comment = _OUTPUTS_COMMENT
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        check_output(path, RUN_OUTPUTS)


def _is_of_kind(path: Path, kind: OutputKind) -> bool:
    try:
        return kind.recognizes(path)
    except Exception:  # Another kind of file fails in whichever way its bytes happen to lead.
        return False


def _is_same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False
