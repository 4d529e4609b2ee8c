"""Collecting the `Detail` of a comparison a sample at a time, in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from workbench.measure.detail import (
    MASK_SIDE,
    NO_CLASS,
    ClassAnswers,
    Confusion,
    Detail,
    SampleMarks,
    ValueDetail,
    ValuePoints,
    WorstSample,
    encoded_mask,
)
from workbench.measure.judges import Verdict
from workbench.network.tensors import Array, by_channel

MOST_CHANGED = 60
_MOST_CELLS = 20_000
_LISTED_OF_A_CELL, _MOST_LISTED = 24, 3000
_WORST_SAMPLES, _MOST_POINTS, _FEW_CHANNELS = 24, 600, 6
_MOST_HELD_SAMPLES, _MOST_HELD_VALUES = 4000, 2**21


class AnswerCollector:
    """Of classes, pixels or boxes."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._label_pairs: Counter[tuple[int, int]] = Counter()
        # By the label, the network's class and the engine's.
        self._listed: dict[tuple[int | None, int, int], list[int]] = {}
        self._marks: list[tuple[float, SampleMarks]] = []

    def add(self, index: int, verdict: Verdict, label: int | None) -> None:
        if verdict.class_pair is not None:
            self._pairs[verdict.class_pair] += 1
            if label is not None:
                self._label_pairs[label, verdict.class_pair[1]] += 1
            listed = self._listed.setdefault((label, *verdict.class_pair), [])
            listed[:] = sorted([*listed, index])[:_LISTED_OF_A_CELL]
            return
        if verdict.maps is not None:
            self._count_pixels(*verdict.maps)
        if verdict.agreed < verdict.total:
            mask = _small_mask(*verdict.maps) if verdict.maps is not None else ""
            marks = SampleMarks(index=index, kept_boxes=verdict.kept_boxes, mask=mask)
            self._marks.append((verdict.agreed / verdict.total, marks))
            self._marks = sorted(self._marks, key=lambda each: (each[0], each[1].index))[:MOST_CHANGED]

    def result(self, class_count: int) -> Detail:
        return Detail(
            confusion=_confusion_of(self._pairs),
            label_confusion=_confusion_of(self._label_pairs),
            answers=self._answers() if self._listed else None,
            class_count=class_count,
            marks=[marks for _, marks in self._marks],
        )

    def _count_pixels(self, was: Array, now: Array) -> None:
        is_seen = (was >= 0) & (now >= 0)
        rows, columns = (each[is_seen].astype(np.int64) for each in (was, now))
        pairs, counts = np.unique(rows << 32 | columns, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._pairs[divmod(pair, 1 << 32)] += count

    def _answers(self) -> ClassAnswers:
        """Where there are too many, changed answers come before wrong ones, and every cell's first before a second."""
        ranked = sorted(
            (was == now, label in (None, now), turn, index, label, was, now)
            for (label, was, now), indices in self._listed.items()
            for turn, index in enumerate(indices)
        )
        indices, labels, network, engine = zip(*sorted(each[3:] for each in ranked[:_MOST_LISTED]), strict=True)
        return ClassAnswers(indices=indices, labels=() if None in labels else labels, network=network, engine=engine)


def _confusion_of(pairs: Counter[tuple[int, int]]) -> Confusion | None:
    if not pairs:
        return None
    rows, columns, counts = zip(*sorted((*pair, count) for pair, count in pairs.most_common(_MOST_CELLS)), strict=True)
    return Confusion(rows=rows, columns=columns, counts=counts)


def _small_mask(was: Array, now: Array) -> str:
    if was.ndim != 2:
        return ""
    shrink = min(MASK_SIDE / max(was.shape), 1)
    cells = (max(round(side * shrink), 1) for side in was.shape)
    places = (((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(cells, was.shape, strict=True))
    at = np.ix_(*places)
    was, now = was[at], now[at]
    # Of a mask that is true or false, only the true part is coloured.
    shown = np.where(was, 1, NO_CLASS) if was.dtype == bool else np.where(now < 0, NO_CLASS, was)
    return encoded_mask(shown, (was != now) & (was >= 0) & (now >= 0))


class ValueCollector:
    """Of one output. It holds each sample's worst value in each channel, as the ranges are known only at the end."""

    def __init__(self, output: str) -> None:
        self._output = output
        self._held: dict[int, Array] = {}  # Rows: the network's values and the engine's. A column for each channel.
        self._ends: Array | None = None  # Rows: each channel's lowest value, and its highest.
        self._stride = 1  # Of the samples that are held besides the worst.

    def add(self, index: int, expected: Array, actual: Array) -> None:
        if expected.shape != actual.shape or not expected.size or expected.dtype.kind not in "biuf":
            return
        was, now = (by_channel(np.asarray(each, np.float64)) for each in (expected, actual))
        if self._ends is not None and self._ends.shape[1] != len(was):
            return
        is_finite = np.isfinite(was)
        lows, highs = was.min(1, where=is_finite, initial=np.inf), was.max(1, where=is_finite, initial=-np.inf)
        if self._ends is not None:
            lows, highs = np.minimum(lows, self._ends[0]), np.maximum(highs, self._ends[1])
        self._ends, worst = np.array([lows, highs]), (np.arange(len(was)), _errors(was, now).argmax(axis=1))
        self._held[index] = np.array([was[worst], now[worst]])
        if len(self._held) > max(min(_MOST_HELD_SAMPLES, _MOST_HELD_VALUES // len(was)), 4 * _WORST_SAMPLES):
            self._thin_out()

    def result(self, name_of: Callable[[int], str]) -> ValueDetail | None:
        if not self._held:
            return None
        ranked = self._ranked()
        channel_count = self._held[ranked[0]].shape[1]
        has_few = channel_count <= _FEW_CHANNELS
        others = sorted(ranked[_WORST_SAMPLES:])
        room = _MOST_POINTS // (channel_count if has_few else 1) - _WORST_SAMPLES
        spread = [others[at] for at in np.linspace(0, len(others) - 1, min(room, len(others))).round().astype(int)]
        rows = [
            (index, channel, *(float(f"{value:.7g}") for value in self._held[index][:, channel]))
            for index in sorted([*ranked[:_WORST_SAMPLES], *spread])
            for channel in (range(channel_count) if has_few else [int(self._shares(index).argmax())])
            if np.isfinite(self._held[index][:, channel]).all()
        ]
        indices, channels, network, engine = zip(*rows, strict=True) if rows else ((),) * 4
        worst = [index for index in ranked[:_WORST_SAMPLES] if self._shares(index).any()]
        return ValueDetail(
            output=self._output,
            channel_count=channel_count,
            points=ValuePoints(indices=indices, channels=channels, network=network, engine=engine),
            worst=[self._worst(index, name_of(index)) for index in worst],
        )

    def _shares(self, index: int) -> Array:
        """Each channel's error over its range, or over its size if it never varies."""
        assert self._ends is not None
        lows, highs = np.nan_to_num(self._ends, posinf=0, neginf=0)
        spans = np.where(highs > lows, highs - lows, np.where(highs != 0, np.abs(highs), 1))
        return np.asarray(_errors(*self._held[index]) / spans)

    def _ranked(self) -> list[int]:
        return sorted(self._held, key=lambda index: (-self._shares(index).max(), index))

    def _thin_out(self) -> None:
        half, worst = len(self._held) // 2, set(self._ranked()[: 2 * _WORST_SAMPLES])
        while sum(index % self._stride == 0 for index in self._held) > half - len(worst) + 1:
            self._stride *= 2
        self._held = {index: pair for index, pair in self._held.items() if index in worst or index % self._stride == 0}

    def _worst(self, index: int, name: str) -> WorstSample:
        channel = int(self._shares(index).argmax())
        place = f"[{channel}]" if self._held[index].shape[1] > 1 else ""
        change = " → ".join(_told_apart(self._held[index][:, channel].tolist()))
        return WorstSample(index=index, name=name, channel=channel, change=f"{self._output}{place}: {change}")


def _errors(was: Array, now: Array) -> Array:
    """Infinite where only one of the two is finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.nan_to_num(np.abs(now - was), nan=np.inf, posinf=np.inf)
    return np.asarray(np.where((was == now) | (np.isnan(was) & np.isnan(now)), 0, errors))


def _told_apart(values: Sequence[float]) -> list[str]:
    """With as few digits as show that they differ, but at least three."""
    spellings = ([f"{value:.{digits}g}".replace("nan", "NaN") for value in values] for digits in range(3, 18))
    return next((texts for texts in spellings if len(set(texts)) > 1), [f"{value:g}" for value in values])
