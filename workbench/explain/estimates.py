"""Estimated times on several GPUs, and why one leads another."""

from workbench.base.formatting import ABSENT
from workbench.base.records import Record
from workbench.explain.gpus import RATED, Gpu, gpu_named
from workbench.explain.phrases import arithmetic_rate, rate, roughly, share, times
from workbench.explain.results import Limit
from workbench.precision.formats import FORMATS

# The estimate cannot tell apart times that are closer than this.
_TIED_RATIO = 1.1

# The batch of a training step, if the user names none.
TRAINING_BATCH = 32


def precisions_for(training: bool) -> tuple[str, ...]:
    """From the widest to the narrowest. Gradients are never quantized."""
    return tuple(each for each in RATED if not (training and FORMATS[each].is_quantized))


class Estimate(Record):
    """One batch on one GPU in one precision. Nothing of it was measured."""

    gpu: str
    precision: str
    ms: float
    spent_ms: dict[Limit, float]  # The parts of `ms`.
    memory_bytes: int  # Weights and tensors, and in training the gradients and the optimizer's state.
    largest_batch: int

    @property
    def limit(self) -> Limit:
        return max(self.spent_ms, key=self.spent_ms.__getitem__)

    @property
    def division(self) -> str:
        return ", ".join(f"{limit} {share(ms, self.ms)}" for limit, ms in self.spent_ms.items() if ms)


class Estimates(Record):
    batch: int
    operations: int
    gpus: tuple[Gpu, ...]
    estimates: tuple[Estimate, ...]  # A precision that a GPU does not have is left out.
    notes: tuple[str, ...] = ()
    label: str = "An estimate from published rates, not a measurement."
    # Whether the times are of a training step, and not of an engine's run.
    is_training: bool = False

    @property
    def precisions(self) -> tuple[str, ...]:
        """Those that any of its GPUs has."""
        return tuple(each for each in precisions_for(self.is_training) if any(getattr(gpu, each) for gpu in self.gpus))

    def of(self, gpu: str, precision: str) -> Estimate | None:
        return next((each for each in self.estimates if (each.gpu, each.precision) == (gpu, precision)), None)

    def in_brief(self, gpu: str, precision: str) -> str:
        """For a table: the time, and the first letter of what takes most of it."""
        if (each := self.of(gpu, precision)) is None:
            return ABSENT
        return f"{roughly(each.ms)} {each.limit[0]}" if each.largest_batch >= self.batch else "does not fit"

    def compare(self, first: str, second: str) -> dict[str, str]:
        """By precision, which of two of its GPUs leads and why. Where bf16 is as fp16 on both, it is left out."""
        pair = gpu_named(first, self.gpus), gpu_named(second, self.gpus)
        precisions = [each for each in RATED if each != "bf16" or any(gpu.bf16 != gpu.fp16 for gpu in pair)]
        sentences = {each: _contrast(each, [(gpu, self.of(gpu.name, each)) for gpu in pair]) for each in precisions}
        return {precision: sentence for precision, sentence in sentences.items() if sentence}


def _contrast(precision: str, pair: list[tuple[Gpu, Estimate | None]]) -> str:
    able = sorted(((gpu, found) for gpu, found in pair if found), key=lambda entry: entry[1].ms)
    if len(able) < 2:
        return f"In {precision}, only the {able[0][0].name} has a rate." if able else ""
    (leader, fast), (other, slow) = able
    both = f"about {roughly(fast.ms)} against {roughly(slow.ms)}"
    if slow.ms <= _TIED_RATIO * fast.ms:
        limit = f"{share(fast.spent_ms[fast.limit], fast.ms)} of the {leader.name}'s time goes to {fast.limit}"
        return f"In {precision} the two are level, at {both}: {limit}."
    verdict = f"In {precision} the {leader.name} leads, at {both}"
    ours, theirs = (gpu.operations_per_s[precision] for gpu in (leader, other))
    rates = " against ".join(arithmetic_rate(each, precision) for each in (ours, theirs))
    bandwidths = " against ".join(rate(gpu.bandwidth_gb_s * 1e9, "B/s") for gpu in (leader, other))
    has_more_bandwidth = leader.bandwidth_gb_s > other.bandwidth_gb_s
    if slow.spent_ms["launches"] - fast.spent_ms["launches"] > (slow.ms - fast.ms) / 2:
        return f"{verdict}: the kernels are short, and on its generation the cudnn target overlaps their launches."
    if has_more_bandwidth and (slow.spent_ms["memory"] > slow.spent_ms["arithmetic"] or ours <= theirs):
        return f"{verdict}: memory limits the {other.name}, and the {leader.name} moves {bandwidths}."
    if ours <= theirs:
        return f"{verdict}: the kernels are too small to fill the {other.name}."
    if precision == "fp32":
        despite = "" if has_more_bandwidth else f" That outweighs its slower memory, {bandwidths}."
        return f"{verdict}: true fp32 cannot use tensor cores, and its plain cores do {rates}.{despite}"
    if precision == "fp64":
        fraction = round(other.fp32 * 1e12 / theirs)
        cause = f" The {other.name} runs fp64 at 1/{fraction} of its fp32 rate." if fraction > 4 else ""
        return f"{verdict}: it does {rates}.{cause}"
    return f"{verdict}: its tensor cores are {times(ours / theirs)} as fast, {rates}."
