"""The accuracy guard: finding which layers have to stay in float for a lower precision not to be graded poor.

A candidate is the graph that a build would write, evaluated on the CPU with real rounding. So the answer is the same
for every device and batch size, needs no GPU, and owes nothing to a clock.

1. Layers whose values on any of the data would not fit fp16 or bf16 stay in fp32.
2. The candidate is screened on the calibration data. If it is at risk, the layers are ranked by their sensitivity for
   each multiply-add, and a bisection finds how many of the first have to stay in float.
3. The result is confirmed on the validation data. Only if that fails does the validation data take part in choosing,
   and the report then says so, since it flatters the grade.

If int8 fails with no layer in float, and passes with the first three of the ranking but not with two, those three stay.
The guard does not apply to a plain build, nor to one with a budget, for which see `budget.py`.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import onnx_ir as ir

from workbench.data.fed_samples import fed_with_state
from workbench.data.holdout import spread_order
from workbench.data.samples import Samples, SomeSamples
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Evaluation
from workbench.measure.judges import Judge
from workbench.network.graph import source_layers
from workbench.network.operation_counts import multiply_adds
from workbench.network.passes.simplify import simplify
from workbench.network.tensors import Arrays
from workbench.precision.calibration.extremes import layers_beyond, measure_extremes
from workbench.precision.emulation import Emulator
from workbench.precision.formats import QUANTIZED, Precision
from workbench.precision.passes.convert_to_half import Extremes
from workbench.precision.pipeline import Mix, upgrade_for, write_mix
from workbench.precision.retype import HALF_TYPES, reads
from workbench.precision.sensitivity import measure_effects
from workbench.precision.settings import ConversionReport, Kept
from workbench.search.candidates import by_sensitivity_for_work
from workbench.search.reference_outputs import ReferenceOutputs
from workbench.search.report import GuardReport
from workbench.search.screening import Screening, cheap_samples

# The risk that the engine as ordered may have. A candidate of the search has to show less, as it is one of several.
_MOST_RISK, _MOST_RISK_IN_A_SEARCH = 0.7, 0.6
_RANKED_ON = 24
_COSTLY_WORK = 1e8
_FEWEST_FOR_RANGES = 16
# Layers go back to the lower precision if together they add no more than this share to the error that is left.
_NEGLIGIBLE = 0.25


@dataclass(frozen=True)
class _Candidate:
    raised: tuple[Kept, ...]
    written: ConversionReport
    pinned: frozenset[str]  # The layers that the user's pins reach.
    screening: Screening
    passes: bool


_Test = Callable[[Screening, str], bool]


class Guard:
    """For one network and its data. `evaluations` has the calibration data first, and the validation data last."""

    def __init__(
        self,
        network: ir.Model,
        evaluations: Sequence[Evaluation],
        uncalibrated: Sequence[Samples],
        reporter: Reporter,
    ) -> None:
        """`uncalibrated` are the datasets whose ranges the calibration does not hold."""
        self._network, self._uncalibrated, self._reporter = network, uncalibrated, reporter
        self._outputs, self._simplified = ReferenceOutputs(network), simplify(network, check=False)
        self._work = sum(map(multiply_adds, self._simplified.graph))
        last = evaluations[-1]
        # Most costly networks pass as they are, so they get a first try with rewrites that nothing has checked. A wrong
        # one makes that try fail, and the rest is then done with care.
        self._skips_checks = self._work > _COSTLY_WORK
        if self._skips_checks:
            self._outputs.speed_up(last.samples)
        else:
            self._simplified = simplify(network)
        self._judge: Judge = last.judge(network, self._outputs.of(last.samples, 0)[1])
        self._first, *self._held_out = (replace(each, samples=_unlabelled(each.samples)) for each in evaluations)
        self._tried = 0
        self._prepared: dict[tuple[ir.Model, frozenset[Precision]], ir.Model] = {}
        # One at a time, since each keeps the memory of a whole run, which for a large picture is gigabytes.
        self._emulator = lru_cache(1)(Emulator)

    def run(self, mix: Mix, recorded: Sequence[Kept] | None = None) -> GuardReport:
        """`recorded` are the layers that a calibration file names. They stand unless the data finds them poor."""
        self._tried = 0
        if recorded is not None:
            ordered = self._try(mix, tuple(recorded), self._is_not_poor)
            if ordered.passes:
                return self._report(mix, ordered, is_from_file=True)
        start = (*(recorded or ()), *self._beyond_the_format(mix, recorded or ()))
        if self._skips_checks:
            if (found := self._try(mix, start, self._is_confirmed)).passes:
                return self._report(mix, found)
            self._skips_checks, self._simplified, self._tried = False, simplify(self._network), 0
        ordered = found = self._try(mix, start, self._has_little_risk(_MOST_RISK))
        if not found.passes:
            found = self._search(mix, found, self._first, self._has_little_risk(_MOST_RISK_IN_A_SEARCH))
        chose_on = self._first if found.raised != start else None
        for held_out in self._held_out:
            if found.passes and not found.screening.is_confirmed_by(held_out, "Confirming on the validation data"):
                found, chose_on = (
                    self._search(mix, replace(found, passes=False), held_out, self._is_confirmed),
                    held_out,
                )
        if not found.passes and found.screening.is_poor and ordered.screening.is_poor:
            return self._report(mix, ordered, is_poor=True)  # Float is no better, so it is not paid for.
        if chose_on is None:
            return self._report(mix, found)
        is_flattered = chose_on.data.endswith("validation")
        return self._report(mix, found, unguarded=ordered.screening.reason, is_flattered=is_flattered)

    def _has_little_risk(self, most: float) -> _Test:
        return lambda screening, title: screening.passes(self._first, most, title)

    def _is_confirmed(self, screening: Screening, title: str) -> bool:
        is_chosen = screening.passes(self._first, _MOST_RISK, title)
        return is_chosen and all(screening.is_confirmed_by(each, title) for each in self._held_out)

    def _is_not_poor(self, screening: Screening, title: str) -> bool:
        return screening.is_fair_on((self._first, *self._held_out)[-1], title)

    @cached_property
    def _extremes(self) -> list[Extremes]:
        count = max(cheap_samples(self._work), _FEWEST_FOR_RANGES)
        fed = (fed_with_state(samples, self._network) for samples in self._uncalibrated)
        some = (SomeSamples(samples, spread_order(samples.count)[:count].tolist()) for samples in fed)
        return [measure_extremes(self._network, samples, self._reporter) for samples in some]

    def _beyond_the_format(self, mix: Mix, known: Sequence[Kept]) -> list[Kept]:
        half = mix.fallback_of(mix.precision) if mix.precision in QUANTIZED else mix.precision
        if half == "fp32":
            return []
        taken = {*mix.pins, *(item.layer for item in known)}
        return [item for item in layers_beyond(self._network, mix, half, self._extremes) if item.layer not in taken]

    def _search(self, mix: Mix, failed: _Candidate, failed_on: Evaluation, test: _Test) -> _Candidate:
        """The candidate with the fewest layers raised that is found to pass, or else the one with them all."""
        worst = sorted(failed.screening.errors, key=lambda index: -failed.screening.errors[index])[:_RANKED_ON]
        samples = SomeSamples(fed_with_state(failed_on.samples, self._network), sorted(worst))
        found = self._raise(mix, failed, mix.precision, samples, test)
        if found.passes or (fallback := mix.fallback_of(mix.precision)) == "fp32":
            return found
        # The layers that int8 leaves run in fp16, and that is at fault too. Once it is mended, int8 gets another try.
        widened = self._raise(mix, found, fallback, samples, test)
        if not widened.passes:
            return widened
        in_fp32 = [item for item in widened.raised if item.precision == "fp32" and item not in failed.raised]
        again = self._try(mix, (*failed.raised, *in_fp32), test)
        return again if again.passes else self._raise(mix, again, mix.precision, samples, test)

    def _raise(self, mix: Mix, failed: _Candidate, low: Precision, samples: Samples, test: _Test) -> _Candidate:
        """Take layers out of the precision `low`, into the next wider one."""
        high = mix.fallback_of(low)
        is_classifier, alone = self._judge.answers == "classes", replace(mix, precision=low, pins={})
        self._emulator.cache_clear()
        effects = measure_effects(self._network, alone, samples, is_classifier, self._reporter)
        if low in QUANTIZED:
            free = [effect for effect in effects.layers if effect.layer in failed.written.int8_layers]
        else:
            in_fp32 = {item.layer for item in (*failed.raised, *failed.written.kept) if item.precision == "fp32"}
            free = [effect for effect in effects.layers if effect.layer not in in_fp32]
        free = [effect for effect in free if effect.layer not in failed.pinned]
        noise = {effect.layer: effect.noise for effect in free}
        order, tried = by_sensitivity_for_work(free, noise), {frozenset[str](): failed}
        reason = f"the outputs are most sensitive to it in {low}"

        def raising(layers: Sequence[str]) -> _Candidate:
            if (key := frozenset(layers)) not in tried:
                new = [Kept(layer=layer, precision=high, reason=reason) for layer in layers]
                new.sort(key=lambda item: -noise[item.layer])
                tried[key] = self._try(mix, (*(item for item in failed.raised if item.layer not in key), *new), test)
            return tried[key]

        count = bisect_left(range(len(order)), True, key=lambda count: raising(order[:count]).passes)
        if not (found := raising(order[:count])).passes:
            return found
        # A cheap layer comes early in the order though it gains little.
        room, needed = _NEGLIGIBLE * sum(noise[layer] for layer in order[count:]), []
        for layer in sorted(order[:count], key=noise.__getitem__):
            room -= noise[layer]
            needed += [layer] * (room < 0)
        return fewer if (fewer := raising(needed)).passes else found

    def _try(self, mix: Mix, raised: tuple[Kept, ...], test: _Test) -> _Candidate:
        self._tried += 1
        title = f"Checking {mix.precision}" + f", candidate {self._tried}" * (self._tried > 1)
        self._reporter.progress(title)
        with_raised = replace(mix, pins={item.layer: item.precision for item in raised} | {**mix.pins})
        model, is_optimized = self._prepared_for(with_raised).clone(), self._skips_checks
        written = write_mix(model, with_raised)

        def run(inputs: Arrays) -> Arrays:
            return self._emulator(model, optimized=is_optimized).run(inputs)

        screening = Screening(run, self._outputs, self._judge, self._work, self._reporter)
        pinned = frozenset(layer for node in model.graph if mix.is_pinned(node) for layer in source_layers(node))
        passes = test(screening, title)
        layers, verdict = ", ".join(item.layer for item in raised) or "no layer", "passes" if passes else "fails"
        self._reporter.log(f"Candidate {self._tried}, raising {layers}, {verdict}. {screening.reason}")
        return _Candidate(raised, written, pinned, screening, passes)

    def _prepared_for(self, mix: Mix) -> ir.Model:
        """Raising the operator set is checked by running the network, which need not be done for each candidate."""
        if (key := (self._simplified, frozenset(mix.precisions))) not in self._prepared:
            model = self._simplified.clone()
            # Constants in a half type are widened before they are folded, which only writing the mix does.
            if not any(reads(node, half) for node in model.graph.all_nodes() for half in HALF_TYPES):
                upgrade_for(model, mix)
            self._prepared[key] = model
        return self._prepared[key]

    def _report(self, mix: Mix, found: _Candidate, **fields: object) -> GuardReport:
        return GuardReport(
            precision=mix.precision,
            raised=found.raised,
            samples={accuracy.data: accuracy.samples for accuracy in found.screening.accuracies},
            tried=self._tried,
            rounds_ports=bool(mix.scheme and mix.scheme.quantizes_ports),
            **fields,
        )


def _unlabelled(samples: Samples) -> Samples:
    """Whether the network is right is no concern here."""
    bare = SomeSamples(samples, range(samples.count))
    bare.labels = None
    return bare
