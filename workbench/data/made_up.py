"""Observations that are made up from a range for each value, for a policy that has no data.

Each value is drawn evenly from its range, with a fixed seed. They need no file, since their location says all:
`made-up:2000:-1.0:1.0*3,0.0:5.0` is 2,000 samples of three values from -1 to 1, and a fourth from 0 to 5.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from workbench.base.errors import InputError, unknown_name
from workbench.base.formatting import count
from workbench.base.limits import MADE_UP_SAMPLES, MADE_UP_VALUES
from workbench.base.records import Record
from workbench.data.dataset import MADE_UP
from workbench.data.holdout import FEWEST_TO_DIVIDE
from workbench.data.number_parsing import decimal_mark, parse_number
from workbench.data.samples import MADE_UP_STEPS, Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays, TensorInfo

Range = tuple[float, float]
USUAL_COUNT = 2000
_LARGEST = float(np.finfo(np.float32).max)
_MOST_LISTED = 6


class ValueLimits(Record):
    """One value of a network's input. A limit is None where it is infinite, or where the file gives none."""

    input: str
    place: str  # Such as `observation[2]`.
    label: str  # Its name in the file, or else its place.
    low: float | None = None
    high: float | None = None


def value_labels(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


@dataclass(frozen=True)
class MadeUp:
    count: int
    ranges: tuple[Range, ...]

    def __post_init__(self) -> None:
        MADE_UP_SAMPLES.check(self.count, "That would make up")
        if self.count < FEWEST_TO_DIVIDE:
            raise InputError(f"{count(self.count, 'sample')} would be too few.", f"Make {FEWEST_TO_DIVIDE} or more.")
        if all(low == high for low, high in self.ranges):
            raise InputError("With these ranges, every observation would be the same.", "Widen at least one.")

    @property
    def location(self) -> str:
        runs = ((low, high, len(list(same))) for (low, high), same in groupby(self.ranges))
        ranges = ",".join(f"{low!r}:{high!r}" + f"*{times}" * (times > 1) for low, high, times in runs)
        return f"{MADE_UP}{self.count}:{ranges}"

    @classmethod
    def at(cls, location: str) -> "MadeUp":
        number, _, runs = location.removeprefix(MADE_UP).partition(":")
        ranges: list[Range] = []
        try:
            for ends, _, times in (run.partition("*") for run in runs.split(",")):
                MADE_UP_VALUES.check(len(ranges) + int(times or 1), "The made-up observations have")
                low, high = map(float, ends.split(":"))
                ranges += [checked_range("a value", low, high)] * int(times or 1)
            return cls(int(number), tuple(ranges))
        except ValueError as error:
            raise InputError("The ranges of the made-up observations are damaged.", "Make them up again.") from error


def checked_range(subject: str, low: float, high: float) -> Range:
    if not (abs(low) <= _LARGEST and abs(high) <= _LARGEST):
        raise InputError(
            f"The range of {subject} is {low:g} to {high:g}, which is not finite in fp32.",
            "Give the lowest and the highest value that it takes in use.",
        )
    if low > high:
        raise InputError(f"The range of {subject} runs backwards, from {low:g} to {high:g}.", "Give the lowest first.")
    return float(low), float(high)


def parse_end(subject: str, text: str) -> float:
    """One end of a range as it was typed, with a decimal point or a decimal comma."""
    mark = decimal_mark([text := text.strip()])
    if mark is None or (number := parse_number(text, mark)) is None or math.isnan(number):
        raise InputError(f"'{text}', in the range of {subject}, is not clearly a number.", "Write one such as -0.5.")
    return number


def ranges_for(limits: Sequence[ValueLimits], given: Mapping[str, Range], default: Range | None) -> tuple[Range, ...]:
    """A value's own range comes first, then its input's, then the file's limits, and last `default`."""
    if not limits:
        raise InputError(
            f"This network takes more than {MADE_UP_VALUES} a sample, which is too many to make up.",
            MADE_UP_VALUES.fix,
        )
    known = dict.fromkeys(name for each in limits for name in (each.input, each.label, each.place))
    for name in given:
        if name not in known:
            raise unknown_name("input or value", name, known)
    chosen = {name: _pair(name, ends) for name, ends in given.items()}
    fallback = (None, None) if default is None else _pair("the other values", default)
    ranges, open_ended = [], []
    for each in limits:
        own = next((chosen[name] for name in (each.place, each.label, each.input) if name in chosen), None)
        low, high = own or (
            fallback[0] if each.low is None else each.low,
            fallback[1] if each.high is None else each.high,
        )
        if low is None or high is None:
            open_ended.append(each.label)
        else:
            ranges.append(checked_range(each.label, low, high))
    if open_ended:
        more = f" and {len(open_ended) - _MOST_LISTED} more" * (len(open_ended) > _MOST_LISTED)
        raise InputError(
            f"The network's file gives no finite limits for {', '.join(open_ended[:_MOST_LISTED])}{more}.",
            f'Give the range that each takes in use, as in --range "{open_ended[0]}=-1:1", or one for all of them, as '
            "in --range -1:1. In Python, those are `ranges` and `default`.",
        )
    return tuple(ranges)


def _pair(subject: str, ends: Range) -> Range:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError) as error:
        raise InputError(f"The range of {subject} is not two numbers.", "Give the lowest and the highest.") from error
    return checked_range(subject, low, high)


