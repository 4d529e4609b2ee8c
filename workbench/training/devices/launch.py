"""Starting one worker for each device of a training run, and ending them all when one fails."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Concatenate
from urllib.parse import urlsplit

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.jobs.cluster.connection import MachineLost
from workbench.jobs.devices import split_device
from workbench.jobs.job import Job
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Arguments, Result
from workbench.jobs.scheduler import JobContext
from workbench.training.devices.choice import choose_places
from workbench.training.devices.placement import LeaderAddress, PeerLost, Placement

_POLL_S = 0.05
# How long the others have to end by themselves after one has failed, and to say why. NCCL would wait for ever.
_GRACE_S = 5.0
_UNENCRYPTED = "WORKBENCH_TRAIN_UNENCRYPTED"


def run_group(
    context: JobContext,
    devices: str | Sequence[str],
    task: Callable[Concatenate[Reporter, Placement, Arguments], Result],
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """Run `task` once for each device, all at the same time, and give the leader's result.

    Only the leader's progress, and what it publishes, reach the job. Every process has to report progress all the
    same, since a worker that is silent for too long is ended.
    """
    placement = Placement(choose_places(context, devices))

    def work_at(place: Placement) -> Callable[[JobContext], Result]:
        return lambda part: part.run_on([place.devices[place.rank]], task, place, *args, **kwargs)

    if len(placement.devices) == 1:
        return work_at(placement)(context)
    with ExitStack() as stack:
        if any(split_device(device)[1] for device in placement.devices):
            placement = replace(placement, hosts=_hosts_of(context, placement.devices))
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True))
            placement = replace(placement, store_file=str(Path(folder).absolute() / "store"))
        addresses: list[LeaderAddress] = []

        def lead(part: JobContext) -> Result:
            part.on_publish(lambda it: addresses.append(it) if isinstance(it, LeaderAddress) else context.publish(it))
            return work_at(placement)(part)

        leader = stack.enter_context(context.part(lead, is_shown=True))
        while placement.hosts and not addresses:
            if leader.wait(_POLL_S):
                return leader.result()
        jobs = [leader]
        for rank in range(1, len(placement.devices)):
            place = replace(placement, rank=rank, leader=addresses[0] if addresses else None)
            jobs.append(stack.enter_context(context.part(work_at(place), label=f"{_title(place.devices, rank)}: ")))
        _wait_for(jobs)
        context.stop_if_cancelled()
        _raise_first_cause(jobs, placement.devices)
        return leader.result()


def _hosts_of(context: JobContext, devices: Sequence[str]) -> tuple[str, ...]:
    """The address at which Dask reaches each device's machine. It is empty for this machine."""
    addresses, hosts = {worker.name: worker.address for worker in context.workers()}, []
    for machine in (split_device(device)[1] for device in devices):
        if machine and machine not in addresses:
            raise MachineLost(machine)
        address = urlsplit(addresses.get(machine, ""))
        if address.scheme in ("tls", "wss") and os.environ.get(_UNENCRYPTED) != "1":
            raise InputError(
                "This cluster encrypts its traffic, but processes that train together do not encrypt theirs.",
                f"Train on one device. If you trust the network between the machines, set {_UNENCRYPTED}=1.",
            )
        hosts.append(address.hostname or "")
    return tuple(hosts)


def _wait_for(jobs: Sequence[Job[Result]]) -> None:
    """Until all have ended, or a moment after the first has failed."""
    deadline = float("inf")
    while (running := [job for job in jobs if not job.has_ended]) and time.monotonic() < deadline:
        running[0].wait(_POLL_S)
        if any(job.error for job in jobs):
            deadline = min(deadline, time.monotonic() + _GRACE_S)


def _raise_first_cause(jobs: Sequence[Job[Result]], devices: Sequence[str]) -> None:
    """When one process fails, the others lose it. The user is told about the one."""
    errors = {rank: job.error for rank, job in enumerate(jobs) if job.error and not isinstance(job.error, Cancelled)}
    if not errors:
        return
    rank = min(errors, key=lambda rank: isinstance(errors[rank], PeerLost))
    error = errors[rank]
    if isinstance(error, InputError) or (len(errors) == len(jobs) and len(set(map(str, errors.values()))) == 1):
        raise error
    raise WorkbenchError(f"Training stopped, because {_title(devices, rank)} failed. {error.problem}", error.fix)


def _title(devices: Sequence[str], rank: int) -> str:
    return f"process {rank + 1} of {len(devices)} ({devices[rank]})"
