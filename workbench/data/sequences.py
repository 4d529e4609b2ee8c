"""Data for a network with state, whose samples are the steps of sequences.

The rows of a file are one sequence, unless it says where each starts: with an array of sequences × steps × values, or
with a column or an array such as `episode` whose value changes. In a folder, each file is a sequence. If every file
holds one step, as a video's frames do, the files of each folder are a sequence in the order of their names.
"""

import re
from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays

_NUMBERING = re.compile(r"(episode|sequence|trial|stream)s?([ _](id|idx|index|no|number))?", re.IGNORECASE)
_ENDING = re.compile(r"dones?|terminated|truncated", re.IGNORECASE)


def marks_sequences(name: str) -> bool:
    return bool(_NUMBERING.fullmatch(name) or _ENDING.fullmatch(name))


def starts_marked_by(name: str, marks: Sequence[Hashable]) -> list[int]:
    """Where the number of the episode changes, or after each step that is marked as done."""
    if _ENDING.fullmatch(name):
        return [index for index, mark in enumerate(marks, 1) if str(mark).strip().lower() in ("1", "1.0", "true")]
    return [index for index, (before, mark) in enumerate(pairwise(marks), 1) if mark != before]


def as_steps(stored: Arrays, signature: Signature) -> tuple[Arrays, list[int]]:
    """The arrays with a row for each step and without those that only mark sequences, and the rows that start one."""
    names = [tensor.name for tensor in signature.inputs]
    marks = {name: array for name, array in stored.items() if name not in names and marks_sequences(name)}
    marks = marks if len(marks) < len(stored) else {}
    arrays = {name: array for name, array in stored.items() if name not in marks}
    starts = [start for name, array in marks.items() for start in starts_marked_by(name, array.ravel().tolist())]
    first = arrays.get(names[0], max(arrays.values(), key=np.size, default=np.zeros(0)))
    if (lead := _leading_sizes(first, signature.sample_sizes(signature.inputs[0]))) is None:
        return arrays, starts
    joined = {
        name: array.reshape(lead[0] * lead[1], *array.shape[2:]) if array.shape[:2] == lead else array
        for name, array in arrays.items()
    }
    return joined, list(range(0, lead[0] * lead[1], lead[1]))


def _leading_sizes(array: Array, step: tuple[int | None, ...]) -> tuple[int, ...] | None:
    """The numbers of sequences and of their steps, if the array has an axis for each."""
    wanted, found = [size for size in step if size != 1], [size for size in array.shape[2:] if size != 1]
    fits = len(wanted) == len(found) and all(size in (None, own) for size, own in zip(wanted, found, strict=True))
    return array.shape[:2] if fits and array.ndim >= 2 and array.size and array.shape[1] > 1 else None
