"""Choosing the device that an engine is built or run on, and refusing one that would not do.

A place is a device together with the machine that has it, such as `cuda:0@gpubox`. An engine's device is what the
user asked for, and can mean several places. A device with no machine in its name is of the cluster while one
is in use, and otherwise of this machine.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from workbench.base.errors import InputError, WorkbenchError, unknown_name
from workbench.bundle.jdk import find_jdk
from workbench.jobs.cluster.connection import MachineLost, Worker
from workbench.jobs.devices import ANY, CPU, LOCAL, kind_of, on_machine, split_device
from workbench.jobs.request import Result
from workbench.jobs.scheduler import JobContext, error_of, no_cluster
from workbench.project.recipe import Recipe
from workbench.project.results import BuildResult, latest
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import TARGETS, target_named, target_of
from workbench.targets.spec import Availability, Target
from workbench.workspace.machines import Machine
from workbench.workspace.requests import tasks
from workbench.workspace.state import State


def machines(job: JobContext) -> tuple[Machine, ...]:
    """This machine and then those of the cluster, each looked at afresh."""
    here = Machine(name=LOCAL, targets={name: job.ask(tasks.engines.probe, name) for name in TARGETS}, jdk=find_jdk())
    if job.cluster is None:
        return (here,)
    return tuple(machine.with_full_ids() for machine in (here, *_workers(job, afresh=True)))


def checked_device(target: Target, device: str) -> str:
    """A device's name in its one spelling. `@NAME` alone is any device of that machine."""
    local, at, machine = device.strip().partition("@")
    local, kind = local or (ANY if at else target.default_device), target.device_kind
    parsed = ANY if local == ANY else kind.parse(local)
    if parsed is None or (at and not machine):
        raise InputError(
            f"{target.name} has no device '{device}'.",
            f"Give {kind.example}, or {ANY}. Add @NAME for a machine of a cluster. "
            "`workbench doctor` lists the devices.",
        )
    return parsed + at + machine


def is_left_to_bundle(spec: EngineSpec) -> bool:
    return bool(spec.options.get(target_named(spec.target).deferring_option))


def places_to_build(job: JobContext, spec: EngineSpec) -> dict[str, Availability]:
    """Every device that would do, with what its machine has. With none, the first machine's error is raised.

    A software driver does only where no GPU would.
    """
    target, wanted = target_named(spec.target), spec.local_device
    if is_left_to_bundle(spec):
        missing = "Its plan is left to the board."
        return {target.default_device if wanted == ANY else wanted: Availability(can_build=True, missing=missing)}
    return _chosen(job, spec, partial(_able_to_build, spec))


def _able_to_build(spec: EngineSpec, probed: dict[str, Availability]) -> dict[str, Availability]:
    target, wanted = target_named(spec.target), spec.local_device
    able: dict[str, Availability] = {}
    only_building: dict[str, Availability] = {}
    refusals: list[WorkbenchError] = []
    for machine, found in probed.items():
        devices = [device for device in found.devices if wanted in (ANY, device.id)]
        if not found.can_build:
            refusals.append(
                WorkbenchError(f"{target.name} cannot build on {_the(machine)}. {found.missing}", found.advice)
            )
        elif fit := [device for device in devices if spec.precision not in device.cannot_run]:
            able |= {on_machine(device.id, machine): found for device in fit}
        elif devices:
            others = ", ".join(each for each in target.precisions if each not in devices[0].cannot_run)
            problem = f"The {devices[0].name} of {_the(machine)} cannot run it: {devices[0].cannot_run[spec.precision]}"
            refusals.append(InputError(problem, f"Choose from {others}, or another device."))
        elif wanted in (ANY, target.default_device) or _why_unusable(found, wanted):
            place = on_machine(target.default_device if wanted == ANY else wanted, machine)
            only_building[place] = found.changed(devices=(), missing=_why_unusable(found, wanted) or found.missing)
        else:
            refusals.append(_no_such_device(wanted, machine, found))
    if not able and not only_building:
        raise refusals[0]
    software = {on_machine(x.id, machine) for machine, found in probed.items() for x in found.devices if x.is_software}
    return {place: found for place, found in able.items() if place not in software} or able or only_building


def places_to_rebuild(job: JobContext, spec: EngineSpec, builds: Sequence[BuildResult]) -> dict[str, Availability]:
    """An engine that was tuned on a GPU goes back to that machine, if it can."""
    before = next((each for each in reversed(builds) if each.engine == spec.name), None)
    if before is None or not before.tuned_on or "@" in spec.device:
        return places_to_build(job, spec)
    if not before.machine:
        return places_to_build(job, spec.changed(device=on_machine(spec.device, LOCAL)))
    places = places_to_build(job, spec)
    return {place: found for place, found in places.items() if split_device(place)[1] == before.machine} or places


def placed_at(spec: EngineSpec, place: str) -> EngineSpec:
    """The engine with the device that it has got. That names a machine only if the user did.

    A GPU's machine is noted once, so that each machine's engine has its own key, and keeps it when it is rebuilt.
    """
    (local, machine), named = split_device(place), spec.device.partition("@")[2]
    found_on = (spec.machine or machine or LOCAL) if kind_of(local).is_gpu and not named else ""
    return spec.changed(device=on_machine(local, named), machine=found_on)


def on_first_free(job: JobContext, places: Iterable[str], work: Callable[[str], Result]) -> Result:
    """Work whose machine is lost starts again on another, while there is one."""
    while True:
        with job.one_of(places := list(places)) as place:
            try:
                return work(place)
            except MachineLost as error:
                places = [other for other in places if split_device(other)[1] != split_device(place)[1]]
                if not places:
                    raise
                job.warn(f"{error.problem} It was started again on another.")


