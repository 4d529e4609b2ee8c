"""Listing the engines that could be the best: each target in each of its precisions, on each kind of device."""

from collections.abc import Iterator, Sequence

from workbench.base import formatting
from workbench.jobs.scheduler import JobContext
from workbench.project.recipe import Recipe
from workbench.search.best import LeftOut
from workbench.targets.engine_spec import Budget, EngineSpec
from workbench.targets.registry import TARGETS, target_of
from workbench.targets.spec import Device, Target
from workbench.targets.usage import not_timed
from workbench.workspace.machines import Machine
from workbench.workspace.operations.engine_specs import default_name
from workbench.workspace.operations.placement import machines, placed_at
from workbench.workspace.requests import tasks

# On a CPU fp64 runs as plain loops, and a larger network would take many minutes to validate and then lose.
_MOST_MULTIPLY_ADDS_IN_FP64 = 50e6
_IS_SOFTWARE = "It is a software driver, which does a GPU's work on the CPU."


def candidates(
    job: JobContext, recipe: Recipe, targets: Sequence[Target], batch: int
) -> tuple[list[EngineSpec], list[LeftOut]]:
    """The project's own engines of that batch size come last, and compete too."""
    here, *_ = all_machines = machines(job)
    specs: list[EngineSpec] = []
    left_out = [LeftOut(candidate=machine.name, reason=machine.problem) for machine in all_machines if machine.problem]
    left_out += _duplicate_devices(all_machines)
    multiply_adds = job.ask(tasks.network.describe, recipe.network).multiply_adds
    for target in targets:
        devices = _distinct_devices(all_machines, target)
        # A software driver takes part only if nothing else was asked for or is there.
        if len(targets) > 1 or not all(device.is_software for device in devices):
            software, devices = [x for x in devices if x.is_software], [x for x in devices if not x.is_software]
            left_out += [LeftOut(candidate=device.id, reason=_IS_SOFTWARE) for device in software]
            if software and not devices:
                continue
        if refusal := _why_not(job, recipe, target, here, devices):
            left_out.append(refusal)
            continue
        for each in _engines_of(target, devices, batch, multiply_adds):
            if isinstance(each, LeftOut):
                left_out.append(each)
            else:
                specs.append(known := as_in_project(recipe, each))
                recipe = recipe.with_engine(known)
    able = {spec.target for spec in specs}
    own = [spec for spec in recipe.engines if spec.batch == batch and spec.target in able and spec not in specs]
    emulated = [spec for spec in own if target_of(spec).is_emulated]
    own = [spec for spec in own if spec not in emulated]
    left_out += [LeftOut(candidate=spec.name, reason=not_timed("It").problem) for spec in emulated]
    names = {spec.name for spec in own}
    return specs + own, [each for each in left_out if each.candidate not in names]


def as_in_project(recipe: Recipe, spec: EngineSpec) -> EngineSpec:
    """The project's engine with these settings, or else this one under a name that none of its others has."""
    key = recipe.engine_key(spec)
    if same := next((other for other in recipe.engines if recipe.engine_key(other) == key), None):
        return same
    taken = {other.name for other in recipe.engines}
    names = (spec.name, *(f"{spec.name}-{number}" for number in range(2, len(taken) + 2)))
    return spec.changed(name=next(name for name in names if name not in taken))


def mix_from(spec: EngineSpec, budget: Budget) -> EngineSpec:
    """The engine that a search makes by keeping more and more of this one's layers in float."""
    name = default_name(
        spec.target, spec.precision, spec.batch, spec.device, has_budget=True, byte_input=spec.byte_input
    )
    return spec.changed(name=name, budget=budget.changed(lowest=spec.precision), plain=False)


def _distinct_devices(all_machines: Sequence[Machine], target: Target) -> list[Device]:
    """Of several devices of one model the first stands for all, and this machine's come before the cluster's."""
    devices: dict[str, Device] = {}
    for availability in (machine.targets[target.name] for machine in all_machines if target.name in machine.targets):
        for device in availability.devices if availability.can_build else ():
            devices.setdefault(device.name, device)
    return list(devices.values())


def _duplicate_devices(all_machines: Sequence[Machine]) -> Iterator[LeftOut]:
    used = {device.id: device.name for target in TARGETS.values() for device in _distinct_devices(all_machines, target)}
    for device in (device for machine in all_machines for device in machine.devices if device.id not in used):
        if same := next((other for other, name in used.items() if name == device.name), None):
            yield LeftOut(candidate=device.id, reason=f"It is the same model as {same}, which stands for it.")


def _why_not(job: JobContext, recipe: Recipe, target: Target, here: Machine, devices: list[Device]) -> LeftOut | None:
    if not devices:
        # The command that installs it has a path of this machine, and this is saved with the project.
        availability = here.targets[target.name]
        fix = "`workbench doctor` says how to install it." * bool(availability.command)
        return LeftOut(candidate=target.name, reason=availability.missing or "It has no device here.", fix=fix)
    if blockers := job.ask(tasks.repair.check, recipe.network, target.name):
        first, more = blockers[0], f" It has {len(blockers)} blockers in all." * (len(blockers) > 1)
        return LeftOut(
            candidate=target.name,
            reason=f"It cannot take {first.layer} ({first.op}): {first.reason}{more}",
            fix=f"Mend that on the Repair page, or with `workbench repair PROJECT --target {target.name}`.",
        )
    return None


def _engines_of(
    target: Target, devices: Sequence[Device], batch: int, multiply_adds: int
) -> Iterator[EngineSpec | LeftOut]:
    for device in devices:
        for precision in target.precisions:
            name = default_name(target.name, precision, batch, device.id)
            if why := device.cannot_run.get(precision):
                yield LeftOut(candidate=name, reason=f"The {device.name} cannot run it: {why}")
            elif precision == "fp64" and not target.device_kind.is_gpu and multiply_adds > _MOST_MULTIPLY_ADDS_IN_FP64:
                reason = (
                    f"It is slower than fp32, and with {formatting.scaled(multiply_adds)} multiply-adds slow to try."
                )
                yield LeftOut(candidate=name, reason=reason, fix="Build it first, and it takes part.")
            else:
                yield placed_at(target.engine_spec(precision, batch, device.id).changed(name=name), device.id)
    for precision, why in target.lacks.items():
        yield LeftOut(candidate=default_name(target.name, precision, batch), reason=why)
