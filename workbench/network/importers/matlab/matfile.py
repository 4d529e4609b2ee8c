"""Loading and saving MAT-files, and reading the objects in them. The only module that knows mat-io."""

import re
import shutil
import tempfile
import warnings
from enum import Enum
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matio
import numpy as np
import pandas  # type: ignore[import-untyped]
from matio.subsystem import MatSubsystem
from matio.utils.matclass import MatlabOpaque, MatlabOpaqueArray

from workbench.base.errors import InputError
from workbench.base.files import staged, unreadable
from workbench.base.limits import memory_for_reading
from workbench.network.importers.matlab.container import check_container
from workbench.network.tensors import Array


def load_variables(path: Path) -> dict[str, Any]:
    """The file's variables. Each object in an array of mixed layers has its own class, not their base class."""
    load_object = MatSubsystem.load_mcos_object
    subsystems: set[Any] = set()

    def remember(subsystem: Any, *arguments: Any, **keywords: Any) -> Any:
        subsystems.add(subsystem)
        return load_object(subsystem, *arguments, **keywords)

    try:
        with (
            memory_for_reading(path, check_container(path)),
            patch.object(MatSubsystem, "load_mcos_object", remember),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # About objects that are no concern of ours, such as Simulink's.
            variables = matio.load_from_mat(str(path))
            for subsystem in subsystems:
                for object_id, item in subsystem.mcos_object_cache.items():
                    if isinstance(item, MatlabOpaque):
                        item.classname = subsystem.get_classname(subsystem.get_object_metadata(object_id)[0])
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(path, error) from error
    except Exception as error:  # A damaged file fails in whichever way its bytes happen to lead.
        raise InputError(
            f"{path} cannot be read as a MAT-file: it is cut short, damaged, or not in that format.",
            "Save or copy it again.",
        ) from error
    return {name: value for name, value in variables.items() if not name.startswith("__")}


class Columns(dict[str, list[Any]]):
    """A table to be saved."""


def save_variables(path: Path, variables: dict[str, Array | Columns]) -> None:
    stored = {name: pandas.DataFrame(item) if isinstance(item, Columns) else item for name, item in variables.items()}
    with staged(path) as partial, tempfile.TemporaryDirectory() as scratch:
        matio.save_to_mat(whole := f"{scratch}/variables.mat", stored, version="v7")
        shutil.move(whole, partial)


def table_columns(item: Any) -> dict[str, list[Any]]:
    """Those of a table, and none for anything else. Cells that hold one string or number give it."""

    def plain(cell: Any) -> Any:
        while isinstance(cell, np.ndarray | np.generic) and cell.size == 1:
            cell = cell.item()
        return cell

    return {str(name): list(map(plain, item[name])) for name in item} if isinstance(item, pandas.DataFrame) else {}


def is_object_array(item: Any) -> bool:
    """Tells an array of objects from a cell that holds some."""
    return isinstance(item, MatlabOpaqueArray)


def class_of(item: Any) -> str:
    """The MATLAB class of an object, and "" for anything else."""
    return str(item.classname) if isinstance(item, MatlabOpaque) else ""


def fields_of(item: Any) -> dict[str, Any]:
    """The properties of an object or the fields of a struct.

    A class that saves itself keeps its data in a struct named `any`, beside its defaults: the data wins.
    """
    if isinstance(item, MatlabOpaque) and isinstance(item.properties, dict):
        return {**item.properties, **fields_of(item.properties.get("any"))}
    if isinstance(item, np.ndarray) and item.dtype.names and item.size == 1:
        return {name: item.flat[0][name] for name in item.dtype.names}
    return {}


def follow(item: Any, path: str) -> Any:
    """What lies at a dotted path of fields below `item`, or None."""
    for name in path.split("."):
        item = fields_of(item).get(name)
    return item


def first_of(item: Any, *paths: str) -> Any:
    """What lies at the first of these paths that exists. Releases differ in what they call a field."""
    return next((found for path in paths if (found := follow(item, path)) is not None), None)


def elements_of(item: Any) -> list[Any]:
    """The members of a cell, object or struct array, in MATLAB's order. Anything else is its own only member."""
    if isinstance(item, np.ndarray) and item.dtype.hasobject and item.dtype.kind != "T":
        members = np.asarray(item).ravel(order="F")
        return [members[at : at + 1] for at in range(members.size)] if item.dtype.names else list(members)
    return [] if item is None or (isinstance(item, np.ndarray) and not item.size) else [item]


def text_of(item: Any) -> str:
    """A char array, a string scalar or an enumeration's member, in a cell or not; "" for anything else."""
    while isinstance(item, np.ndarray) and item.size and not item.dtype.names:
        item = item.flat[0]
    if isinstance(item, Enum):
        return item.name
    return str(item) if isinstance(item, str) else ""


def texts_of(item: Any) -> list[str]:
    """The members of a cell of char arrays, a string array or a categorical array."""
    if hasattr(item, "categories"):
        item = np.asarray(item)
    return [text_of(member) for member in np.asarray(item).ravel(order="F")] if isinstance(item, np.ndarray) else []


def rows_of(item: Any, *columns: str) -> list[tuple[str, ...]] | None:
    """The text in these columns of a table; None if it is no table that has them."""
    if not set(columns) <= set(getattr(item, "columns", ())):
        return None
    return list(zip(*(map(text_of, item[column]) for column in columns), strict=True))


def function_text(item: Any) -> str:
    """How a function handle is spelled, such as `@(x)2*x`; "" for anything else."""
    spellings = (text_of(follow(member, "function_handle.function")) for member in elements_of(item))
    return re.sub(r"^sf%\d+", "", next(filter(None, spellings), ""))


def numbers_of(item: Any) -> Array | None:
    """A numeric array, unwrapped from a learnable parameter or a dlarray; None if it is empty or no such thing."""
    for wrapper in ("Value", "Data"):
        item = fields_of(item).get(wrapper, item)
    return np.asarray(item) if isinstance(item, np.ndarray) and item.size and item.dtype.kind in "biuf" else None