def place_to_run(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> str:
    build = latest(state.project.results.builds, recipe.engine_key(spec))
    if is_left_to_bundle(spec):
        raise WorkbenchError(
            f"'{spec.name}' has no plan here: its bundle builds one on the board.",
            "Export it, run `python run.py --measure results.json` there, and import that file.",
        )
    wanted, built_on = spec.local_device, build.machine if build else ""
    # What has been tuned on a GPU of this machine stays here.
    if "@" not in spec.device and build and build.tuned_on and not built_on:
        spec = spec.changed(device=on_machine(wanted, LOCAL))
    return _chosen(job, spec, partial(_able_to_run, job, spec, built_on))


def why_it_cannot_run(state: State, job: JobContext, recipe: Recipe, spec: EngineSpec) -> WorkbenchError | None:
    job.workers()  # A cluster that does not answer is an error of the job, and no reason to leave an engine out.
    return error_of(partial(place_to_run, state, job, recipe, spec))


def _able_to_run(job: JobContext, spec: EngineSpec, built_on: str, probed: dict[str, Availability]) -> str:
    wanted = spec.local_device
    # Engines for the CPU all go to one machine, so that their times can be compared.
    order = sorted(probed, key=lambda machine: not kind_of(wanted).is_gpu or machine != built_on)
    if target_of(spec).is_emulated:
        probed = {machine: _with_emulator(found) for machine, found in probed.items()}
    for machine in order:
        if any(device.id == wanted and spec.precision not in device.cannot_run for device in probed[machine].devices):
            return on_machine(wanted, machine)
    found = probed[order[0]]
    limits = [device.cannot_run[spec.precision] for device in found.devices if device.id == wanted]
    reason = "".join(limits) or _why_unusable(found, wanted) or found.missing or f"It has no device {wanted}."
    fix = f"It was built on {built_on}: connect to that cluster." if built_on and job.cluster is None else found.advice
    raise WorkbenchError(f"'{spec.name}' cannot run on {_the(order[0])}. {reason}", fix)


def _with_emulator(found: Availability) -> Availability:
    tools = found.microcontrollers
    return tools if tools and tools.missing else found


def device_label(device_name: str, place: str) -> str:
    """A device's name as results record it."""
    machine = split_device(place)[1]
    return f"{device_name} on {machine}" if device_name and machine else device_name


def _chosen(job: JobContext, spec: EngineSpec, choose: Callable[[dict[str, Availability]], Result]) -> Result:
    """A refusal never rests on an earlier look at a worker, since what it lacked may have been installed."""
    is_remembered = not spec.device.endswith(f"@{LOCAL}") and any(worker.metadata for worker in job.workers())
    probed = _probed(job, spec)
    try:
        return choose(probed)
    except WorkbenchError:
        if not is_remembered:
            raise
    return choose(_probed(job, spec, afresh=True))


def _probed(job: JobContext, spec: EngineSpec, *, afresh: bool = False) -> dict[str, Availability]:
    """What the target can do on each machine that the engine's device could mean. This one has the empty name."""
    machine = split_device(spec.device)[1]
    if job.cluster is None and machine:
        raise no_cluster(spec.device)
    if job.cluster is None or spec.device.endswith(f"@{LOCAL}"):
        return {"": job.ask(tasks.engines.probe, spec.target)}
    workers = _workers(job, only=machine, afresh=afresh)
    if not workers:
        raise WorkbenchError(
            f"The cluster at {job.cluster.address} has no workers.",
            f"Start one with `dask worker {job.cluster.address} --name NAME`.",
        )
    return {
        worker.name: worker.targets.get(spec.target) or Availability(can_build=False, missing=worker.problem)
        for worker in workers
    }


def _workers(job: JobContext, only: str = "", *, afresh: bool = False) -> list[Machine]:
    """What was found on a worker is kept until it is looked at afresh, since looking takes seconds."""
    assert job.cluster is not None
    present = job.workers()
    workers = [replace(worker, name=only) for worker in present if worker.answers_to(only)] if only else present
    if only and not workers:
        others = ", ".join(worker.name for worker in present) or "no workers"
        raise WorkbenchError(
            f"The cluster at {job.cluster.address} has no machine '{only}'. It has {others}.",
            "Start a worker of that name, or build the engine on another device.",
        )

    def probe(worker: Worker, part: JobContext) -> Machine:
        if worker.metadata and not afresh:
            return Machine.model_validate_json(worker.metadata)
        machine = Machine(
            name=worker.name, targets=part.run_on([on_machine(CPU, worker.name)], tasks.engines.probe_all)
        )
        part.set_metadata(worker, machine.model_dump_json())
        return machine

    answers = job.together({worker.name: partial(probe, worker) for worker in workers})
    return [
        answer.changed(name=name)
        if isinstance(answer, Machine)
        else Machine(name=name, problem=" ".join(str(answer).splitlines()))
        for name, answer in answers.items()
    ]


def _why_unusable(found: Availability, device: str) -> str:
    return next((why for described, why in found.unusable.items() if described.startswith(f"{device}: ")), "")


def _no_such_device(wanted: str, machine: str, found: Availability) -> InputError:
    error = unknown_name("device", on_machine(wanted, machine), (on_machine(d.id, machine) for d in found.devices))
    return InputError(f"{error.problem} {found.missing}".strip(), error.fix or "Leave the device out.")


def _the(machine: str) -> str:
    return f"the machine '{machine}'" if machine else "this machine"
