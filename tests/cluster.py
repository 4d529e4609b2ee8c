"""A real Dask scheduler and its workers, each a process on loopback, started as the docs say."""

import json
import os
import subprocess
import sys
import time

import psutil

from tests.support import ROOT


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class DaskCluster:
    """Each worker has a cache folder of its own, as it would on a machine of its own."""

    def __init__(self, folder, *options):
        self.folder, self.processes, self._options, self._stalled = folder, {}, options, {}
        self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", folder / "scheduler.json")
        self.address = eventually(self._address)

    def start_workers(self, *names, cache=None, is_named=True, **variables):
        """Those that are not running yet."""
        names = [name for name in names if name not in self.processes]
        for name in names:
            options = ("--no-nanny", "--nthreads", "1", *(("--name", name) if is_named else ()))
            self._start(name, "worker", self.address, *options, cache=cache, **variables)
        for name in names:
            eventually(lambda name=name: "Registered to" in (self.folder / f"{name}.log").read_text())

    def jobs_on(self, name):
        return list((self.folder / f"cache of {name}").glob("cluster/jobs/*"))

    def stall(self, name):
        """Stop the fork server of a worker that has run a job, so that its next one lasts until it is killed."""
        (server,) = psutil.Process(self.processes[name].pid).children()
        server.suspend()
        self._stalled[name] = server

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()
        if name in self._stalled:
            self._stalled.pop(name).kill()

    def close(self):
        for name in list(self.processes):
            self.kill(name)

    def _start(self, name, *arguments, cache=None, **more):
        # The dashboard is off, and the small HTTP server that Dask keeps regardless stays on loopback too.
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        variables = {
            "WORKBENCH_CACHE": str(self.folder / f"cache of {cache or name}"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "MALLOC_TRIM_THRESHOLD_": "65536",  # As Dask's nanny would set it.
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        with (self.folder / f"{name}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *local, *map(str, self._options)]
            self.processes[name] = subprocess.Popen(command, env=os.environ | variables | more, stdout=log, stderr=log)

    def _address(self):
        try:
            return json.loads((self.folder / "scheduler.json").read_text())["address"]
        except (OSError, ValueError):
            assert self.processes["scheduler"].poll() is None, (self.folder / "scheduler.log").read_text()
