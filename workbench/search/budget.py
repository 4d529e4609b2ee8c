"""The budget search: finding the fastest mix of precisions that meets an accuracy budget.

Every candidate is a real engine, built for the target and run on the validation data.

1. The first candidate has every layer in the lowest precision, except those that a profile shows to be faster in float.
2. If that misses the budget, each layer's sensitivity is measured, and `min_cut.py` orders mixes from the fastest to
   the most exact. Without profiles, layers leave in the order of their sensitivity for each multiply-add.
3. `candidates.py` chooses which of those to build. All that pass are timed in turns with fp32, and the fastest wins.

With 99% agreement asked for and 97% reached in int8, it may end with two layers in float and 99.4%. There is no search
if the samples are too few to show the budget for any lower precision (`confidence_bounds.py`).
"""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import onnx_ir as ir

from workbench.base.files import remove
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Candidate, Evaluation
from workbench.measure.latency import TimedEngine, measure_latency
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.precision.formats import QUANTIZED, Precision
from workbench.precision.passes.fuse_dense_bias import fuse_dense_bias
from workbench.precision.pipeline import Mix, simplified_fp32
from workbench.precision.settings import ConversionReport, Effects, Kept
from workbench.search.candidates import by_sensitivity_for_work, first_passing
from workbench.search.confidence_bounds import samples_needed, trials_needed
from workbench.search.min_cut import MinCut
from workbench.search.report import BudgetReport, SearchResult
from workbench.search.trial import Trial, Trials
from workbench.targets.backend import Runner, load_backend
from workbench.targets.build import build_engine
from workbench.targets.engine_spec import Budget, EngineSpec
from workbench.targets.spec import BuildOutcome, EngineLayer, Target

_TURNS, _TURN_MS, _FEWEST_RUNS, _MOST_RUNS = 6, 200, 4, 60
# A search that has to go further through its candidates than this has lost most of the gain.
_FAR_ALONG = 0.7
_NAMES_SHOWN = 8


@dataclass
class _Engine:
    precision: Precision
    raised: tuple[Kept, ...]
    folder: Path
    outcome: BuildOutcome
    written: ConversionReport
    trial: Trial | None = None  # Once it has run on all the samples.

    @property
    def passes(self) -> bool:
        return self.trial is not None and self.trial.is_met