class MadeUpSamples(Samples):
    def __init__(self, location: str, signature: Signature) -> None:
        made_up = MadeUp.at(location)
        shapes = [signature.sample_shape(tensor) for tensor in signature.inputs]
        sizes = list(map(math.prod, shapes))
        if sum(sizes) != len(made_up.ranges):
            raise InputError(
                f"The made-up observations have {count(len(made_up.ranges), 'value')}, but the network takes "
                f"{sum(sizes):,}.",
                "Make them up again, on the Data page or with `workbench data PROJECT --make-up`.",
            )
        self.count, self._ranges = made_up.count, np.array(made_up.ranges)
        columns = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self.set_sequences(signature, range(0, self.count, MADE_UP_STEPS))
        self._inputs = list(zip(signature.inputs, shapes, columns, strict=True))

    def name_of(self, index: int) -> str:
        return f"made-up {index}"

    def read(self, start: int, stop: int) -> Arrays:
        return self.take(range(start, stop))

    def take(self, indices: Sequence[int]) -> Arrays:
        # NumPy promises the same raw stream in every release, which it does not for its distributions.
        bits = np.stack([np.random.PCG64(int(index)).random_raw(len(self._ranges)) for index in indices])
        shares = (bits >> np.uint64(11)) / 2.0**53
        return {
            tensor.name: _drawn(tensor, shares[:, columns], self._ranges[columns]).reshape(len(shares), *shape)
            for tensor, shape, columns in self._inputs
        }


def _drawn(tensor: TensorInfo, shares: Array, ranges: Array) -> Array:
    """An input of whole numbers gets each of those in its range equally often."""
    dtype, (low, high) = np.dtype(tensor.dtype), ranges.T
    least: float
    most: float
    if dtype.kind in "biu":
        low, high = np.ceil(low), np.floor(high)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = np.floor(low + shares * (high + 1 - low))
    else:
        least, most = (np.finfo(dtype).min, np.finfo(dtype).max) if dtype.kind == "f" else (-_LARGEST, _LARGEST)
        values = low + shares * (high - low)
    if (low > high).any() or low.min() < least or high.max() > most:
        raise InputError(
            f"The input '{tensor.name}' takes {dtype.name}, which cannot hold the values of its range.",
            f"Give a range that holds {'whole ' * (dtype.kind in 'biu')}numbers between {least:g} and {most:g}.",
        )
    return np.asarray(values, dtype)
