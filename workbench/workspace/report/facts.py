"""An engine's measurements as names and values, for the window's details and for the report."""

import math
from collections.abc import Sequence

from workbench.base import formatting
from workbench.explain.phrases import listed
from workbench.explain.results import Topic
from workbench.measure.results import Accuracy, Environment, Latency, Memory, OutputError
from workbench.precision.settings import notes_on
from workbench.search.best import Recommendation
from workbench.targets.usage import Usage
from workbench.workspace.history import PastResult
from workbench.workspace.report.timings import Timing
from workbench.workspace.status import Engine

Facts = list[tuple[str, str]]
TOPICS: dict[Topic, str] = {
    "limits": "What limits it",
    "tensor cores": "Tensor cores",
    "precision": "Precision",
    "memory": "Memory",
    "profile": "The profile",
}
_CHANNELS_SHOWN = 8


def sections_of(engine: Engine) -> dict[str, Facts]:
    """All that is known of an engine, by heading."""
    latency, accuracy, sections = engine.latency, engine.accuracy, {}
    if latency:
        sections[f"Latency on {latency.device}"] = _latency_facts(latency, engine.spec.batch)
    if engine.usage:
        fits = [] if engine.fits is None else [("Fits the limits", "Yes" if engine.fits else "No")]
        sections[f"A run on a {engine.usage.core}"] = [*usage_facts(engine.usage), *fits]
    if accuracy:
        sections |= accuracy_sections(accuracy)
    sections["A call from Python"] = _call_facts(latency) if latency else []
    sections["Start-up"] = _start_facts(engine)
    sections["Memory"] = memory_facts(engine.memory) if engine.memory else []
    return {heading: facts for heading, facts in sections.items() if facts}


def usage_facts(usage: Usage) -> Facts:
    sizes = {"Flash": usage.flash_bytes, "Weights in it": usage.weight_bytes, "RAM": usage.ram_bytes}
    sizes |= {"Arena in it": usage.arena_bytes, "Stack": usage.stack_bytes}
    return [("Instructions", f"{usage.instructions:,}"), *((name, f"{size:,} B") for name, size in sizes.items())]


def sections_of_past(past: PastResult) -> dict[str, Facts]:
    sections = {f"Latency on {past.latency.device}": _latency_facts(past.latency, past.spec.batch if past.spec else 1)}
    sections |= accuracy_sections(past.accuracy) if past.accuracy else {}
    sections["Memory"] = memory_facts(past.memory) if past.memory else []
    sections["Environment"] = environment_facts(past.environment) if past.environment else []
    return sections


def main_accuracy_facts(accuracy: Accuracy) -> Facts:
    """The few that its grade's sentence does not have."""
    shares = ("Top-1", accuracy.top1), ("Top-1 of the network", accuracy.reference_top1)
    facts = [(name, formatting.percent(share)) for name, share in shares if share is not None]
    if boxes := accuracy.boxes:
        facts += [("Boxes kept", f"{boxes.kept:,} of {boxes.reference:,}"), ("Boxes added", f"{boxes.added:,}")]
    graded = [each for each in accuracy.outputs if each.read_as in ("values", "undecided")]
    if (worst := max(graded, key=lambda each: each.largest, default=None)) is not None:
        facts += [("Largest error", f"{formatting.error_size(worst.largest)}, in values up to {worst.peak:.3g}")]
    return facts


def main_speed_facts(engine: Engine) -> Facts:
    wanted = ("Median time", "99% of runs within", "Samples a second", "With copies overlapped", "Threads", "File size")
    known = dict(pair for pairs in sections_of(engine).values() for pair in pairs)
    facts = [(name, known[name]) for name in wanted if name in known]
    return facts + (_sizes([("Memory", engine.memory.held_bytes)]) if engine.memory else [])


def kept_in_float(engine: Engine) -> list[str]:
    """Which layers a build has left out of its precision, and why. Empty if none, or if a budget has decided."""
    build = engine.build
    if build is None or build.search or not build.written.kept:
        return []
    return [*(build.guard.sentences if build.guard and build.guard.raised else ()), *notes_on(build.written.kept)]


def timing_warnings(engine: Engine) -> list[str]:
    slower = [f"Slower than fp32. {engine.slower}"] * bool(engine.slower)
    return [*(engine.latency.warnings if engine.latency else ()), *slower]


def tie_sentences(engine: Engine, timings: Sequence[Timing]) -> list[str]:
    own = next((timing for timing in timings if timing.name == engine.name), None)
    tied = [
        timing.name
        for timing in timings
        if own and timing is not own and not timing.is_past and own.against(timing) == "tie"
    ]
    return [f"Its speed ties with {listed(tied)}: the difference is within the noise."] if tied else []


