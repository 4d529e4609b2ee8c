"""Searching for the fastest mix of precisions that meets a budget. Every candidate is a real engine."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from workbench.files import remove
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, Examination
from workbench.measure.judging import Budget
from workbench.measure.latency import Contender, measure_latency
from workbench.measure.results import Accuracy
from workbench.network.graph import signature_of
from workbench.precision.mix import Mix
from workbench.precision.settings import Effects, Kept, Precision, Written
from workbench.records import Record
from workbench.search.ladder import climb, raising_order
from workbench.search.report import BudgetReport, Made
from workbench.search.trial import Trials
from workbench.targets.backend import EngineSettings, Runner, load_backend
from workbench.targets.prepare import build_mix
from workbench.targets.spec import BuildOutcome, Target


@dataclass
class _Engine:
    precision: Precision
    raised: tuple[Kept, ...]
    folder: Path
    outcome: BuildOutcome
    written: Written
    accuracy: Accuracy | None = None


@dataclass
class BudgetSearch:
    network: ir.Model
    target: Target
    settings: EngineSettings[Record]
    mix: Mix  # With the user's pins, which the search leaves as they are.
    budget: Budget
    reporter: Reporter

    def run(self, examination: Examination, effects: Callable[[], Effects], folder: Path) -> Made:
        """Leaves the chosen engine in `folder`. The layers' `effects` are asked for only if some have to be raised."""
        self._trials = Trials(self.network, examination, self.budget, self.reporter)
        self._scratch, self._count, self._tried = folder / "candidates", 0, 0
        self._passed: list[_Engine] = []
        self._last = first = self._build(self.budget.lowest)
        if measured := None if self._passes(first) else effects():
            self._raise_layers(first, measured)
        closest, full = self._last, self._build("fp32")
        if self.budget.may_leave_it and (rest := self._rest) != "fp32":
            self._passes(self._build(rest))

        times = self._time([full, *self._passed]) if self._passed else {}
        chosen = min(self._passed, key=lambda engine: times[engine.folder], default=None)
        remark = ""
        if (
            self.budget.may_leave_it
            and (chosen is None or times[full.folder] < times[chosen.folder])
            and self._passes(full)
        ):
            remark = (
                f"No mix with {self.budget.lowest} {'is faster than fp32 and meets' if chosen else 'meets'} the budget."
            )
            chosen = full
        engine = chosen or (full if self.budget.may_leave_it else closest)
        accuracy = engine.accuracy or self._try(engine, to_the_end=True)
        assert accuracy is not None
        for item in engine.folder.iterdir():
            item.rename(folder / item.name)
        remove(self._scratch)
        report = BudgetReport.of(
            accuracy,
            budget=self.budget,
            is_met=chosen is not None,
            precision=engine.precision,
            raised=engine.raised,
            tried=self._tried,
            time_over_fp32=times[engine.folder] / times[full.folder] if chosen and chosen is not full else None,
            remark=remark,
        )
        return Made(engine.outcome, engine.written, report, accuracy, measured)

    @property
    def _rest(self) -> Precision:
        return self.mix.dialect.rest if self.mix.dialect and self.budget.lowest == "int8" else "fp32"

    def _raise_layers(self, first: _Engine, effects: Effects) -> None:
        written = first.written
        staying = {*self.mix.pins, *(item.layer for item in written.kept)}
        free = [effect for effect in effects.layers if effect.layer not in staying]
        order = raising_order(free, by_largest_error=self.budget.min_agreement is None)
        whole = sum(harm for _, harm in order) or 1
        reasons = (f"in {effects.precision} it makes {100 * harm / whole:.2g}% of the error" for _, harm in order)
        kept = [
            Kept(layer=effect.layer, precision=self._rest, reason=why)
            for (effect, _), why in zip(order, reasons, strict=True)
        ]
        harms = {effect.layer: harm for effect, harm in order}

        def passes(count: int) -> bool:
            raised = sorted(kept[:count], key=lambda item: -harms[item.layer])
            previous, self._last = self._last, self._build(self.budget.lowest, tuple(raised))
            if previous.accuracy is None:
                remove(previous.folder)
            return self._passes(self._last)

        climb(list(harms.values()), passes)

    def _build(self, precision: Precision, raised: tuple[Kept, ...] = ()) -> _Engine:
        self._count += 1
        folder, pins = self._scratch / str(self._count), {item.layer: item.precision for item in raised}
        self.reporter.log(f"Candidate {self._count}: {precision}, raising {', '.join(pins) or 'no layer'}")
        mix = replace(self.mix, precision=precision, pins=pins | dict(self.mix.pins))
        built = build_mix(
            self.network, self.target, replace(self.settings, precision=precision), mix, folder, self.reporter
        )
        return _Engine(precision, raised, folder, *built)

    def _open(self, engine: _Engine) -> Runner:
        return load_backend(self.target).open(engine.folder, replace(self.settings, precision=engine.precision))

    def _try(self, engine: _Engine, *, to_the_end: bool) -> Accuracy | None:
        with self._open(engine) as runner:
            title = f"Validating candidate {engine.folder.name}"
            return self._trials.run(Candidate(runner, self.settings.batch), title, to_the_end=to_the_end)

    def _passes(self, engine: _Engine) -> bool:
        self._tried += 1
        engine.accuracy = self._try(engine, to_the_end=False)
        self.reporter.log(f"Candidate {engine.folder.name} {'meets' if engine.accuracy else 'misses'} the budget")
        self._passed += [engine] if engine.accuracy else []
        return engine.accuracy is not None

    def _time(self, engines: list[_Engine]) -> dict[Path, float]:
        inputs = signature_of(self.network).one_batch(self._trials.sample(0)[0], self.settings.batch)
        with ExitStack() as stack:
            contenders = [Contender(stack.enter_context(self._open(engine)), inputs, None) for engine in engines]
            latencies = measure_latency(contenders, self.reporter)
        return {engine.folder: latency.p50_ms for engine, latency in zip(engines, latencies, strict=True)}
