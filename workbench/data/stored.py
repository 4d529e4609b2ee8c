"""Named arrays in a NumPy file or a MAT-file."""

from pathlib import Path

import numpy as np

from workbench.data.arrays import read_arrays
from workbench.network.tensors import Arrays


def read_stored(path: Path, only_name: str) -> Arrays:
    """The one array of an `.npy` file gets `only_name`. A MAT-file's other variables are left out."""
    if path.suffix.lower() != ".mat":
        return read_arrays(path, only_name)
    from workbench.network.importers.matlab.matfile import load_variables  # Slow to import, and seldom needed.

    variables = load_variables(path).items()
    return {name: item for name, item in variables if isinstance(item, np.ndarray) and item.dtype.kind in "biuf"}