def left_out_lines(found: Recommendation) -> list[str]:
    reasons: dict[str, list[str]] = {}
    for each in found.left_out:
        reasons.setdefault(each.reason, []).append(each.candidate)
    return [f"{', '.join(names)}: {reason}" for reason, names in reasons.items()]


def _latency_facts(latency: Latency, batch: int) -> Facts:
    facts = [("Median time", formatting.duration(latency.p50_ms))]
    if latency.interval_ms:
        facts += [("95% confidence", _interval_text(*latency.interval_ms))]
    facts += [("99% of runs within", formatting.duration(latency.p99_ms))]
    facts += [("Samples a second", formatting.scaled(latency.per_second(batch)))]
    if overlapped := latency.overlapped_per_second(batch):
        facts += [("With copies overlapped", formatting.scaled(overlapped))]
    facts += [("Runs", f"{latency.runs:,} after {latency.warm_up_runs:,} to warm up")]
    return facts + [("Threads", str(latency.threads))] * bool(latency.threads)


def _call_facts(latency: Latency) -> Facts:
    """What a call from Python spends its time on."""
    parts = (("Compute", latency.p50_ms), ("Copies", latency.copies_ms), ("Python overhead", latency.python_ms))
    return _times((*parts, ("Whole call", latency.call_ms))) if latency.call_ms is not None else []


def _start_facts(engine: Engine) -> Facts:
    latency = engine.latency
    facts = _times((("Load", latency.load_ms), ("First run", latency.first_run_ms))) if latency else []
    return facts + (_sizes([("File size", engine.build.outcome.size_bytes)]) if engine.build else [])


def memory_facts(memory: Memory) -> Facts:
    sizes = (
        *(("Weights", memory.weights_bytes), ("Activations", memory.activations_bytes)),
        *(("Workspace", memory.workspace_bytes), ("Predicted total", memory.predicted_bytes)),
        *(
            ("Measured total", memory.measured_bytes),
            ("Runtime overhead", memory.runtime_bytes),
            ("Peak of the process", memory.peak_bytes),
        ),
    )
    return _sizes(sizes) + (
        [("Largest batch that fits", f"about {memory.largest_batch:,}")] if memory.largest_batch else []
    )


def accuracy_sections(accuracy: Accuracy) -> dict[str, Facts]:
    sections = {f"Against fp32, on {accuracy.samples:,} {accuracy.data} samples": _accuracy_facts(accuracy)}
    for output in accuracy.outputs if accuracy.answers not in ("classes", "embeddings") else ():
        sections[f"Worst channels of {output.name}"] = _worst_channels(output)
    return sections


def least_cosine(accuracy: Accuracy) -> float | None:
    """Of the worst sample in any output that holds embeddings."""
    return min((output.cosines.least for output in accuracy.outputs if output.cosines), default=None)


def cosine_text(cosine: float | None) -> str:
    """Rounded down, as the grade's sentence has it."""
    return formatting.ABSENT if cosine is None else f"{int(cosine * 1e4 + 1e-6) / 1e4:.4f}"


def error_of_range(accuracy: Accuracy) -> float | None:
    """In percent, of the worst channel of the outputs that are graded by their values."""
    graded = [each for each in accuracy.outputs if each.read_as in ("values", "undecided")] or accuracy.outputs
    if any(each.not_finite or each.other_sizes for each in graded):
        return math.inf
    return max((each.error_of_range for each in graded if each.error_of_range is not None), default=None)


def range_text(percent: float | None, ending: str = "") -> str:
    if percent is None or math.isinf(percent):
        return formatting.ABSENT if percent is None else "not finite"
    if percent < 0.01:
        return f"<0.01%{ending}" if percent else "none"
    return formatting.error_share(percent) + ending


def score_text(accuracy: Accuracy) -> str:
    """What its grade goes by, such as "99.5% agreement"."""
    if any(output.not_finite for output in accuracy.outputs):
        return "NaN or infinite outputs"
    kinds, scores = {output.read_as for output in accuracy.outputs}, []
    counted = accuracy.agreement if kinds & {"answers", "undecided", None} else None
    if shares := [each for each in (counted, *(out.agreement for out in accuracy.outputs)) if each is not None]:
        scores.append(f"{formatting.agreement(min(shares), is_in_a_column=False)} agreement")
    if (cosine := least_cosine(accuracy)) is not None:
        scores.append(f"a cosine of {cosine_text(cosine)}")
    if kinds & {"values", "undecided"} or not scores:
        scores.append(_error_in_words(accuracy))
    return " and ".join(scores)


