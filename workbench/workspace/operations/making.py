"""Making one engine: first what is checked and calibrated here, then the build itself on whichever device."""

from collections.abc import Mapping
from dataclasses import replace

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.files import remove
from workbench.jobs.devices import split_device
from workbench.jobs.scheduler import JobContext
from workbench.network.signature import Signature
from workbench.precision.settings import LOWER_PRECISIONS, Precision, notes_on
from workbench.project.recipe import Recipe
from workbench.project.results import AccuracyResult, BuildResult, EffectsResult, Result, latest
from workbench.search.report import GuardReport, Made
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import target_named
from workbench.targets.revision import generator_revision
from workbench.targets.spec import Availability
from workbench.workspace.operations.budget import BudgetMissed, check_can_search
from workbench.workspace.operations.devices import on_first_free, placed_at, where
from workbench.workspace.operations.guard import emulated_accuracy, guard_of, is_guarded, pins_on
from workbench.workspace.operations.precision import calibration_for
from workbench.workspace.requests import Build, Check, Describe, ReadSamples, Sign
from workbench.workspace.state import State
from workbench.workspace.status import as_built

_BLOCKERS_SHOWN = 5
_RECURRENT = ("LSTM", "GRU", "RNN", "Scan", "Loop")


class Making:
    """Once one is made, nothing stands in the way of `run`, which can go on beside other builds."""

    def __init__(
        self,
        state: State,
        job: JobContext,
        recipe: Recipe,
        spec: EngineSpec,
        places: Mapping[str, Availability],
        force: bool,
    ) -> None:
        self._state, self._recipe, self._spec, self._places = state, recipe, spec, list(places)
        self._signature = _checked_signature(job, recipe, spec)
        earlier = [each for each in state.project.results.builds if each.engine == spec.name]
        _check_open_lengths(job, recipe, spec, self._signature, is_new=not earlier)
        # What an earlier search found is built again as it is, unless another release has found it.
        known = None if force else latest(state.project.results.builds, recipe.engine_key(spec))
        self._known = known if known and known.revision == generator_revision(spec.target) else None
        self._found = self._known.search if self._known else None
        self.searches = spec.budget is not None and self._found is None
        if self.searches:
            is_new = not any(each.search for each in earlier)
            check_can_search(job, recipe, spec.target, next(iter(places.values())), is_new=is_new)
        self._pins = _pins_for(job, recipe, spec)
        is_calibrated = "int8" in (spec.precision, *self._pins.values()) or recipe.calibration_key_for(spec)
        self._calibration = calibration_for(state, job, recipe) if is_calibrated else None
        self._samples = job.ask(ReadSamples(self._signature, recipe.data)) if recipe.data.datasets else None
        self._guard = None
        if is_guarded(spec):
            self._guard = guard_of(state, job, recipe, spec, target_named(spec.target), self._calibration, force=force)
            self._pins = {item.layer: item.precision for item in self._guard.raised} | self._pins

    def run(self, job: JobContext) -> tuple[EngineSpec, list[Result]]:
        """The engine with the device that it got, and the results to record."""
        return on_first_free(job, self._places, self._run_at)

    def _run_at(self, place: str, job: JobContext) -> tuple[EngineSpec, list[Result]]:
        cache, recipe, spec = self._state.cache, self._recipe, placed_at(self._spec, place)
        key, machine = recipe.engine_key(spec), split_device(place)[1]
        job.progress(f"Building {spec.name}" + f" on {machine}" * bool(machine))
        scratch = cache.scratch_for(key)
        try:
            request = Build(recipe.network, spec, self._calibration, self._pins, scratch, samples=self._samples)
            made = self._made(request, place, job)
            cache.keep(key, scratch)
        finally:
            remove(scratch)
        if self._state.cache != cache:  # The project was saved under a new name meanwhile.
            self._state.cache.adopt(cache, [key], lambda *_: job.stop_if_cancelled())
        if self._guard:
            made = _with_guard(made, self._guard)
        result = BuildResult(
            key=key,
            engine=spec.name,
            signature=self._signature,
            outcome=made.outcome.changed(ran_on=where(made.outcome.ran_on, place)),
            written=made.written,
            search=made.report or self._found,
            files=cache.file_sizes(key),
            machine=machine,
            guard=self._guard,
        )
        if (precision := as_built(spec, result).precision) not in made.outcome.ran_in:
            why = (
                " With any of them it would be at risk of being poor." if self._guard and self._guard.unguarded else ""
            )
            job.warn(f"'{spec.name}' runs in {made.outcome.ran_in}: none of its layers is in {precision}.{why}")
        accuracy = made.accuracy and made.accuracy.changed(device=where(made.accuracy.device, place))
        if accuracy is None and precision in LOWER_PRECISIONS and not made.outcome.ran_on:
            accuracy = emulated_accuracy(job, recipe, cache.engine(key))
        if accuracy is None:
            return spec, [result]
        for warning in accuracy.warnings:
            job.warn(warning)
        return spec, [result, AccuracyResult(key=recipe.accuracy_key(spec), engine=spec.name, accuracy=accuracy)]

    def _made(self, request: Build, place: str, job: JobContext) -> Made:
        if self._found:
            raised = {item.layer: item.precision for item in self._found.raised}
            request = replace(request, spec=as_built(request.spec, self._known), pins=raised | self._pins)
        if not self.searches:
            return job.run(request, place)
        key = self._recipe.effects_key(request.spec.precision, target_named(request.spec.target).scheme)
        effects = latest(self._state.project.results.effects, key)
        request = replace(request, data=self._recipe.data, effects=effects.effects if effects else None)
        # It times its candidates. Here it has the long queue to itself, and edits need not wait for it.
        made = (job.run_alone if split_device(place)[1] else job.run)(request, place)
        if made.effects and not effects:
            self._state.record(EffectsResult(key=key, effects=made.effects))
        if made.report and not made.report.is_met:
            raise BudgetMissed(made.report)
        return made


