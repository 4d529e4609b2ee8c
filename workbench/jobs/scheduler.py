"""Running jobs in order, in worker processes on this machine or on the machines of a cluster."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.base.errors import WorkbenchError
from workbench.base.limits import LONG_STEP_S, QUICK_STEP_S
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.cluster.connection import Worker
from workbench.jobs.devices import CPU, split_device
from workbench.jobs.forking import TEMPLATES
from workbench.jobs.job import Job
from workbench.jobs.process import WorkerProcess
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Progress, Request, Result
from workbench.jobs.slots import Slots

_POLL_S = 0.05
_MOST_AT_ONCE = 64
_Kind = Literal["quick", "long", "overlapping", "apart"]


@dataclass(frozen=True)
class _Ticket:
    job: Job[Any]
    kind: _Kind
    # Set once the next overlapping job may start: when this one has ended, or needs only its own device.
    lets_pass: threading.Event = field(default_factory=threading.Event)


class JobContext(Reporter):
    """What the steps of a job are given: a place to report to, and workers to send requests to."""

    def __init__(self, ticket: _Ticket, scheduler: "Scheduler", cluster: Cluster | None) -> None:
        self._ticket, self._job, self._scheduler = ticket, ticket.job, scheduler
        # The one that the job was submitted under.
        self.cluster = cluster
        self._logged = self._label = ""
        self._is_shown: Callable[[], bool] = lambda: True

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        if message != self._logged:
            self._logged = message
            self._job.log.append(self._label + message)
        if self._is_shown():
            self._job._report(Progress(self._label + message, done, total))

    def log(self, line: str) -> None:
        self._job._add_to_log(self._label + line)

    def warn(self, message: str) -> None:
        """Tell the user something that they did not ask about and should know."""
        if message not in self._job.warnings:
            self._job.warnings.append(message)
            self.log(message)

    def stop_if_cancelled(self) -> None:
        """For a step that works in the job's own thread, where no worker can be killed to stop it."""
        self._job._raise_if_cancelled()

    def ask(self, request: Request[Result]) -> Result:
        """Send a request to the warm worker, which keeps its imports and its last networks."""
        with self._turn():
            return self._send(self._scheduler.warm_worker(), request, QUICK_STEP_S)

    def run(self, request: Request[Result], *devices: str) -> Result:
        """Send a request to a new worker, so that a vendor's library starts clean and can crash alone.

        It runs on the machine of the devices that it uses, which must all be of one. With none, that is this one.
        """
        return self._run(request, devices or (CPU,), is_timing=False)

    def run_alone(self, request: Request[Result], *devices: str) -> Result:
        """As `run`, with nothing else on those devices, and on this machine with the warm worker idle: for timing."""
        return self._run(request, devices or (CPU,), is_timing=True)

    def workers(self) -> list[Worker]:
        """Those of the cluster. With no cluster, none."""
        return self.cluster.workers(self, self._job._stop) if self.cluster else []

    def note_on(self, worker: Worker, note: str) -> None:
        """Leave a note with the scheduler, which later clients find in the worker's `note`."""
        assert self.cluster is not None
        self.cluster.note_on(worker, note, self, self._job._stop)

    @contextmanager
    def one_of(self, devices: Sequence[str]) -> Iterator[str]:
        """The first of some devices that no other build is using. From here on, the next build may start too."""

        def while_waiting() -> None:
            self._job._raise_if_cancelled()
            self._ticket.lets_pass.set()
            self.progress(f"Waiting for {' or '.join(devices)}")

        with self._scheduler.slots.one_of(devices, while_waiting) as device:
            self._ticket.lets_pass.set()
            yield device

    def together(self, parts: Mapping[str, Callable[["JobContext"], Result]]) -> dict[str, Result | WorkbenchError]:
        """Do parts of the job at once, each under its name. One that fails leaves the others to finish."""
        active = list(parts)

        def do(name: str) -> Result | WorkbenchError:
            part = JobContext(self._ticket, self._scheduler, self.cluster)
            if len(parts) > 1:  # The log has them all, and the progress bar follows the first that is not done.
                part._label, part._is_shown = f"{name}: ", lambda: active[:1] == [name]
            try:
                return parts[name](part)
            except WorkbenchError as error:
                return error
            finally:
                active.remove(name)

        with ThreadPoolExecutor(_MOST_AT_ONCE, "parts of jobs") as pool:
            outcomes = dict(zip(parts, pool.map(do, parts), strict=True))
        self._job._raise_if_cancelled()
        return outcomes

    def _run(self, request: Request[Result], devices: Sequence[str], is_timing: bool) -> Result:
        (machine,) = {split_device(device)[1] for device in devices}
        if machine:
            self._job._raise_if_cancelled()
            if self.cluster is None:
                raise no_cluster(devices[0])
            local = [split_device(device)[0] for device in devices]
            return self.cluster.run(request, machine, local, is_timing, self, self._job._stop)
        with self._turn() if is_timing else nullcontext(), closing(self._scheduler.new_worker(is_timing)) as worker:
            return self._send(worker, request, LONG_STEP_S)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        while not self._scheduler.warm_lock.acquire(timeout=_POLL_S):
            self._job._raise_if_cancelled()
        try:
            yield
        finally:
            self._scheduler.warm_lock.release()

    def _send(self, worker: WorkerProcess, request: Request[Result], patience_s: float) -> Result:
        with self._job._interrupted_by(worker.stop):
            return worker.run(request, self, patience_s)


