"""A cluster as jobs use it. Nothing is imported or connected until a job needs one of its machines."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import cast

from workbench.errors import Cancelled, WorkbenchError
from workbench.jobs.cluster.connection import Connection, Machine
from workbench.jobs.cluster.parcel import LuggageOf, pack
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request, Result

_POLL_S, _GRACE_S = 0.02, 1.0


class Cluster:
    """Each method raises Cancelled soon after `stop` is set, however the network behaves."""

    def __init__(self, address: str, luggage_of: LuggageOf) -> None:
        self.address, self._luggage_of = address, luggage_of
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def machines(self, reporter: Reporter, stop: threading.Event) -> list[Machine]:
        return _stoppable(lambda: self._connected(reporter).machines(), stop)

    def run(
        self,
        request: Request[Result],
        machine: str,
        devices: Sequence[str],
        is_timing: bool,
        reporter: Reporter,
        stop: threading.Event,
    ) -> Result:
        def work() -> object:
            connection = self._connected(reporter)
            from workbench.jobs.cluster.trip import Trip  # It imports Dask, which the connection has just found.

            machines = {each.name: each for each in connection.machines()}
            if machine not in machines:
                raise absent(machine, list(machines), self.address)
            parcel = pack(request, self._luggage_of)
            return Trip(connection, machines[machine], reporter, stop).run(parcel, devices, is_timing)

        return cast(Result, _stoppable(work, stop))

    def close(self) -> None:
        self._is_closed = True
        if self._connection is not None:
            self._connection.close()

    def _connected(self, reporter: Reporter) -> Connection:
        with self._lock:
            if self._connection is None or not self._connection.is_open:
                if self._connection is not None:
                    self._connection.close()
                reporter.progress(f"Connecting to {self.address}")
                self._connection = Connection(self.address)
            if self._is_closed:
                self._connection.close()
                raise Cancelled
            return self._connection


def absent(machine: str, present: Sequence[str], address: str) -> WorkbenchError:
    others = f"It has {', '.join(present)}." if present else "It has no workers."
    return WorkbenchError(
        f"The cluster at {address} has no machine '{machine}'. {others}",
        "Start a worker of that name, or build the engine on another device.",
    )


def _stoppable(work: Callable[[], Result], stop: threading.Event) -> Result:
    """Dask's calls block and cannot be interrupted, so they are made on a thread that can be left behind."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="cluster call", daemon=True).start()
    while not wait([outcome], _POLL_S).done:
        if stop.is_set():
            wait([outcome], _GRACE_S)
            raise Cancelled
    return outcome.result()