def _with_guard(made: Made, guard: GuardReport) -> Made:
    """To the build, the layers that the guard raises are pins. Here they get their reasons."""
    outcome = made.outcome.changed(notes=(*guard.sentences, *notes_on(guard.raised), *made.outcome.notes))
    return replace(made, outcome=outcome, written=made.written.changed(kept=(*guard.raised, *made.written.kept)))


def check_batch_fits(signature: Signature, batch: int) -> None:
    if signature.fixed_batch not in (None, batch):
        raise InputError(
            f"The network's batch size is fixed at {signature.fixed_batch}, so it cannot be built for {batch}."
            + ("" if signature.is_batched else " The first axis of its inputs and outputs does not count samples."),
            "Leave the batch size out, or free it with `workbench shape PROJECT INPUT=batch,...`.",
        )


def _checked_signature(job: JobContext, recipe: Recipe, spec: EngineSpec) -> Signature:
    _refuse_blockers(job, recipe, spec.target)
    signature = job.ask(Sign(recipe.network))
    check_batch_fits(signature, spec.batch)
    return signature


def _check_open_lengths(
    job: JobContext, recipe: Recipe, spec: EngineSpec, signature: Signature, *, is_new: bool
) -> None:
    """A recurrent network that is built for one step has forgotten everything at the next."""
    target = target_named(spec.target)
    has_a_range = any(spec.options.get(option) for option in target.range_options)
    takes_one_length = target.generates_code or (bool(target.range_options) and not has_a_range)
    for tensor in (tensor for tensor in signature.inputs if tensor.has_open_batch and not signature.is_batched):
        problem = f"The first axis of '{tensor.name}' is open and is no batch"
        fix = f"Set its length on the Network page, or with `workbench shape PROJECT {tensor.name}=SIZExSIZE...`."
        if takes_one_length and is_new and signature.mixes_rows and _is_recurrent(job, recipe):
            raise InputError(f"{problem}, and an engine for {target.name} takes sequences of one length.", fix)
        takes = "takes" if takes_one_length else "takes any length, but is measured at"
        job.warn(f"{problem}, so the engine {takes} a length of 1. {fix}")


def _is_recurrent(job: JobContext, recipe: Recipe) -> bool:
    return any(layer.op in _RECURRENT for layer in job.ask(Describe(recipe.network)).layers)


def _pins_for(job: JobContext, recipe: Recipe, spec: EngineSpec) -> dict[str, Precision]:
    pins, offered = recipe.pins_for(spec), target_named(spec.target).precisions
    for precision in dict.fromkeys(pinned for pinned in pins.values() if pinned not in offered):
        job.warn(f"{spec.target} has no {precision}, so the layers that are pinned to it run in fp32.")
    return pins_on(target_named(spec.target), pins)


def _refuse_blockers(job: JobContext, recipe: Recipe, target: str) -> None:
    if blockers := job.ask(Check(recipe.network, target)):
        lines = [f"  {finding.layer} ({finding.op}): {finding.reason}" for finding in blockers[:_BLOCKERS_SHOWN]]
        more = [f"  and {len(blockers) - len(lines)} more."] if len(blockers) > len(lines) else []
        raise WorkbenchError(
            "\n".join([f"The network cannot be built for {target}:", *lines, *more]),
            f"Mend it on the Repair page, or with `workbench repair PROJECT --target {target}`.",
        )
