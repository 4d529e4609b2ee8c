"""Running jobs in order, in worker processes on this machine or on the machines of a cluster."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.base.errors import Cancelled, WorkbenchError
from workbench.base.limits import LONG_TASK_S, QUICK_TASK_S
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.cluster.connection import Connection, Worker
from workbench.jobs.device_pool import DevicePool
from workbench.jobs.devices import CPU, split_device
from workbench.jobs.forking import FORK_SERVERS
from workbench.jobs.job import Job
from workbench.jobs.process import WorkerProcess
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Arguments, Progress, Request, Result, Task
from workbench.jobs.warm_worker import WarmWorker

WAITING_FOR_A_TIMING = "Waiting for a timing to end"
_POLL_S = 0.05
_MOST_AT_ONCE = 64
_Kind = Literal["quick", "long", "overlapping", "unqueued", "interactive"]


@dataclass(frozen=True)
class _QueueEntry:
    job: Job[Any]
    kind: _Kind
    # Set once the next overlapping job may start: when this one has ended, or needs only its own device.
    next_may_start: threading.Event = field(default_factory=threading.Event)
    # Of a job that counts its steps: the present one, from 1, and how many there are.
    step: list[int] = field(default_factory=list)


class JobContext(Reporter):
    """What an operation is given: a place to report to, and workers to run its tasks."""

    def __init__(self, entry: _QueueEntry, scheduler: "Scheduler", cluster: Cluster | None) -> None:
        self._entry, self._job, self._scheduler = entry, entry.job, scheduler
        # The one that the job was submitted under.
        self.cluster = cluster
        self.is_verbose = scheduler.is_verbose
        self._logged = self._label = ""
        self._is_shown: Callable[[], bool] = lambda: True
        self._take_published: Callable[[Any], object] = lambda value: None

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        if message != self._logged:
            self._logged = message
            self._job.log.append(self._label + message)
        message = self._label + message
        if self._entry.step:
            number, steps = self._entry.step
            message, done, total = f"Step {number} of {steps}: {message}", number - 1, steps
        if self._is_shown():
            self._job._report(Progress(message, done, total))

    def begin_step(self, number: int, steps: int) -> None:
        """From here on, progress counts the steps of the whole job, and not the work within each."""
        self._entry.step[:] = number, steps
        self.progress("Starting")

    def log(self, line: str) -> None:
        self._job._add_to_log(self._label + line)

    def publish(self, value: object) -> None:
        self._take_published(value)

    def on_publish(self, take: Callable[[Any], object]) -> None:
        """Have `take` called with each value that a task publishes."""
        self._take_published = take

    def warn(self, *messages: str) -> None:
        """Tell the user something that they did not ask about and should know."""
        for message in messages:
            if message not in self._job.warnings:
                self._job.warnings.append(message)
                self.log(message)

    def stop_if_cancelled(self) -> None:
        """For work that is done in the job's own thread, where no worker can be killed to stop it."""
        self._job._raise_if_cancelled()

    def ask(self, task: Task[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run a quick task in the warm worker, which keeps its imports and its last networks.

        An interactive job's go to the prediction worker, so that they wait for no other job's.
        """
        if self._entry.kind == "interactive":
            return self.predict(task, *args, **kwargs)
        with self._scheduler.warm.held(self._job._raise_if_cancelled):
            return self._send(self._scheduler.warm.process, self._request(task, args, kwargs), QUICK_TASK_S)

    def predict(self, task: Task[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run a task in the prediction worker: a second warm one, which keeps a network and an engine loaded."""

        def while_waiting() -> None:
            self.stop_if_superseded()
            if self._scheduler.timings:
                self.progress(WAITING_FOR_A_TIMING)

        with self._scheduler.predicting.held(while_waiting):
            return self._send(self._scheduler.predicting.process, self._request(task, args, kwargs), QUICK_TASK_S)

    def stop_if_superseded(self) -> None:
        """End an interactive job as cancelled if a later one is waiting. Its worker stays as it is."""
        if self._entry.kind == "interactive" and self._scheduler.last_interactive is not self._job:
            self._job.cancel()
        self._job._raise_if_cancelled()

    @contextmanager
    def timing(self) -> Iterator[None]:
        with self._scheduler.predicting.held(self._job._raise_if_cancelled):
            self._scheduler.timings += 1
            try:
                yield
            finally:
                self._scheduler.timings -= 1

    def is_in_use(self, device: str) -> bool:
        """Whether a build or another long job has it."""
        return self._scheduler.devices.is_in_use(device)

    def run(self, task: Task[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Run a task in a new worker on this machine, so that a vendor's library starts clean and can crash alone."""
        return self.run_on([CPU], task, *args, **kwargs)

    def run_on(
        self,
        devices: Sequence[str],
        task: Task[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """As `run`, on the machine of the devices that the task uses. They must all be of one machine."""
        return self._run(self._request(task, args, kwargs), devices, is_timing=False)

    def time_on(
        self,
        devices: Sequence[str],
        task: Task[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """As `run_on`, with nothing else on those devices, and on this machine with both warm workers idle."""
        return self._run(self._request(task, args, kwargs), devices, is_timing=True)

    def workers(self) -> list[Worker]:
        """Those of the cluster. With no cluster, none."""
        return self.cluster.call(Connection.workers_with_metadata, self, self._job._stop) if self.cluster else []

    def set_metadata(self, worker: Worker, metadata: str) -> None:
        """Store a text with Dask's scheduler, which later clients find in the worker's `metadata`."""
        assert self.cluster is not None
        self.cluster.call(lambda connection: connection.set_metadata(worker, metadata), self, self._job._stop)

    @contextmanager
    def one_of(self, devices: Sequence[str]) -> Iterator[str]:
        """The first of some devices that no other build is using. From here on, the next build may start too."""

        def while_waiting() -> None:
            self._job._raise_if_cancelled()
            self._entry.next_may_start.set()
            self.progress(f"Waiting for {' or '.join(devices)}")

        with self._scheduler.devices.one_of(devices, while_waiting) as device:
            self._entry.next_may_start.set()
            yield device

    def together(self, parts: Mapping[str, Callable[["JobContext"], Result]]) -> dict[str, Result | WorkbenchError]:
        """Do parts of the job at once, each under its name. One that fails leaves the others to finish."""
        active = list(parts)

        def do(name: str) -> Result | WorkbenchError:
            part = JobContext(self._entry, self._scheduler, self.cluster)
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

    @contextmanager
    def part(
        self, work: Callable[["JobContext"], Result], *, label: str = "", is_shown: bool = False
    ) -> Iterator[Job[Result]]:
        """Do `work` beside the caller, as a job that ends with the `with` block or with this job. They share a log."""
        job: Job[Result] = Job(self._job.title)
        part = JobContext(_QueueEntry(job, "unqueued"), self._scheduler, self.cluster)
        job.log, part._label = self._job.log, label
        if is_shown:
            job.subscribe(lambda _: self._job._report(job.progress) if job.state == "running" else None)
        try:
            with self._job._interrupted_by(job.cancel):
                threading.Thread(target=job._execute, args=(lambda: work(part),), name="part of a job").start()
                yield job
        finally:
            job.cancel()
            job.wait()

    def _request(
        self, task: Callable[..., Result], args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Request[Result]:
        return Request(f"{task.__module__}:{task.__name__}", args, kwargs, self.is_verbose)

    def _run(self, request: Request[Result], devices: Sequence[str], is_timing: bool) -> Result:
        (machine,) = {split_device(device)[1] for device in devices}
        if machine:
            self._job._raise_if_cancelled()
            if self.cluster is None:
                raise no_cluster(devices[0])
            local = [split_device(device)[0] for device in devices]
            return self.cluster.run(request, machine, local, is_timing, self, self._job._stop)
        quiet = self._machine_idle() if is_timing else nullcontext()
        with quiet, closing(self._scheduler.new_worker(is_timing)) as worker:
            return self._send(worker, request, LONG_TASK_S)

    @contextmanager
    def _machine_idle(self) -> Iterator[None]:
        with self._scheduler.warm.held(self._job._raise_if_cancelled), self.timing():
            yield

    def _send(self, worker: WorkerProcess, request: Request[Result], patience_s: float) -> Result:
        with self._job._interrupted_by(worker.stop):
            return worker.run(request, self, patience_s)


def error_of(work: Callable[[], object]) -> WorkbenchError | None:
    """Do work whose failure need not end the job. A cancel still does."""
    try:
        work()
    except Cancelled:
        raise
    except WorkbenchError as error:
        return error
    return None


def no_cluster(device: str) -> WorkbenchError:
    return WorkbenchError(
        f"The device {device} is on a machine of a cluster, and no cluster is connected.",
        "Connect to it under Devices in the window, or with --cluster ADDRESS.",
    )


class Scheduler:
    """Two queues, so that a long build does not hold up an edit.

    Each runs its jobs one by one. A long job also waits for the quick ones that were submitted before it, and so
    sees their edits. Overlapping jobs are long ones that run side by side once each has its device. Interactive jobs
    stand outside both queues.
    """

    def __init__(self, imports: Sequence[str] = (), *, is_verbose: bool = False) -> None:
        """`imports` are the modules that most workers need, which are then imported once for them all."""
        self._imports, self.is_verbose = imports, is_verbose
        FORK_SERVERS.join(self)
        self.devices = DevicePool()
        self.warm = WarmWorker(self.new_worker)
        # Someone is waiting for each of its answers, so it keeps its priority over builds and training.
        self.predicting = WarmWorker(lambda: WorkerProcess(imports=self._imports))
        self.timings = 0  # How many keep the prediction worker idle now.
        self.last_interactive: Job[Any] | None = None
        self.cluster: Cluster | None = None
        self._quick = ThreadPoolExecutor(1, "quick jobs")
        self._interactive = ThreadPoolExecutor(1, "interactive jobs")
        self._long = ThreadPoolExecutor(_MOST_AT_ONCE, "long jobs")
        self._open: list[_QueueEntry] = []
        self._is_closed = False

    def use(self, cluster: Cluster | None) -> None:
        """For the jobs that are submitted from now on. Those before keep theirs, which is closed after them."""
        former, jobs = self.cluster, [entry.job for entry in self._open]
        self.cluster = cluster

        def retire(cluster: Cluster) -> None:
            for job in jobs:
                job.wait()
            cluster.close()

        if former is not None:
            self._long.submit(retire, former)

    def submit_unqueued(self, title: str, work: Callable[[JobContext], Result]) -> Job[Result]:
        """For work that needs no turn: it waits for no job, and none waits for it."""
        return self._submit(title, work, "unqueued")

    def submit_interactive(self, title: str, work: Callable[[JobContext], Result]) -> Job[Result]:
        """For work that follows the user's hand. They run one by one, and of those that wait only the last runs."""

        def unless_superseded(job: JobContext) -> Result:
            job.stop_if_superseded()
            return work(job)

        return self._submit(title, unless_superseded, "interactive")

    def submit(
        self, title: str, work: Callable[[JobContext], Result], *, long: bool = False, overlaps: bool = False
    ) -> Job[Result]:
        return self._submit(title, work, "overlapping" if overlaps else "long" if long else "quick")

    def _submit(self, title: str, work: Callable[[JobContext], Result], kind: _Kind) -> Job[Result]:
        if self._is_closed:
            raise WorkbenchError("This workspace is closed.", "Open the project again.")
        job: Job[Result] = Job(title)
        entry = _QueueEntry(job, kind)
        context = JobContext(entry, self, self.cluster)
        still_open = [other for other in self._open if not other.job.has_ended]
        queued = [other for other in still_open if other.kind not in ("unqueued", "interactive")]
        earlier = queued if kind in ("long", "overlapping") else []
        self._open = [*still_open, entry]
        if kind == "interactive":
            self.last_interactive = job

        def in_turn() -> None:
            for other in earlier:
                turn = other.next_may_start if other.kind == entry.kind == "overlapping" else other.job._ended
                while not (turn.wait(_POLL_S) or other.job.has_ended or job.has_ended):
                    pass
            job._execute(lambda: work(context))
            entry.next_may_start.set()

        {"quick": self._quick, "interactive": self._interactive}.get(kind, self._long).submit(in_turn)
        return job

    def new_worker(self, is_timing: bool = False) -> WorkerProcess:
        worker = WorkerProcess(imports=self._imports)
        if not is_timing:
            worker.lower_priority()
        return worker

    def close(self) -> None:
        """Cancel what has not ended, and leave no thread or process behind."""
        self._is_closed = True
        for entry in reversed(self._open):
            entry.job.cancel()
        self._quick.shutdown()
        self._interactive.shutdown()
        self._long.shutdown()
        if self.cluster is not None:
            self.cluster.close()
        self.warm.close()
        self.predicting.close()
        FORK_SERVERS.leave(self)