@dataclass
class BudgetSearch:
    network: ir.Model
    target: Target
    spec: EngineSpec
    mix: Mix  # With the user's pins, which the search leaves as they are.
    budget: Budget
    reporter: Reporter
    preprocessing: Preprocessing | None = None  # For an engine that takes bytes.

    def run(self, evaluation: Evaluation, effects: Callable[[], Effects], folder: Path) -> SearchResult:
        """Leaves the chosen engine in `folder`. The layers' `effects` are asked for only if accuracy falls short."""
        self._trials = Trials(self.network, evaluation, self.budget, self.reporter)
        self._inputs = signature_of(self.network).one_batch(self._trials.sample(0)[0], self.spec.batch)
        self._simplified = simplify(self.network)
        self._scratch, self._built = folder / "candidates", 0
        self._tried: dict[tuple[Precision, frozenset[str]], _Engine] = {}
        self._effects: Effects | None = None
        full = self._build("fp32")
        of_fp32 = self._run_to_the_end(full) if self._may_lack_samples(evaluation) else None
        needed = of_fp32 and samples_needed(self.budget, of_fp32.accuracy)
        if needed:
            closest = full if self.budget.may_leave_it else self._try(())
        else:
            rest = full if self._rest == "fp32" else self._build(self._rest)
            closest = self._lower(effects, rest)
            if self.budget.may_leave_it and rest is not full:
                self._validate(rest)

        passed = [engine for engine in self._tried.values() if engine.passes]
        times = self._time([full, *passed]) if passed else {}
        fastest = chosen = min(passed, key=lambda engine: times[engine.folder], default=None)
        if self.budget.may_leave_it and (fastest is None or times[fastest.folder] > 1) and self._validate(full):
            chosen = full
        engine = chosen or (full if self.budget.may_leave_it else closest)
        trial = self._run_to_the_end(engine)
        for item in engine.folder.iterdir():
            item.rename(folder / item.name)
        remove(self._scratch)
        report = BudgetReport.of(
            trial.accuracy,
            assured_agreement=trial.assured.agreement,
            assured_error=trial.assured.error if math.isfinite(trial.assured.error) else None,
            samples_needed=needed,
            budget=self.budget,
            is_met=chosen is not None,
            precision=engine.precision,
            raised=engine.raised,
            tried=len(self._tried),
            time_over_fp32=times[engine.folder]
            if chosen and chosen is not full and not self.target.is_emulated
            else None,
            remark=self._why_fp32(fastest, times) if chosen is full and not needed else "",
        )
        return SearchResult(engine.outcome, engine.written, report, trial.accuracy, self._effects)

    def _may_lack_samples(self, evaluation: Evaluation) -> bool:
        return evaluation.samples.count < trials_needed(self.budget) or self._trials.judge.answers == "boxes"

    @property
    def _rest(self) -> Precision:
        return self.mix.fallback_of(self.budget.lowest)

    def _lower(self, effects: Callable[[], Effects], rest: _Engine) -> _Engine:
        """Try mixes with the lowest precision. Returns the most exact of them."""
        first = self._try(())
        costs = self._costs(first, rest)
        held = [layer for layer, precision in self.mix.pins.items() if precision == self.budget.lowest]
        slower = next(iter(costs.increments({}, held)), []) if costs else []
        why_slower = f"it is faster in {self._rest}, with the conversions around it"
        for_speed = tuple(Kept(layer=layer, precision=self._rest, reason=why_slower) for layer in slower)
        if self._try(for_speed).passes:
            return first

        self._effects = found = effects()
        staying = {*self.mix.pins, *(item.layer for item in first.written.kept)}
        free = [effect for effect in found.layers if effect.layer not in staying]
        by_largest = self.budget.max_error is not None and self.budget.min_agreement is None
        sensitivities = {effect.layer: effect.largest**2 if by_largest else effect.noise for effect in free}
        whole = sum(sensitivities.values()) or 1

        def sensitivity(*layers: str) -> float:
            return sum(sensitivities.get(layer, 0) for layer in layers)

        def raising(layers: list[str]) -> tuple[Kept, ...]:
            reasons = {
                layer: f"in {found.precision} it makes {sensitivity(layer) / whole:.1%} of the error"
                for layer in layers
            }
            reasons |= {layer: f"{reasons[layer]}, and {why_slower}" for layer in slower if layer in reasons}
            worst_first = sorted(layers, key=lambda layer: -sensitivity(layer))
            return tuple(Kept(layer=layer, precision=self._rest, reason=reasons[layer]) for layer in worst_first)

        def succeeds_early(increments: list[list[str]]) -> bool:
            # A cut can raise many layers at once, and the mix that just meets the budget may lie between.
            candidates = list(
                accumulate([*increments[:1], *([layer] for layers in increments[1:] for layer in layers)])
            )
            left = [max(whole - sensitivity(*layers), 0) for layers in candidates]
            index = first_passing(left, lambda index: self._try(raising(candidates[index])).passes)
            return index is not None and index <= _FAR_ALONG * len(candidates)

        # The first order holds only mixes that should beat float. The second goes on until one layer is left.
        if not (costs and succeeds_early(costs.increments(sensitivities, held))) and not first.passes:
            succeeds_early([[], *([layer] for layer in by_sensitivity_for_work(free, sensitivities)[:-1])])
        return max(self._tried.values(), key=lambda engine: sensitivity(*(item.layer for item in engine.raised)))

    def _costs(self, low: _Engine, high: _Engine) -> MinCut | None:
        if self.budget.lowest not in QUANTIZED or not low.written.int8_layers or self.target.is_emulated:
            return None
        self.reporter.progress("Timing each layer in both precisions")
        model = simplified_fp32(self.network)
        fuse_dense_bias(model.graph)
        costs = MinCut(model.graph, set(low.written.int8_layers), *self._profiles(low, high))
        return costs if costs.are_known else None

    def _why_fp32(self, fastest: _Engine | None, times: Mapping[Path, float]) -> str:
        if fastest is None:
            return f"No mix with {self.budget.lowest} meets it."
        layers = [item.layer for item in (*fastest.raised, *fastest.written.kept)]
        kept = (
            f", which keeps {', '.join(layers[:_NAMES_SHOWN])}{' and more' * (len(layers) > _NAMES_SHOWN)} in float,"
            if layers
            else ""
        )
        if self.target.is_emulated:
            return f"The best mix that meets it{kept} takes {times[fastest.folder]:.2f} times the instructions of fp32."
        return (
            f"The fastest mix with {fastest.precision} that meets it{kept} takes {times[fastest.folder]:.2f} times as "
            f"long as fp32. To measure why, build it in {fastest.precision} with no budget, and explain that engine."
        )

    def _try(self, raised: tuple[Kept, ...]) -> _Engine:
        key = (self.budget.lowest, frozenset(item.layer for item in raised))
        if key not in self._tried:
            self._validate(self._build(self.budget.lowest, raised))
        return self._tried[key]

    def _build(self, precision: Precision, raised: tuple[Kept, ...] = ()) -> _Engine:
        self._built += 1
        folder, pins = self._scratch / str(self._built), {item.layer: item.precision for item in raised}
        self.reporter.log(f"Candidate {self._built}: {precision}, raising {', '.join(pins) or 'no layer'}")
        model, spec = self._simplified.clone(), self.spec.changed(precision=precision)
        pins |= self.mix.pins
        built = build_engine(
            model, self.target, spec, folder, self.reporter, self.mix.calibration, pins, self.preprocessing
        )
        return _Engine(precision, raised, folder, *built)

    def _validate(self, engine: _Engine) -> bool:
        self._tried[engine.precision, frozenset(item.layer for item in engine.raised)] = engine
        engine.trial = engine.trial or self._run(engine, to_the_end=False)
        self.reporter.log(f"Candidate {engine.folder.name} {'meets' if engine.passes else 'misses'} the budget")
        return engine.passes

    def _open(self, engine: _Engine) -> Runner:
        return load_backend(self.target).open(engine.folder, self.spec.changed(precision=engine.precision))

    def _run_to_the_end(self, engine: _Engine) -> Trial:
        engine.trial = engine.trial or self._run(engine, to_the_end=True)
        assert engine.trial is not None
        return engine.trial

    def _run(self, engine: _Engine, *, to_the_end: bool) -> Trial | None:
        with self._open(engine) as runner:
            candidate, title = Candidate(runner, self.spec.batch), f"Validating candidate {engine.folder.name}"
            return self._trials.run(candidate, engine.outcome.ran_in, title, to_the_end=to_the_end)

    def _profiles(self, *engines: _Engine) -> list[list[EngineLayer]]:
        """Each step's best time over several turns, since a machine's speed drifts by more than int8 gains."""
        with self.reporter.timing(), ExitStack() as stack:
            runners = [stack.enter_context(self._open(engine)) for engine in engines]
            inputs = runners[0].taken(self._inputs)
            affordable = int(_TURN_MS / max(min(runners[0].time(inputs, _FEWEST_RUNS)), 1e-6))
            runs = min(max(affordable, _FEWEST_RUNS), _MOST_RUNS)
            turns = [[runner.profile(inputs, runs) for runner in runners] for _ in range(_TURNS)]
        by_step = (zip(*profiles, strict=False) for profiles in zip(*turns, strict=True))
        return [[min(same, key=lambda step: step.ms or 0) for same in steps] for steps in by_step]

    def _time(self, engines: list[_Engine]) -> dict[Path, float]:
        """Each one's time over the first one's. On a microcontroller, that is of their instructions."""
        if self.target.is_emulated:
            with ExitStack() as stack:
                counts = {
                    x.folder: stack.enter_context(self._open(x)).usage(self._inputs).instructions for x in engines
                }
            return {folder: number / counts[engines[0].folder] for folder, number in counts.items()}
        with self.reporter.timing(), ExitStack() as stack:
            runners = [stack.enter_context(self._open(engine)) for engine in engines]
            contenders = [TimedEngine(runner, runner.taken(self._inputs), None) for runner in runners]
            latencies = measure_latency(contenders, self.reporter)
        first = max(latencies[0].p50_ms, 1e-9)
        return {engine.folder: latency.p50_ms / first for engine, latency in zip(engines, latencies, strict=True)}
