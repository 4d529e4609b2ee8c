"""What is measured of an engine."""

from typing import Literal

from workbench.measure.judging import Answers
from workbench.records import Record

DataUsed = Literal["validation", "calibration", "random"]


class OutputError(Record):
    """How far one output is from the fp32 network's, over the values that are finite in both."""

    name: str
    largest: float
    mean: float
    # The ratio of the output's power to the error's. None when there is no error, or no signal.
    snr_db: float | None
    # How many values are inf or NaN where the fp32 network's are not, or the other way round.
    not_finite: int
    # The largest error and the ratio of each channel. Empty for an output with one, or with thousands.
    channel_largest: tuple[float, ...] = ()
    channel_snr_db: tuple[float | None, ...] = ()
    # How many samples gave an output of another size, as a detector that suppresses its own boxes may.
    other_sizes: int = 0

    @property
    def worst_channel(self) -> int | None:
        ratios = {channel: ratio for channel, ratio in enumerate(self.channel_snr_db) if ratio is not None}
        return min(ratios, key=ratios.__getitem__, default=None)


class ChangedSample(Record):
    index: int
    name: str
    change: str  # Such as "class 3 → 5".
    # Corners as shares of the image's width and height.
    lost_boxes: tuple[tuple[float, float, float, float], ...] = ()
    added_boxes: tuple[tuple[float, float, float, float], ...] = ()


class BoxCounts(Record):
    reference: int
    kept: int
    added: int


class Accuracy(Record):
    device: str
    data: DataUsed
    samples: int
    answers: Answers
    # Percentages. Networks whose answers are plain values have no agreement; top-1 and top-5 need labels.
    agreement: float | None
    interval: tuple[float, float] | None  # Of the agreement, at 95% confidence.
    top1: float | None = None
    top5: float | None = None
    reference_top1: float | None = None
    reference_top5: float | None = None
    boxes: BoxCounts | None = None
    outputs: tuple[OutputError, ...]
    changed_count: int = 0
    changed_samples: tuple[ChangedSample, ...] = ()  # Those that changed most, if there are many.
    warnings: tuple[str, ...] = ()

    @property
    def largest_error(self) -> float:
        """Infinite if some values could not be compared."""
        errors = (float("inf") if each.not_finite or each.other_sizes else each.largest for each in self.outputs)
        return max(errors, default=0)

    @property
    def agreement_in_words(self) -> str:
        if self.agreement is None or self.interval is None:
            return ""
        low, high = self.interval
        return f"{self.agreement:.2f}% of {self.answers} (95% confidence: {low:.1f} to {high:.1f})"


class Latency(Record):
    """Milliseconds for one batch."""

    device: str
    threads: int | None
    warm_up_runs: int
    runs: int
    p50_ms: float
    p99_ms: float
    mean_ms: float
    # Evenly spaced quantiles of all the runs, from the fastest to the slowest: their distribution in brief.
    quantiles_ms: tuple[float, ...]