def _error_in_words(accuracy: Accuracy) -> str:
    if (percent := error_of_range(accuracy)) is None:
        return f"errors up to {formatting.error_size(accuracy.largest_error)}"
    if math.isinf(percent):
        return "outputs of another size"
    if percent < 0.01:
        return "errors under 0.01% of the range" if percent else "no error"
    return f"errors up to {range_text(percent)} of the range"


def _accuracy_facts(accuracy: Accuracy) -> Facts:
    shares = (
        *(("Top-1", accuracy.top1), ("Top-1 of fp32", accuracy.reference_top1)),
        *(("Top-5", accuracy.top5), ("Top-5 of fp32", accuracy.reference_top5)),
    )
    facts = []
    if accuracy.interval is not None:
        facts += [(f"Agreement of {accuracy.answers}", formatting.agreement(accuracy.agreement))]
        facts += [("95% confidence", "{:.1f} to {:.1f}%".format(*accuracy.interval))]
    if boxes := accuracy.boxes:
        facts += [("Boxes kept", f"{boxes.kept:,} of {boxes.reference:,}"), ("Boxes added", f"{boxes.added:,}")]
    facts += [(name, formatting.percent(share)) for name, share in shares if share is not None]
    for output in accuracy.outputs:
        of = f" of {output.name}" if len(accuracy.outputs) > 1 else ""
        if output.cosines is not None:
            facts += [(f"Least cosine{of}", cosine_text(output.cosines.least))]
            facts += [(f"Mean cosine{of}", cosine_text(output.cosines.mean))]
        facts += [(f"Largest error{of}", formatting.error_size(output.largest))]
        if output.read_as in ("values", "undecided") and output.error_of_range is not None:
            facts += [(f"Worst channel{of}", range_text(output.error_of_range, " of its range"))]
        facts += [(f"Signal to noise{of}", formatting.decibels(output.snr_db))] if output.snr_db is not None else []
        facts += [(f"Not finite{of}", f"{output.not_finite:,} values")] if output.not_finite else []
        facts += [(f"Wrong size{of}", formatting.count(output.other_sizes, "sample"))] if output.other_sizes else []
    return facts


def _worst_channels(output: OutputError) -> Facts:
    ratios = sorted((ratio, channel) for channel, ratio in enumerate(output.channel_snr_db) if ratio is not None)
    return [
        (
            f"Channel {channel}",
            f"off by up to {formatting.error_size(output.channel_largest[channel])}, {formatting.decibels(ratio)}",
        )
        for ratio, channel in ratios[:_CHANNELS_SHOWN]
    ]


def environment_facts(environment: Environment) -> Facts:
    facts = [("System", environment.system), ("Processor", environment.processor), ("Cores", environment.cores)]
    return [(name, str(value)) for name, value in (*facts, *environment.versions.items()) if value]


def baseline_of(engines: Sequence[Engine], timings: Sequence[Timing]) -> Timing | None:
    """What speed-ups are counted from: the first fp32 engine that has been timed, or else the first of any kind."""
    in_fp32 = {engine.name for engine in engines if engine.spec.precision == "fp32"}
    return min((each for each in timings if not each.is_past), key=lambda each: each.name not in in_fp32, default=None)


def speed_up(timing: Timing, baseline: Timing) -> str:
    if timing.name != baseline.name and timing.against(baseline) == "tie":
        return "tie"
    return f"{formatting.significant(timing.per_second / baseline.per_second, 2)}×"


def change_text(now: Timing, then: Timing) -> str:
    verdict, ratio = now.against(then), now.per_second / then.per_second
    return verdict if verdict == "tie" else f"{formatting.significant(max(ratio, 1 / ratio), 2)}× {verdict}"


def margin_text(latency: Latency) -> str:
    if latency.margin is None:
        return formatting.ABSENT
    return "<0.1%" if latency.margin < 0.001 else f"{latency.margin:.{int(latency.margin < 0.0995)}%}"


def _interval_text(low: float, high: float) -> str:
    """With enough digits to tell its ends apart."""
    digits = next((each for each in (3, 4) if formatting.duration(low, each) != formatting.duration(high, each)), 5)
    return f"{formatting.duration(low, digits)} to {formatting.duration(high, digits)}"


def _times(pairs: Sequence[tuple[str, float | None]]) -> Facts:
    return [(name, formatting.duration(time) if time else "none") for name, time in pairs if time is not None]


def _sizes(pairs: Sequence[tuple[str, int | None]]) -> Facts:
    return [(name, formatting.scaled(size, "B")) for name, size in pairs if size is not None]
