"""Named arrays in NumPy's `.npy` and `.npz` files, and in MAT-files."""

from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.files import unreadable
from workbench.base.limits import check_archive, checked_size
from workbench.network.tensors import Arrays

_FIX = "Save plain numeric arrays with numpy.savez, each named after its input."


def read_arrays(path: Path, only_name: str) -> Arrays:
    """The named arrays of an `.npz` file, or the one array of an `.npy` file under `only_name`."""
    checked_size(path)
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return {only_name: stored}
        with stored:
            check_archive(stored.zip, path)
            return {name: np.asarray(stored[name]) for name in stored.files}
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(path, error) from error
    except InputError:
        raise
    except Exception as error:  # A damaged file fails in whichever way its bytes happen to lead.
        raise InputError(
            f"{path} cannot be read as NumPy arrays: it is damaged, holds Python objects, or is not in that format.",
            _FIX,
        ) from error


def read_numpy_or_mat(path: Path, only_name: str) -> Arrays:
    """The one array of an `.npy` file gets `only_name`. A MAT-file's other variables are left out."""
    if path.suffix.lower() != ".mat":
        return read_arrays(path, only_name)
    from workbench.network.importers.matlab.matfile import load_variables  # Slow to import, and seldom needed.

    variables = load_variables(path).items()
    return {name: item for name, item in variables if isinstance(item, np.ndarray) and item.dtype.kind in "biuf"}
