"""Which engine to ship, in one sentence, and what would give a better one.

It follows from the results on record, by the rule of `best`: the fastest engine within the budget of the last search,
or else within the default budget. For example:

    Ship c-fp32: it is good (errors under 0.01% of the range on 300 validation samples) and takes 1.50 µs.
    c-int8 is 2.8× as fast, but it is poor (errors up to 95% of the range).     [Keep this layer in fp32]
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from workbench.base import formatting
from workbench.base.formatting import count
from workbench.base.records import Record
from workbench.explain.phrases import listed
from workbench.measure.quality import Quality
from workbench.precision.formats import FORMATS, LOWER_PRECISIONS
from workbench.precision.settings import Kept
from workbench.project.file import Project
from workbench.project.results import latest
from workbench.repair.edits import state_in
from workbench.search.best import MeasuredEngine, Recommendation, default_budget, is_within, recommend
from workbench.search.confidence_bounds import samples_needed
from workbench.search.report import GuardReport
from workbench.targets.engine_spec import Budget
from workbench.targets.registry import target_of
from workbench.workspace.operations.guard import has_unseen_data, is_guarded
from workbench.workspace.report import facts
from workbench.workspace.report.timings import timings_of
from workbench.workspace.status import Engine

RemedyKind = Literal["measure", "rebuild", "keep layers", "search", "build fp32", "add data", "train"]
# With so much of its arithmetic in float, an int8 engine has lost much of its point.
_MUCH_IN_FLOAT = 0.25
_LAYERS_NAMED, _MOST_REMEDIES = 3, 2


class Remedy(Record):
    kind: RemedyKind
    text: str  # For a button.
    engine: str = ""
    layers: tuple[str, ...] = ()  # Those that it keeps in float, where they are known beforehand.

    @property
    def is_automatic(self) -> bool:
        """Whether `advise` can apply it. The others need something of the user."""
        return self.kind not in ("add data", "train")


class Advice(Record):
    sentence: str
    notes: tuple[str, ...] = ()  # Why no faster engine will do, and what is still missing.
    warnings: tuple[str, ...] = ()  # What has disturbed the measurements.
    engine: str | None = None  # The one to ship.
    subject: str | None = None  # The one that the sentence is about, even if it should not be shipped.
    quality: Quality = "unchecked"
    # The subject's samples a second, over those of the first fp32 engine. None if they tie, or there is none.
    speed_up: float | None = None
    baseline: str | None = None
    budget: Budget | None = None
    remedies: tuple[Remedy, ...] = ()  # At most one is automatic, and it comes first.

    def __str__(self) -> str:
        return " ".join((self.sentence, *self.notes, *self.warnings))


def advice_on(project: Project, engines: Sequence[Engine], last_search: Recommendation | None) -> Advice:
    return _Adviser(project, engines, last_search).advice()


def sensitive_layers(project: Project, engine: Engine) -> GuardReport | None:
    """What the accuracy guard would keep in float, if that has been worked out for a poor engine."""
    found = latest(project.results.guards, project.recipe.accuracy_key(engine.spec))
    return found.guard if found else None


def guard_can_help(project: Project, engine: Engine) -> bool:
    """Whether it is poor, and was built without the guard or without some of the present data."""
    spec, build = engine.spec, engine.build
    if build is None or engine.grade.quality != "poor" or spec.precision not in LOWER_PRECISIONS or spec.budget:
        return False
    return not is_guarded(spec) or has_unseen_data(project.recipe, spec, build)


class _Adviser:
    def __init__(self, project: Project, engines: Sequence[Engine], last_search: Recommendation | None) -> None:
        self._project, self._last_search, self._engines = project, last_search, engines
        self._can_train = state_in(project.recipe.network.edits) is None
        self._stale = [each for each in engines if each.state == "stale"]
        self._unmeasured = [each for each in engines if each.state == "built" and not (each.accuracy and each.has_cost)]
        self._timings = {timing.name: timing for timing in timings_of(engines)}
        self._baseline = facts.baseline_of(engines, list(self._timings.values()))

    def advice(self) -> Advice:
        if not self._engines:
            return Advice(sentence="There is no engine yet.")
        subject = self._best or next(iter(self._best_of_each_core), None) or self._poorest
        rival = self._rival(subject) if subject else None
        is_shipped = subject is not None and subject.grade.is_ticked and self._is_within(subject)
        is_shipped = is_shipped and subject is not None and subject.fits is not False
        mended = rival or (None if is_shipped else subject)
        reasons = [self._on_rival(rival, subject)] if rival and subject else []
        if subject and subject.latency and is_shipped and rival is None:
            reasons += self._on_runner_up(subject)
        others = (each for each in self._best_of_each_core if subject and each is not subject)
        for each in others:
            is_fit = not any(self._rank(each)[:3])
            reasons.append(
                f"{each.name} is ready too, and {self._speed(each)}." if is_fit else self._sentence(each, False)
            )
        chosen: dict[str, tuple[Remedy, str]] = {}
        for remedy, why in (*(self._for_engine(mended) if mended else ()), *self._for_project(), *self._for_training()):
            chosen.setdefault("" if remedy.is_automatic else remedy.kind, (remedy, why))
        offers = sorted(chosen.values(), key=lambda offer: not offer[0].is_automatic)[:_MOST_REMEDIES]
        reasons += [why for _, why in offers if why]
        for left_out, state in ((self._unmeasured, "not measured yet"), (self._stale, "stale")) if subject else ():
            reasons += [f"{_some(left_out)} {state}."] if left_out else []
        ratio = self._speed_up(subject) if subject else None
        return Advice(
            sentence=self._sentence(subject, is_shipped),
            notes=reasons,
            warnings=["The machine was busy, so the times are rough."]
            if subject and subject.latency and subject.latency.was_busy
            else [],
            engine=subject.name if subject and is_shipped else None,
            subject=subject.name if subject else None,
            quality=subject.grade.quality if subject else "unchecked",
            speed_up=ratio,
            baseline=self._baseline.name if self._baseline and ratio else None,
            budget=self._budget,
            remedies=[remedy for remedy, _ in offers],
        )

    # Which engine

    @cached_property
    def _budget(self) -> Budget | None:
        if self._last_search:
            return self._last_search.budget
        return next((default_budget(each.accuracy) for each in self._engines if each.accuracy), None)

    @cached_property
    def _best(self) -> Engine | None:
        """Times of different batch sizes say nothing of which to ship, so one size is chosen first."""
        measured = [each for each in self._engines if each.accuracy and each.latency]
        if not measured or self._budget is None:
            return None
        asked = self._last_search.batch if self._last_search else None
        ranked = [
            ((not self._is_within(e), not e.grade.is_ticked, e.spec.batch != asked), e.spec.batch) for e in measured
        ]
        batch = min(ranked)[1]
        among = [_measured(each) for each in measured if each.spec.batch == batch]
        name = recommend(among, self._budget, is_default_budget=False, batch=batch).engine
        return next(each for each in measured if each.name == name)

    @cached_property
    def _best_of_each_core(self) -> list[Engine]:
        """Engines for microcontrollers have no time, and their instructions compare only on one core."""
        by_core: dict[str, list[Engine]] = {}
        for each in self._engines:
            if each.accuracy and each.usage:
                by_core.setdefault(each.usage.core, []).append(each)
        return sorted((min(same, key=self._rank) for same in by_core.values()), key=lambda each: self._rank(each)[:3])

    def _rank(self, engine: Engine) -> tuple[bool, bool, bool, float]:
        assert engine.usage is not None
        cost = engine.usage.instructions / engine.spec.batch
        return not engine.grade.is_ticked, engine.fits is False, not self._is_within(engine), cost

    @property
    def _poorest(self) -> Engine | None:
        return next((each for each in self._engines if each.grade.quality == "poor"), None)

    def _is_within(self, engine: Engine) -> bool:
        if not (engine.accuracy and engine.build and self._budget):
            return False
        return is_within(self._budget, engine.accuracy, engine.build.outcome.ran_in)

    def _rival(self, subject: Engine) -> Engine | None:
        """The fastest engine that would win but for its accuracy. A poor one counts unless it is known to be slower."""
        if subject.name not in self._timings:
            return None

        def would_win(engine: Engine) -> bool:
            timing = self._timings.get(engine.name)
            speed = timing.against(self._timings[subject.name]) if timing else "tie"
            return speed == "faster" or (speed == "tie" and engine.grade.quality == "poor")

        rivals = [
            each
            for each in self._engines
            if each is not subject and each.accuracy and each.spec.batch == subject.spec.batch
            if not self._is_within(each) and would_win(each)
        ]
        return min(rivals, key=lambda each: each.latency.p50_ms if each.latency else float("inf"), default=None)

    def _speed_up(self, engine: Engine) -> float | None:
        timing, baseline = self._timings.get(engine.name), self._baseline
        if timing is None or baseline is None or timing.against(baseline) == "tie":
            return None
        return timing.per_second / baseline.per_second

    # The words

    def _sentence(self, engine: Engine | None, is_shipped: bool) -> str:
        if engine is None or engine.accuracy is None:
            if self._unmeasured:
                return "Measure the engines to see which one to ship."
            if self._stale:
                return "There is no engine to ship, because the project has changed since they were built."
            return "No engine has run here, so nothing shows yet which one to ship."
        name, quality, speed = engine.name, engine.grade.quality, self._speed(engine)
        data = count(engine.accuracy.samples, f"{engine.accuracy.data} sample")
        graded = f"{quality} ({facts.score_text(engine.accuracy)} on {data})"
        if is_shipped:
            return f"{'Of those measured, ship' if self._unmeasured else 'Ship'} {name}: it is {graded} and {speed}."
        if quality == "poor":
            return f"Do not ship {name}: it is {graded}."
        if quality == "unchecked":
            reason = engine.grade.reason
            return f"{name} {speed}, but it is unchecked: {reason[0].lower()}{reason[1:]}"
        if engine.usage and engine.fits is False:
            return f"{name} is {graded}, but it does not fit: {self._project.recipe.limits.excess_of(engine.usage)}."
        return f"{name} is {graded} and {speed}, but {self._shortfall(engine)}."

    def _speed(self, engine: Engine) -> str:
        if usage := engine.usage:
            fits = ", within the limits" * bool(engine.fits)
            return f"takes {formatting.scaled(usage.instructions)} instructions on a {usage.core}{fits}"
        if engine.latency is None or self._baseline is None:
            return ""
        batch = f" for a batch of {engine.spec.batch}" * (engine.spec.batch > 1)
        time = f"takes {formatting.duration(engine.latency.p50_ms)}{batch}"
        if engine.name == self._baseline.name:
            return time
        return f"{time}, {_times_as_fast(self._speed_up(engine))} {self._baseline.name}"

    def _on_rival(self, rival: Engine, subject: Engine) -> str:
        assert rival.accuracy is not None
        timing, other, quality = self._timings.get(rival.name), self._timings[subject.name], rival.grade.quality
        graded = f"{'only ' * (quality == 'fair')}{quality} ({facts.score_text(rival.accuracy)})"
        if timing is None or timing.against(other) != "faster":
            return f"{rival.name} is {graded}."
        fault = self._shortfall(rival) if quality == "good" else f"it is {graded}"
        return f"{rival.name} is {_times_as_fast(timing.per_second / other.per_second)} that, but {fault}."

    def _on_runner_up(self, subject: Engine) -> list[str]:
        """Unless the sentence has the speed-up over it already."""
        own = self._timings[subject.name]
        within = {each.name for each in self._engines if each is not subject and self._is_within(each)}
        others = (each for each in self._timings.values() if each.name in within and each.batch == own.batch)
        other = max(others, key=lambda each: each.per_second, default=None)
        if other is None or other is self._baseline:
            return []
        if other.against(own) == "slower":
            ratio = formatting.significant(own.per_second / other.per_second, 2)
            return [f"The next best, {other.name}, takes {ratio} times as long."]
        return [f"{other.name} is as fast within the noise, and a tie goes to the more exact engine."]

    def _shortfall(self, engine: Engine) -> str:
        """Why one with a tick is not within the budget."""
        accuracy, budget = engine.accuracy, self._budget
        assert accuracy is not None and budget is not None
        if budget.is_good:
            return "it falls short of good"
        if not budget.allows(accuracy.agreement, accuracy.largest_error):
            return f"it falls short of {budget}"
        return f"{count(accuracy.samples, 'sample')} are too few to be sure of {budget}"

    # The remedies, each with the sentence that explains it

    def _for_engine(self, engine: Engine) -> Iterator[tuple[Remedy, str]]:
        spec, accuracy, data = engine.spec, engine.accuracy, self._project.recipe.data
        if accuracy is None or self._budget is None:
            return
        if engine.grade.quality == "unchecked":
            if not accuracy.is_emulated:
                yield Remedy(kind="add data", text="Add data"), ""
            return
        if spec.precision not in LOWER_PRECISIONS:
            return
        guard = sensitive_layers(self._project, engine)
        if guard_can_help(self._project, engine) and (guard is None or (guard.raised and not guard.is_poor)):
            yield _keeping(engine, guard.raised if guard else ())
        elif needed := samples_needed(self._budget, accuracy):
            why = f"Showing that of {spec.precision} takes at least {needed:,} validation samples."
            yield Remedy(kind="add data", text="Add data"), why if engine.grade.quality == "good" else _more(needed)
        elif data.validation is None:
            yield Remedy(kind="add data", text="Add data"), "With validation data, a search can look for a better mix."
        elif not spec.budget and engine.state == "built" and not self._has_search_like(engine):
            why = f"A search can find which layers to keep in float for {self._budget}."
            yield Remedy(kind="search", text="Keep more layers in float", engine=engine.name), why
        elif FORMATS[spec.precision].is_quantized and self._can_train:
            yield _training(spec.precision, engine.name), ""

    def _has_search_like(self, engine: Engine) -> bool:
        peers = (each for each in self._engines if each.spec.is_comparable_to(engine.spec))
        return any(each.spec.budget and each.state != "stale" for each in peers)

    def _for_project(self) -> Iterator[tuple[Remedy, str]]:
        if self._stale:
            yield Remedy(kind="rebuild", text="Build again"), ""
        lower = (each for each in self._engines if each.spec.precision in LOWER_PRECISIONS and each.state == "built")
        lower = (each for each in lower if not target_of(each.spec).is_emulated)
        if (engine := next(lower, None)) and all(each.spec.precision != "fp32" for each in self._engines):
            why = f"Whether {engine.spec.precision} is faster shows only beside an fp32 engine."
            yield Remedy(kind="build fp32", text="Build one in fp32", engine=engine.name), why
        if self._unmeasured:
            yield Remedy(kind="measure", text="Measure the rest"), ""

    def _for_training(self) -> Iterator[tuple[Remedy, str]]:
        """Unless some engine is within the budget with little in float."""
        shares = {
            each.name: (share, each)
            for each in self._engines
            if (share := _share_in_float(each)) is not None
            if each.grade.is_ticked
        }
        within = [pair for pair in shares.values() if self._is_within(pair[1])] or list(shares.values())
        share, engine = min(within, key=lambda pair: pair[0], default=(0.0, None))
        if engine is not None and share >= _MUCH_IN_FLOAT and self._can_train:
            precision = engine.spec.as_requested.precision
            why = f"{engine.name} has to keep {share:.0%} of its arithmetic in float, and training can lower that."
            yield _training(precision, engine.name), why


def _measured(engine: Engine) -> MeasuredEngine:
    assert engine.build and engine.accuracy and engine.latency
    build, spec = engine.build, engine.spec
    return MeasuredEngine(
        spec.name, build.build_id, spec.target, spec.precision, build.outcome.ran_in, engine.accuracy, engine.latency
    )


def _share_in_float(engine: Engine) -> float | None:
    """How much of a quantized engine's arithmetic had to stay in float for accuracy's sake. None for any other."""
    build = engine.build
    if build is None or not FORMATS[engine.spec.as_requested.precision].is_quantized:
        return None
    if build.search and not FORMATS[build.search.precision].is_quantized:
        return None if build.search.samples_needed or build.search.budget.may_leave_it else 1.0
    report, written = build.search or build.guard, build.written
    return 1 - written.int8_work / written.work if report and report.raised and written.work else 0.0


def _keeping(engine: Engine, raised: Sequence[Kept]) -> tuple[Remedy, str]:
    layers = [each.layer for each in raised]
    remedy = Remedy(kind="keep layers", text="Keep sensitive layers in float", engine=engine.name, layers=layers)
    if not layers:
        return remedy, ""
    precision, *others = {each.precision for each in raised}
    these = "this layer" if len(layers) == 1 else f"these {len(layers)} layers"
    named = [*layers[:_LAYERS_NAMED], *[f"{len(layers) - _LAYERS_NAMED} more"] * (len(layers) > _LAYERS_NAMED)]
    wider = "float" if others else precision
    return remedy.changed(text=f"Keep {these} in {wider}"), f"It needs {listed(named)} in {wider}."


def _training(precision: str, engine: str) -> Remedy:
    return Remedy(kind="train", text=f"Train for {precision}", engine=engine)


def _more(needed: int) -> str:
    return f"A search for a better mix takes at least {needed:,} validation samples."


def _some(engines: Sequence[Engine]) -> str:
    return f"{engines[0].name} is" if len(engines) == 1 else f"{len(engines)} engines are"


def _times_as_fast(ratio: float | None) -> str:
    return "about as fast as" if ratio is None else f"{formatting.significant(ratio, 2)}× as fast as"
