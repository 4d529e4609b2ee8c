"""Requests on a real Dask cluster."""

import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dask.config
import psutil
import pytest

from tests.cluster import DaskCluster, eventually
from tests.jobs.chores import Letter, chore, copy, hold
from tests.jobs.client import connected, send
from tests.support import ROOT
from workbench import Cancelled, InputError, WorkbenchError
from workbench.jobs.cluster.connection import Connection, MachineLost


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def scheduler(dask_cluster):
    # Two workers of one machine.
    dask_cluster.start_workers("a", "b", cache="both")
    with connected(dask_cluster.address) as scheduler:
        yield scheduler


def has_gone(pid):
    return not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE


def test_progress_log_prints_and_errors_arrive_as_they_do_locally(scheduler):
    job = send(scheduler, chore, "chatter")
    assert job.result() != os.getpid()
    assert [job.log.count(line) for line in ("logged", "printed by a library", "Counting")] == [1, 1, 1]
    assert (job.progress.done, job.progress.total) == (2, 2)
    with pytest.raises(InputError) as raised:
        send(scheduler, chore, "refuse").result()
    assert (raised.value.problem, raised.value.fix) == ("On a: That will not do.", "Do something else.")
    with pytest.raises(WorkbenchError, match="On a: The worker process was ended by a signal"):
        send(scheduler, chore, "crash").result()
    with pytest.raises(MachineLost):
        send(scheduler, chore, "pid", device="cpu@c").result()


def test_a_job_is_spared_the_settings_that_dask_slows_its_workers_with(scheduler):
    assert "MALLOC_TRIM_THRESHOLD_" not in send(scheduler, chore, "environment").result()


def test_a_worker_of_another_version_is_named_and_not_used(scheduler, dask_cluster, tmp_path):
    (tmp_path / "workbench").mkdir()
    for name in ("__init__.py", "version.py"):
        (tmp_path / "workbench" / name).write_text("__version__ = '0.0.1'")
    dask_cluster.start_workers("old", PYTHONPATH=str(tmp_path), PYTHONSAFEPATH="1")
    with pytest.raises(WorkbenchError, match=r"The machine 'old' has Network Workbench 0\.0\.1, and this one has"):
        send(scheduler, chore, "pid", device="cpu@old").result()
    dask_cluster.kill("old")


def test_files_travel_once_by_content_and_what_is_made_comes_back(scheduler, tmp_path):
    large, folder = os.urandom(9 * 2**20), tmp_path / "folder"
    for name, content in {"large": large, "same": large, "empty": b""}.items():
        (tmp_path / name).write_bytes(content)
    folder.mkdir()
    letters = {f"made/{name}": Letter(location=str(tmp_path / name)) for name in ("large", "same", "empty")}
    first = send(scheduler, copy, letters, folder)
    there, paths = first.result()
    assert not Path(there).is_relative_to(tmp_path)
    assert not Path(there).exists()
    assert paths == sorted(folder / name for name in letters)
    assert [path.read_bytes() for path in paths] == [b"", large[::-1], large[::-1]]
    assert "Sent 2 files (9.44 MB) to a." in first.log

    # Neither what it was sent nor what it has made goes there again, under any name.
    (tmp_path / "large").rename(tmp_path / "moved")
    again = send(scheduler, copy, {"other": Letter(location=str(tmp_path / "moved"))}, folder)
    assert len(again.result()[1]) == 4
    assert not [line for line in again.log if line.startswith("Sent")]
    with pytest.raises(InputError, match=f"On a: There is no {tmp_path / 'large'}"):
        send(scheduler, copy, letters, folder).result()


def test_cancel_ends_the_whole_process_tree_there(scheduler):
    job = send(scheduler, chore, "hang")
    eventually(lambda: job.progress.message.startswith("pids"))
    job.cancel()
    with pytest.raises(Cancelled):
        job.result()
    eventually(lambda: all(map(has_gone, job.progress.message.split()[1:])))


