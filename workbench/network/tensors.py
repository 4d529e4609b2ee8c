"""Descriptions of tensors, and the arrays that fill them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.base.errors import InputError
from workbench.base.records import Record

Array = NDArray[Any]
Arrays = dict[str, Array]
# An open dimension is its name, or None if it has none.
Dimension = int | str | None


class TensorInfo(Record):
    name: str
    dtype: str  # NumPy's name for it.
    shape: tuple[Dimension, ...] | None

    @property
    def has_open_batch(self) -> bool:
        return bool(self.shape and not isinstance(self.shape[0], int))

    def sized(self, batch: int = 1) -> tuple[int, ...]:
        """The shape with an open first dimension set to `batch`. Any other open dimension is an error."""
        shape = self.shape
        if shape and self.has_open_batch:
            shape = (batch, *shape[1:])
        if shape is None or not all(isinstance(size, int) for size in shape):
            raise InputError(
                f"'{self.name}' has no fixed size: its shape is {shape_text(self.shape)}.",
                f"Set its shape on the Network page, or with `workbench shape PROJECT {self.name}=SIZExSIZE...`.",
            )
        return tuple(size for size in shape if isinstance(size, int))


def shape_text(shape: Sequence[Dimension] | None) -> str:
    if shape is None:
        return "unknown"
    # Shape inference generates names that begin so, and they tell the user nothing.
    return " × ".join("?" if size is None or str(size).startswith("unk__") else str(size) for size in shape) or "scalar"


def channel_axis(shape: Sequence[int]) -> int | None:
    """Where an output keeps its channels: classes, coordinates or actions. None if it has only one."""
    if len(shape) < 2:
        return 0 if shape else None
    if len(shape) == 3:  # Boxes or time steps come in greater numbers than what is said of each.
        return 1 if 1 < shape[1] < shape[2] or shape[2] == 1 else 2
    is_last = (
        len(shape) > 3 and shape[-1] != shape[-2] and shape[-1] < shape[1] and (shape[1] == shape[2] or shape[-1] <= 4)
    )
    return len(shape) - 1 if is_last else 1


def by_channel(array: Array) -> Array:
    """A row for each channel."""
    axis = channel_axis(array.shape)
    return array.reshape(1, -1) if axis is None else np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def parse_shape(text: str) -> tuple[int | str, ...]:
    """Read `1x3x224x224` or `batch x 3 x 224 x 224`. A word leaves its dimension open."""
    parts = re.split(r"\s*[×,]\s*|\s+x\s+|(?<=\d)x|x(?=\d)", text.strip())
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,8}|[A-Za-z_]\w*", part) for part in parts):
        raise InputError(f"'{text}' is not a shape.", "Write sizes of 1 or more with x between, such as 1x3x224x224.")
    return tuple(int(part) if part.isdecimal() else part for part in parts)


def random_inputs(inputs: Iterable[TensorInfo], batch: int, seed: int = 0) -> Arrays:
    """Seeded stand-ins for data: standard normal floats, or zeros and ones, which are valid as any index."""
    generator = np.random.default_rng(seed)
    arrays: Arrays = {}
    for tensor in inputs:
        shape, dtype = tensor.sized(batch), np.dtype(tensor.dtype)
        top = 256 if dtype == np.uint8 else 2
        values = generator.standard_normal(shape) if dtype.kind == "f" else generator.integers(0, top, shape)
        arrays[tensor.name] = np.asarray(values).astype(dtype)
    return arrays
