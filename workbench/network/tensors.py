"""Descriptions of tensors, and the arrays that fill them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.limits import RANGE
from workbench.base.records import Record
from workbench.network.ranges import SizeRange, range_of

Array = NDArray[Any]
Arrays = dict[str, Array]
# An open dimension is its name, or None if it has none.
Dimension = int | str | None


class AxisLimits(NamedTuple):
    """The smallest and the largest size that a network takes along an axis. A `high` of 0 is no limit.

    Its layers may not fit together at every size between. They do at `first`, and at each `step` from there.
    """

    low: int
    high: int
    first: int
    step: int

    def __str__(self) -> str:
        return f"{self.low} to {self.high}" if self.high else f"{self.low} or more"

    def is_all_of(self, own: SizeRange) -> bool:
        return (self.low, self.high, self.step) == (own.low, own.high, 1)

    def holds(self, size: int) -> bool:
        return self.low <= size <= (self.high or size)


class TensorInfo(Record):
    name: str
    dtype: str  # NumPy's name for it.
    shape: tuple[Dimension, ...] | None
    # For an input with ranges or open axes, shapes that the network takes: the usual one first. 0 stands for the batch.
    trials: tuple[tuple[int, ...], ...] = Field(default=(), exclude_if=lambda each: not each)
    # With those, for each axis.
    limits: tuple[AxisLimits, ...] = Field(default=(), exclude_if=lambda each: not each)

    @property
    def has_open_batch(self) -> bool:
        if not self.shape or isinstance(self.shape[0], int):
            return False
        return not self.trials[0][0] if self.trials else (own := range_of(self.shape[0])) is None or own.low == 1

    @property
    def varying_axes(self) -> tuple[int, ...]:
        """Those, apart from the batch, whose size can change from run to run."""
        axes = (axis for axis, size in enumerate(self.shape or ()) if not isinstance(size, int))
        return tuple(axis for axis in axes if axis or not self.has_open_batch)

    def limits_of(self, axis: int) -> AxisLimits:
        size = (self.shape or ())[axis]
        if isinstance(size, int):
            return AxisLimits(size, size, size, 1)
        if self.limits:
            return self.limits[axis]
        return AxisLimits(own.low, own.high, own.low, 1) if (own := range_of(size)) else AxisLimits(1, 0, 1, 1)

    def for_batch(self, batch: int) -> "TensorInfo":
        """As an engine for that batch size takes it: fixed, except along its varying axes."""
        sized, usual = (
            self.sized(batch),
            self.trials[0] if self.trials else (not self.has_open_batch, *self.sized()[1:]),
        )
        shape = tuple(own if tried else size for own, size, tried in zip(self.shape or (), sized, usual, strict=False))
        if all(isinstance(size, int) for size in shape):
            return self.changed(shape=shape, trials=(), limits=())
        return self.changed(shape=shape, trials=tuple(tuple(size or batch for size in each) for each in self.trials))

    def at_batch(self, batch: int) -> tuple[Dimension, ...]:
        """The shape with its batch set, unless that has a range. Other open dimensions stay open."""
        sized, usual = self.sized(batch), self.trials[0] if self.trials else (0, *self.sized()[1:])
        sizes = zip(self.shape or (), sized, usual, strict=False)
        return tuple(own if tried or range_of(own) else size for own, size, tried in sizes)

    def at_trial(self, number: int) -> "TensorInfo":
        return self.changed(trials=(self.trials[number % len(self.trials)],)) if self.trials else self

    def sized(self, batch: int = 1) -> tuple[int, ...]:
        """The shape with an open first dimension set to `batch`, and any other at its usual size.

        An open dimension that has no usual size is an error.
        """
        if self.trials and len(self.trials[0]) == len(self.shape or ()):
            sizes = zip(self.trials[0], self.shape or (), strict=True)
            return tuple(own if isinstance(own, int) else size or batch for size, own in sizes)
        shape = self.shape and tuple(own.high if (own := range_of(size)) else size for size in self.shape)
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


def brief_shape_text(shape: Sequence[Dimension] | None) -> str:
    """Without the names of its ranges."""
    return shape_text(shape and [str(replace(own, name="")) if (own := range_of(size)) else size for size in shape])


def split_shape(text: str) -> list[str]:
    return re.split(r"\s*[×,]\s*|\s+x\s+|(?<=\d)x|x(?=\d)", text.strip())


def parse_shape(text: str) -> tuple[int | str, ...]:
    """Read `1x3x224x224` or `batch x 3 x 224 x 224`. A word leaves its dimension open, and `1:512` is a range."""
    parts = split_shape(text)
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,8}|[A-Za-z_]\w*", part) or range_of(part) for part in parts):
        raise InputError(
            f"'{text}' is not a shape.",
            "Write sizes of 1 or more, or ranges, with x between, such as 1x3x224x224 or 1x1:512.",
        )
    return tuple(int(part) if part.isdecimal() else checked_dimension(part) for part in parts)


def checked_dimension(text: str) -> int | str:
    """A range whose ends meet is a size."""
    own = range_of(text)
    if own is None and re.search(r"[:=]|^\W*\d+\W+\d+\W*$", text):
        raise InputError(f"'{text}' is not a range.", "Write the smallest size and the largest, such as 1:512.")
    if own is None:
        return text
    if own.high < max(own.low, 1):
        raise InputError(f"The range {text} holds no size.", "Write the smallest size first, such as 1:512.")
    RANGE.check(own.high, f"The range {text} ends at")
    return own.high if own.low == own.high else str(own)


def stretched(array: Array, shape: Sequence[int]) -> Array:
    """Cut short, or repeated, along each axis."""
    if array.ndim != len(shape) or not array.size:
        return np.resize(array, shape)
    return (
        array[np.ix_(*(np.arange(size) % own for size, own in zip(shape, array.shape, strict=True)))]
        if shape
        else array
    )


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
