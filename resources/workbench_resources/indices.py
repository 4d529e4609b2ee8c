"""Checking on the host the inputs that hold indices. On a GPU, the vendors' runtimes answer a bad one with no error."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_indices(inputs: dict[str, NDArray[Any]], ranges: dict[str, int]) -> None:
    """`ranges` has, for each such input, the length of the axis that it indexes."""
    for name, size in ranges.items():
        indices = np.asarray(inputs.get(name, ()))
        if indices.size and not -size <= indices.min().item() <= indices.max().item() < size:
            advice = "Check that the inputs were made for this network."
            raise ValueError(f"'{name}' holds an index outside {-size} to {size - 1}. {advice}")
