"""A cluster as jobs use it. Nothing is imported or connected until a job needs one of its machines."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import cast

from workbench.base.errors import Cancelled
from workbench.jobs.cluster.connection import Connection, MachineLost
from workbench.jobs.cluster.payload import InputFilesOf, pack
from workbench.jobs.reporter import Reporter
from workbench.jobs.request import Request, Result

_POLL_S, _GRACE_S = 0.02, 1.0


class Cluster:
    """Each method raises Cancelled soon after `stop` is set, however the network behaves."""

    def __init__(self, address: str, input_files_of: InputFilesOf, imports: Sequence[str] = ()) -> None:
        """Each machine makes `imports` once, and forks its jobs' processes from there."""
        self.address, self._input_files_of, self._imports = address, input_files_of, imports
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def call(self, work: Callable[[Connection], Result], reporter: Reporter, stop: threading.Event) -> Result:
        """Dask's calls block and cannot be interrupted, so they are made on a thread that can be left behind."""
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(work(self._connected(reporter)))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="cluster call", daemon=True).start()
        while not wait([outcome], _POLL_S).done:
            if stop.is_set():
                wait([outcome], _GRACE_S)
                raise Cancelled
        return outcome.result()

    def run(
        self,
        request: Request[Result],
        machine: str,
        devices: Sequence[str],
        is_timing: bool,
        reporter: Reporter,
        stop: threading.Event,
    ) -> Result:
        def work(connection: Connection) -> object:
            from workbench.jobs.cluster.remote_call import (
                RemoteCall,  # It imports Dask, which the connection has just found.
            )

            worker = next((each for each in connection.workers() if each.answers_to(machine)), None)
            if worker is None:
                raise MachineLost(machine)
            payload = pack(request, self._input_files_of)
            return RemoteCall(connection, worker, reporter, stop).run(payload, devices, is_timing, self._imports)

        return cast(Result, self.call(work, reporter, stop))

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
