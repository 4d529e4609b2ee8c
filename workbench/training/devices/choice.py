"""Deciding which machine each of a run's devices is on.

As for engines, a device that names no machine is of the cluster while one is in use. So `cpu,cpu` takes two workers,
and `cuda:0,cuda:0` takes the first GPU of two workers. With no device named, a run takes the first GPU that PyTorch
can use, or else a CPU.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from workbench.base.errors import InputError, WorkbenchError, unknown_name
from workbench.jobs.devices import CPU, LOCAL, kind_of, on_machine, split_device
from workbench.jobs.request import TaskName
from workbench.jobs.scheduler import JobContext, no_cluster
from workbench.training.devices.placement import parse_devices

if TYPE_CHECKING:
    from workbench.training.devices import probe
else:
    probe = TaskName("workbench.training.devices.probe")


def choose_places(context: JobContext, devices: str | Sequence[str]) -> tuple[str, ...]:
    """While a cluster is in use, each place ends in its machine's name. Choosing again from places changes nothing."""
    wanted = parse_devices(devices)
    if context.cluster is not None:
        places = _on_cluster(context, wanted)
    elif remote := [device for device in wanted if split_device(device)[1]]:
        raise no_cluster(remote[0])
    else:
        places = [split_device(device)[0] for device in wanted] or [(*context.ask(probe.usable_gpus), CPU)[0]]
    for place in places:
        if kind_of(place).is_gpu and places.count(place) > 1:
            raise InputError(f"The GPU {place} is named twice.", "Name each GPU once, as in cuda:0,cuda:1.")
    return tuple(places)


def _on_cluster(context: JobContext, wanted: Sequence[str]) -> list[str]:
    assert context.cluster is not None
    workers = context.workers()
    if not workers and not (wanted and all("@" in device for device in wanted)):
        raise WorkbenchError(
            f"The cluster at {context.cluster.address} has no workers.",
            f"Start one with `dask worker {context.cluster.address} --name NAME`.",
        )

    @cache
    def places_of(machine: str, is_gpu: bool) -> list[str]:
        found = context.run_on([on_machine(CPU, machine)], probe.usable_gpus) if is_gpu else (CPU,)
        return [on_machine(device, machine) for device in found]

    def named(device: str) -> str:
        local, machine = split_device(device)
        worker = next((each for each in workers if each.answers_to(machine)), None)
        if machine and worker is None:
            raise unknown_name("machine in the cluster", machine, [each.name for each in workers])
        return on_machine(local, worker.name if machine and worker else LOCAL)

    if not wanted:
        gpus = (place for worker in workers for place in places_of(worker.name, True))
        return [next(gpus, on_machine(CPU, workers[0].name))]
    places = [named(device) if "@" in device else "" for device in wanted]
    for index, device in enumerate(wanted):
        if not places[index]:
            is_gpu = kind_of(device).is_gpu
            able = [
                place for each in workers if (place := on_machine(device, each.name)) in places_of(each.name, is_gpu)
            ]
            free = [place for place in able if not (is_gpu and place in places)]
            if not free:
                raise InputError(
                    f"No {'further ' * bool(able)}worker of the cluster has a GPU {device} that PyTorch can use.",
                    "`workbench doctor --cluster ADDRESS` lists the devices. Each worker needs PyTorch with CUDA.",
                )
            places[index] = min(free, key=places.count)
    return places