def no_cluster(device: str) -> WorkbenchError:
    return WorkbenchError(
        f"The device {device} is on a machine of a cluster, and no cluster is connected.",
        "Connect to it under Devices in the window, or with --cluster ADDRESS.",
    )


class Scheduler:
    """Two queues, so that a long build does not hold up an edit.

    Each runs its jobs one by one. A long job also waits for the quick ones that were submitted before it, and so
    sees their edits. Overlapping jobs are long ones that run side by side once each has its device.
    """

    def __init__(self, imports: Sequence[str] = ()) -> None:
        """`imports` are the modules that most workers need, which are then imported once for them all."""
        self._imports = imports
        TEMPLATES.join(self)
        self.warm_lock = threading.Lock()
        self.slots = Slots()
        self._warm: WorkerProcess | None = None
        self.cluster: Cluster | None = None
        self._quick = ThreadPoolExecutor(1, "quick jobs")
        self._long = ThreadPoolExecutor(_MOST_AT_ONCE, "long jobs")
        self._open: list[_Ticket] = []
        self._is_closed = False

    def use(self, cluster: Cluster | None) -> None:
        """For the jobs that are submitted from now on. Those before keep theirs, which is closed after them."""
        former, jobs = self.cluster, [ticket.job for ticket in self._open]
        self.cluster = cluster

        def retire(cluster: Cluster) -> None:
            for job in jobs:
                job.wait()
            cluster.close()

        if former is not None:
            self._long.submit(retire, former)

    def submit_apart(self, title: str, work: Callable[[JobContext], Result]) -> Job[Result]:
        """For work that needs no turn: it waits for no job, and none waits for it."""
        return self._submit(title, work, "apart")

    def submit(
        self, title: str, work: Callable[[JobContext], Result], *, long: bool = False, overlaps: bool = False
    ) -> Job[Result]:
        return self._submit(title, work, "overlapping" if overlaps else "long" if long else "quick")

    def _submit(self, title: str, work: Callable[[JobContext], Result], kind: _Kind) -> Job[Result]:
        if self._is_closed:
            raise WorkbenchError("This workspace is closed.", "Open the project again.")
        job: Job[Result] = Job(title)
        ticket = _Ticket(job, kind)
        context = JobContext(ticket, self, self.cluster)
        still_open = [other for other in self._open if not other.job.has_ended]
        earlier = [other for other in still_open if other.kind != "apart" and kind in ("long", "overlapping")]
        self._open = [*still_open, ticket]

        def in_turn() -> None:
            for other in earlier:
                turn = other.lets_pass if other.kind == ticket.kind == "overlapping" else other.job._ended
                while not (turn.wait(_POLL_S) or other.job.has_ended or job.has_ended):
                    pass
            job._execute(lambda: work(context))
            ticket.lets_pass.set()

        (self._quick if ticket.kind == "quick" else self._long).submit(in_turn)
        return job

    def new_worker(self, is_timing: bool = False) -> WorkerProcess:
        worker = WorkerProcess(imports=self._imports)
        if not is_timing:
            worker.give_way()
        return worker

    def warm_worker(self) -> WorkerProcess:
        """The same worker each time, until a crash or a cancel ends it."""
        if self._warm is not None and not self._warm.can_serve:
            self._warm.close()
            self._warm = None
        self._warm = self._warm or self.new_worker()
        return self._warm

    def close(self) -> None:
        """Cancel what has not ended, and leave no thread or process behind."""
        self._is_closed = True
        for ticket in reversed(self._open):
            ticket.job.cancel()
        self._quick.shutdown()
        self._long.shutdown()
        if self.cluster is not None:
            self.cluster.close()
        if self._warm is not None:
            self._warm.close()
            self._warm = None
        TEMPLATES.leave(self)
