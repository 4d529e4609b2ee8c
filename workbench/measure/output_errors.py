"""How far an output is from the fp32 network's, accumulated over any number of samples in fixed memory.

Errors are kept for each channel, as a share of that channel's range. An error of 0.5 is nothing in a box's position
from 0 to 640, and is half the range of the score beside it.
"""

from collections import defaultdict

import numpy as np

from workbench.measure.confidence import interval_of
from workbench.measure.embeddings import CosineSums, unmasked
from workbench.measure.results import OutputError, OutputKind
from workbench.network.tensors import Array, Arrays, by_channel, channel_axis

_MOST_CHANNELS = 4096
# The longest axis that may hold channels, besides the likeliest.
_LONGEST_IN_A_TABLE, _LONGEST_IN_A_MAP = 256, 16
# A range counts as at least this share of its channel's magnitude, so that the last bits of fp32 are no fault.
_NARROWEST = 1e-4


class _Channels:
    """An output's errors and ranges, with one of its axes taken for the channels."""

    def __init__(self) -> None:
        # A column for each channel. Rows: the largest error, the largest value and minus the smallest.
        self._largest: Array | None = None
        self.powers: Array = np.zeros((2, 1))  # Rows: the error's and the signal's.

    def add(self, error: Array, signal: Array, finite: Array) -> None:
        """Each has a row for each channel."""
        largest = np.array([each.max(axis=1, where=finite, initial=-np.inf) for each in (error, signal, -signal)])
        powers = np.array([np.square(each).sum(axis=1) for each in (error, signal)])
        if self._largest is not None and self._largest.shape != largest.shape:  # Then all count as one channel.
            largest = np.hstack([self._largest, largest]).max(axis=1, keepdims=True)
            powers = np.hstack([self.powers, powers]).sum(axis=1, keepdims=True)
        elif self._largest is not None:
            largest, powers = np.maximum(self._largest, largest), self.powers + powers
        self._largest, self.powers = largest, powers

    @property
    def sizes(self) -> Array:
        """Rows: the largest error, the largest magnitude and the range."""
        errors, highs, lows = np.zeros((3, 1)) if self._largest is None else self._largest
        return np.asarray(np.maximum([errors, np.maximum(highs, lows), highs + lows], 0))

    @property
    def shares(self) -> Array:
        """Each channel's largest error over its range.

        A constant has no range, and goes by its size, or if it is 0 by the usual range of the others.
        """
        errors, magnitudes, ranges = self.sizes
        usual = np.median(ranges[ranges > 0]) if ranges.any() else magnitudes.max() or 1
        spans = np.where(ranges > 0, ranges, np.where(magnitudes > 0, magnitudes, usual))
        # Scores that all but vanish, as those of a class that no sample has, hold nothing but rounding.
        return np.asarray(errors / np.maximum(spans, _NARROWEST * np.maximum(magnitudes, min(magnitudes.max(), 1))))


class ErrorSums:
    def __init__(self, name: str, kind: OutputKind = "values") -> None:
        self._name, self._kind = name, kind
        self._count = self._not_finite = self._other_sizes = 0
        self._total = 0.0
        self._channels = _Channels()
        self._along: defaultdict[int, _Channels] = defaultdict(_Channels)  # Other axes that may be the channels'.
        self._cosines = CosineSums()
        self._choices: list[tuple[int, int]] = []  # For each sample, how many agree and how many there are.

    @property
    def largest(self) -> float:
        return float("inf") if self._not_finite or self._other_sizes else float(self._channels.sizes[0].max())

    def add(self, expected: Array, actual: Array, inputs: Arrays | None = None) -> None:
        """One sample. Its `inputs` serve to find the masked tokens among embeddings."""
        if expected.shape != actual.shape:
            self._other_sizes += 1
            self._choices.append((0, 1))
            return
        if self._kind == "embeddings":
            expected, actual = (unmasked(each, inputs or {}) for each in (expected, actual))
            self._cosines.add(expected, actual)
        if not expected.size:
            return
        if self._kind == "choices":
            was, now = map(_chosen, (expected, actual))
            self._choices.append((int((was == now).sum()), was.size))
        if expected.dtype.kind in "OSU":
            expected, actual = np.ones(expected.shape), expected == actual
        self._add_values(np.asarray(expected, np.float64), np.asarray(actual, np.float64))

    def _add_values(self, expected: Array, actual: Array) -> None:
        finite = np.asarray(np.isfinite(expected) & np.isfinite(actual))
        is_same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        self._not_finite += int((~finite & ~is_same).sum())
        signal = np.where(finite, expected, 0)
        error = np.asarray(np.abs(np.where(finite, actual, 0) - signal))
        self._count += int(finite.sum())
        self._total += float(error.sum())
        self._channels.add(*map(by_channel, (error, signal, finite)))
        for axis in _other_axes(signal.shape) if self._kind in ("values", "undecided") else ():
            rows = (np.moveaxis(each, axis, 0).reshape(signal.shape[axis], -1) for each in (error, signal, finite))
            self._along[axis].add(*rows)

    def result(self) -> OutputError:
        (errors, magnitudes, ranges), powers = self._channels.sizes, self._channels.powers
        is_listed = 1 < len(errors) <= _MOST_CHANNELS
        ratios = [_decibels(*pair) for pair in powers.T] if is_listed else []
        shares = max((each.shares for each in (self._channels, *self._along.values())), key=np.max)
        agreed, totals = zip(*self._choices, strict=True) if self._kind == "choices" and self._choices else ((), ())
        return OutputError(
            name=self._name,
            largest=errors.max(),
            mean=self._total / max(self._count, 1),
            snr_db=_decibels(*powers.sum(axis=1)),
            not_finite=self._not_finite,
            channel_largest=[float(f"{error:.3g}") for error in errors] if is_listed else (),
            channel_snr_db=[None if ratio is None else round(ratio, 1) for ratio in ratios],
            other_sizes=self._other_sizes,
            peak=magnitudes.max(),
            read_as=self._kind,
            error_of_range=100 * shares.max() if self._count else None,
            range_channel=int(shares.argmax()) if len(shares) > 1 else None,
            varies=bool(ranges.any()),
            cosines=self._cosines.result(),
            agreement=100 * sum(agreed) / sum(totals) if totals else None,
            interval=interval_of(agreed, totals) if totals else None,
        )


def _other_axes(shape: tuple[int, ...]) -> list[int]:
    """Nothing says whether 4 × 7 is four time steps of seven actions or the reverse, so both have to hold."""
    longest = _LONGEST_IN_A_TABLE if sum(size > 1 for size in shape) <= 2 else _LONGEST_IN_A_MAP
    return [axis for axis, size in enumerate(shape) if 1 < size <= longest and axis != channel_axis(shape)]


def _chosen(output: Array) -> Array:
    """Scores choose their largest. Anything else is the choice itself."""
    return np.asarray(by_channel(output).argmax(axis=0)) if output.dtype.kind == "f" else output.ravel()


def _decibels(noise: float, signal: float) -> float | None:
    return float(10 * (np.log10(signal) - np.log10(noise))) if noise and signal else None
