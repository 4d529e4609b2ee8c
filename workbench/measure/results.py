"""The records of what is measured of an engine: its accuracy, latency, memory and profile. Projects store them."""

from math import prod
from typing import Literal

from pydantic import Field

from workbench.base.formatting import count, duration, error_size
from workbench.base.records import Record
from workbench.measure.detail import Detail
from workbench.measure.judging import Answers
from workbench.measure.quality import Grade, grade_of
from workbench.targets.spec import EngineLayer

DataUsed = Literal["validation", "calibration", "random", "made-up validation", "made-up calibration"]


def purpose_of(data: DataUsed) -> str:
    """Which of the project's datasets it is, or "random"."""
    return data.removeprefix("made-up ")


# What an output's grade goes by: the engine's agreement, the output's own, its cosine, or its errors. An undecided
# output may hold answers or values, and goes by the worse of the engine's agreement and its errors.
OutputKind = Literal["answers", "choices", "embeddings", "values", "undecided"]
# How far the sum of the steps' times may lie from the time of a run, as a share of it.
NEAR_ENOUGH = 0.15


class Cosines(Record):
    """Between an engine's embeddings and the network's. A sample's is the mean over its unmasked tokens."""

    least: float
    mean: float
    of_a_constant: float  # The mean that the best vector would get, if it were given for every sample.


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
    peak: float = 0  # The largest magnitude that the fp32 network gave.
    read_as: OutputKind | None = None  # None in a result of format version 1, which has none of the fields below.
    # The largest error of any channel as a percentage of that channel's range over the samples, and the channel.
    error_of_range: float | None = None
    range_channel: int | None = None
    varies: bool = True  # Whether the network gave more than one value in any channel.
    cosines: Cosines | None = None
    # Of choices: the percentage that are the network's, and its 95% confidence interval.
    agreement: float | None = None
    interval: tuple[float, float] | None = None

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


class AtSize(Record):
    """A figure at one size of the input."""

    sizes: tuple[int, ...]  # Along the axes that vary.
    value: float

    @property
    def size(self) -> int:
        return prod(self.sizes)

    def __str__(self) -> str:
        return " × ".join(map(str, self.sizes))