def test_a_job_does_not_outlive_a_client_that_is_killed(scheduler, dask_cluster):
    script = f"""
from tests.jobs.chores import chore
from tests.jobs.client import connected, send
with connected({dask_cluster.address!r}) as scheduler:
    job = send(scheduler, chore, "hang")
    job.subscribe(lambda job: "pids" in job.progress.message and print(job.progress.message, flush=True))
    job.wait()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True) as client:
        pids = client.stdout.readline().split()[1:]
        client.kill()
    assert len(pids) == 2
    eventually(lambda: all(map(has_gone, pids)))


@pytest.mark.parametrize(("timed", "kept_out", "let_in"), [("cpu", "cuda:0", None), ("cuda:0", "cuda:0", "cuda:1")])
def test_a_timing_job_has_its_device_to_itself_across_workers(scheduler, tmp_path, timed, kept_out, let_in):
    timing = send(scheduler, hold, str(tmp_path / "done"), device=f"{timed}@a", is_timing=True)
    eventually(lambda: timing.progress.message == "Holding")
    other = send(scheduler, chore, "pid", device=f"{kept_out}@b")
    eventually(lambda: "which another job is using" in other.progress.message)
    if let_in:
        assert send(scheduler, chore, "pid", device=f"{let_in}@b").result()
    assert not other.has_ended
    (tmp_path / "done").touch()
    assert other.result()


def test_a_lost_worker_fails_only_its_own_job_and_frees_its_device(scheduler, dask_cluster, tmp_path):
    doomed, other = (
        send(scheduler, chore, "hang", device="cuda:0@a"),
        send(scheduler, hold, str(tmp_path / "done"), device="cpu@b"),
    )
    eventually(lambda: doomed.progress.message.startswith("pids") and other.progress.message == "Holding")
    dask_cluster.kill("a")
    with pytest.raises(MachineLost, match="The machine 'a' left the cluster"):
        doomed.result()
    eventually(lambda: all(map(has_gone, doomed.progress.message.split()[1:])))
    (tmp_path / "done").touch()
    assert other.result() is None
    assert send(scheduler, chore, "pid", device="cuda:0@b").result()


def test_a_wrong_address_is_an_error_with_its_fix(monkeypatch):
    monkeypatch.setattr("workbench.jobs.cluster.connection._CONNECT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for given, message in {address: "No Dask scheduler answers at", f"ftp://{address}": "Cannot use 'ftp:"}.items():
            with connected(given) as scheduler, pytest.raises(WorkbenchError, match=message):
                send(scheduler, chore, "pid").result()


def test_tls_takes_dasks_own_settings_and_a_lost_scheduler_ends_the_job(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-days", "1"]
    subprocess.run([*making, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = ("--protocol", "tls", "--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key)
    files = {"ca-file": certificate, "client.cert": certificate, "client.key": key}
    settings = {f"distributed.comm.tls.{name}": str(path) for name, path in files.items()}
    with closing(DaskCluster(tmp_path, *options)) as cluster:
        cluster.start_workers("a")
        assert cluster.address.startswith("tls://")
        with connected(cluster.address) as scheduler, pytest.raises(WorkbenchError, match="tls://"):
            send(scheduler, chore, "pid").result()
        with dask.config.set(settings), connected(cluster.address) as scheduler:
            job = send(scheduler, hold, str(tmp_path / "never"))
            eventually(lambda: job.progress.message == "Holding" or job.error)
            cluster.kill("scheduler")
            with pytest.raises(WorkbenchError, match=r"The connection to the scheduler at tls:.* was lost"):
                job.result()


def test_a_worker_with_no_name_goes_by_a_digest_and_still_answers_to_its_address(dask_cluster):
    dask_cluster.start_workers("unnamed", is_named=False)
    try:
        with closing(Connection(dask_cluster.address)) as connection:
            (worker,) = (each for each in connection.workers() if each.answers_to("127.0.0.1"))
        assert re.fullmatch("worker-[0-9a-f]{6}", worker.name)
    finally:
        dask_cluster.kill("unnamed")