class Drift(Record):
    """How the error goes along the sequences, in the output where it is largest for that output's size."""

    sequences: int
    longest: int
    output: str
    # For even stretches of the steps: the last step of each, counted from 1, and the mean and the largest error there.
    steps: tuple[int, ...]
    mean: tuple[float, ...]
    largest: tuple[float, ...]

    def __str__(self) -> str:
        ran = f"{count(self.sequences, 'sequence')} of {'up to ' * (self.sequences > 1)}{count(self.longest, 'step')}"
        if len(self.steps) < 2:
            return f"It ran {ran}, which is too short to show drift."
        part = max(1, len(self.steps) // 10)
        first, last = (error_size(sum(some) / part) for some in (self.mean[:part], self.mean[-part:]))
        return f"Over {ran}, the mean error of '{self.output}' goes from {first} at the start to {last} at the end."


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
    answers_vary: bool = True  # False if the network gave one class throughout, or found no box.
    is_emulated: bool = False  # The engine cannot run here, so its graph was evaluated on the CPU.
    # Only a project holds it. None in a result from before format version 3.
    detail: Detail | None = Field(default=None, exclude_if=lambda detail: detail is None)
    drift: Drift | None = Field(default=None, exclude_if=lambda drift: drift is None)  # Of a network with state.
    by_size: tuple[AtSize, ...] = Field(default=(), exclude_if=lambda points: not points)  # The largest errors.

    @property
    def grade(self) -> Grade:
        return grade_of(self)

    def for_others(self, *, with_samples: bool = False) -> "Accuracy":
        """As a bundle or a baseline has it, with nothing of the user's samples unless their names are asked for."""
        return self.changed(detail=None, by_size=(), changed_samples=self.changed_samples if with_samples else ())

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
    # Of p50, at 95% confidence. None where there were too few runs to tell.
    interval_ms: tuple[float, float] | None = None
    # Evenly spaced runs, in the order that they were made.
    trace_ms: tuple[float, ...] = ()
    # Engines that took turns with each other have the same one.
    sitting: str = ""
    # A whole call from Python, with arrays on the host. The two after it are what that adds to p50, where known.
    call_ms: float | None = None
    copies_ms: float | None = None
    python_ms: float | None = None
    # What each of many batches takes from host to host, where one is copied while another is computed.
    overlapped_ms: float | None = Field(default=None, exclude_if=lambda ms: ms is None)
    # Where sizes vary, the median at each of a few. All the other times are at the usual size.
    by_size: tuple[AtSize, ...] = Field(default=(), exclude_if=lambda points: not points)
    # The processor time that the calling thread spent on a run of 0.1 ms or more. Waiting for a core adds nothing.
    thread_ms: float | None = None
    # Both in a new process.
    load_ms: float | None = None
    first_run_ms: float | None = None
    # Whether other programs were at work on the device. One of the warnings then says so.
    was_busy: bool = False
    warnings: tuple[str, ...] = ()

    def per_second(self, batch: int) -> float:
        """Samples."""
        return 1000 * batch / max(self.p50_ms, 1e-9)

    def overlapped_per_second(self, batch: int) -> float | None:
        """Samples, with their copies."""
        return self.overlapped_ms and 1000 * batch / self.overlapped_ms

    def for_a_sample(self, batch: int) -> "Latency":
        """With the times that a comparison goes by divided among a batch."""
        return self.changed(
            p50_ms=self.p50_ms / batch,
            interval_ms=self.interval_ms and tuple(end / batch for end in self.interval_ms),
            quantiles_ms=tuple(time / batch for time in self.quantiles_ms),
        )

    @property
    def margin(self) -> float | None:
        """How far the interval reaches from p50, as a share of it."""
        if self.interval_ms is None or self.p50_ms <= 0:
            return None
        return max(self.p50_ms - self.interval_ms[0], self.interval_ms[1] - self.p50_ms) / self.p50_ms


class Memory(Record):
    """Bytes on the engine's device. The first three are predicted, and the next three measured in a new process."""

    weights_bytes: int
    activations_bytes: int
    workspace_bytes: int
    # What each loaded engine holds once it has run. This is what the prediction is of.
    measured_bytes: int | None = None
    # What a process holds besides, however many engines it loads: libraries, and on a GPU the CUDA context.
    runtime_bytes: int | None = None
    # The most that both came to, loading included.
    peak_bytes: int | None = None
    # False where the runtime keeps its plan to itself, and the prediction comes from the graph.
    is_planned: bool = True
    device_bytes: int = 0
    # An estimate of the largest batch that fits `device_bytes`. None for a network whose batch is fixed.
    largest_batch: int | None = None

    @property
    def predicted_bytes(self) -> int:
        return self.weights_bytes + self.activations_bytes + self.workspace_bytes

    @property
    def held_bytes(self) -> int:
        """As measured, or else as predicted."""
        return self.measured_bytes or self.predicted_bytes

    def batch_that_fits(self, batch: int, bytes_a_sample: float) -> int | None:
        """The largest, if this is the memory at `batch`. It has two significant digits, as befits an estimate."""
        if bytes_a_sample <= 0 or not self.device_bytes:
            return None
        left = self.device_bytes - self.held_bytes - (self.runtime_bytes or 0)
        fits = batch + max(int(left / bytes_a_sample), 0)
        unit: int = 10 ** max(len(str(fits)) - 2, 0)
        return max(fits // unit * unit, batch)


class LayerProfile(Record):
    """An engine's steps with their times, and the engine's own time from the same sitting."""

    device: str
    layers: tuple[EngineLayer, ...]
    engine_ms: float
    # Why the steps' times do not add up to the engine's. Empty where they do, within 15%.
    why_apart: str = ""

    @property
    def layers_ms(self) -> float:
        return sum(layer.ms or 0 for layer in self.layers)

    @property
    def adding_up(self) -> str:
        """The two times in words, with why they differ if they do."""
        both = f"The steps add up to {duration(self.layers_ms)}, and a run takes {duration(self.engine_ms)}."
        return self.why_apart or both

    def explained(self, why_longer: str, why_less: str) -> "LayerProfile":
        """With the reason that applies, if the steps take longer or less than the whole."""
        ratio = self.layers_ms / max(self.engine_ms, 1e-9)
        if abs(ratio - 1) <= NEAR_ENOUGH:
            return self
        return self.changed(why_apart=f"{self.adding_up} {why_longer if ratio > 1 else why_less}".strip())


class BatchPoint(Record):
    batch: int
    latency: Latency
    memory: Memory | None

    @property
    def per_second(self) -> float:
        return self.latency.per_second(self.batch)


class BatchCurve(Record):
    """One engine, built and measured at several batch sizes."""

    device: str
    points: tuple[BatchPoint, ...]
    # An estimate, from how the memory grows over the points.
    largest_batch: int | None = None
    # Why sizes that were asked for are missing.
    notes: tuple[str, ...] = ()


class Environment(Record):
    """Where a measurement was made."""

    machine: str
    system: str = ""
    processor: str = ""
    cores: int | None = None
    versions: dict[str, str] = {}


class Timing(Record):
    """All that is measured of an engine when it is timed."""

    latency: Latency
    memory: Memory
    environment: Environment
