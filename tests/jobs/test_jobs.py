import subprocess
import sys
import time

import psutil
import pytest

from tests.jobs.chores import Chore, Hold, Listen
from tests.support import ROOT
from workbench import Cancelled, InputError, WorkbenchError
from workbench.jobs.scheduler import Scheduler


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    scheduler = Scheduler()
    yield scheduler
    scheduler.close()


def ask(scheduler, kind):
    return scheduler.submit(kind, lambda job: job.ask(Chore(kind)))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_warm_worker_is_reused_and_a_fresh_one_is_not(scheduler):
    warm = ask(scheduler, "pid").result()
    fresh = scheduler.submit("fresh", lambda job: job.run(Chore("pid")), long=True).result()
    assert ask(scheduler, "pid").result() == warm != fresh
    assert is_gone(fresh)


def test_progress_log_and_prints_reach_the_job(scheduler):
    job = ask(scheduler, "chatter")
    states = []
    job.subscribe(lambda job: states.append(job.state))
    job.result()
    assert {"logged", "printed by a library", "Counting"} <= set(job.log)
    assert (job.progress.done, job.progress.total, states[-1]) == (2, 2, "done")


def test_an_error_keeps_its_kind_and_its_fix(scheduler):
    with pytest.raises(InputError) as raised:
        ask(scheduler, "refuse").result()
    assert (raised.value.problem, raised.value.fix) == ("That will not do.", "Do something else.")


def test_a_bug_is_called_one_and_its_traceback_goes_to_the_log(scheduler):
    job = ask(scheduler, "bug")
    with pytest.raises(WorkbenchError, match=r"(?s)ZeroDivisionError.*This is a bug"):
        job.result()
    assert any("Traceback" in line for line in job.log)


def test_a_crash_fails_its_job_alone(scheduler):
    crashing, following = ask(scheduler, "crash"), ask(scheduler, "pid")
    with pytest.raises(WorkbenchError, match="worker process was ended"):
        crashing.result()
    assert crashing.state == "failed"
    assert psutil.pid_exists(following.result())


def test_cancel_ends_the_whole_process_tree_and_spares_other_jobs(scheduler):
    hanging, skipped, following = ask(scheduler, "hang"), ask(scheduler, "crash"), ask(scheduler, "pid")
    eventually(lambda: hanging.progress.message.startswith("pids"))
    skipped.cancel()
    assert skipped.state == "cancelled"
    hanging.cancel()
    with pytest.raises(Cancelled):
        hanging.result()
    eventually(lambda: all(map(is_gone, hanging.progress.message.split()[1:])))
    assert following.result()


def test_a_long_job_waits_for_earlier_quick_ones_but_does_not_hold_up_later_ones(scheduler):
    first = ask(scheduler, "chatter")
    seen = scheduler.submit("look", lambda _: first.state, long=True)
    hanging = scheduler.submit("hang", lambda job: job.run(Chore("hang")), long=True)
    assert seen.result() == "done"
    assert ask(scheduler, "pid").result()
    assert not hanging.has_ended


def test_no_worker_outlives_a_killed_parent(scheduler):
    script = (
        "from tests.jobs.chores import Chore, Hold, Listen; from workbench.jobs.scheduler import Scheduler\n"
        "job = Scheduler().submit('hang', lambda job: job.run(Chore('hang')))\n"
        "job.subscribe(lambda job: 'pids' in job.progress.message and print(job.progress.message, flush=True))\n"
        "job.result()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        pids = parent.stdout.readline().split()[1:]
        parent.kill()
    assert len(pids) == 2
    eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("obeys", [True, False])
def test_work_that_listens_for_a_cancel_is_asked_before_it_is_killed(scheduler, monkeypatch, obeys):
    monkeypatch.setattr("workbench.jobs.process._GRACE_S", 600 if obeys else 1)
    job = scheduler.submit("listen", lambda job: job.run(Listen(obeys)), long=True)
    eventually(lambda: job.progress.message == "Listening")
    job.cancel()
    with pytest.raises(Cancelled):
        job.result(60)
    assert "Asked to stop" in job.log


def test_builds_spread_over_devices_and_other_long_jobs_wait_for_them_all(scheduler, tmp_path):
    def build(*devices):
        def work(job):
            with job.one_of(devices) as device:
                job.run(Hold(str(tmp_path / device[-1])))
            return device

        return scheduler.submit("build", work, overlaps=True)

    first, second, either = build("cuda:0"), build("cuda:0"), build("cuda:0", "cuda:1")
    timing = scheduler.submit("time", lambda job: [each.state for each in (first, second, either)], long=True)
    eventually(lambda: first.progress.message == either.progress.message == "Holding")
    assert (second.progress.message, timing.state) == ("Waiting for cuda:0", "waiting")
    (tmp_path / "1").touch()
    assert either.result() == "cuda:1"
    assert not first.has_ended
    (tmp_path / "0").touch()
    assert timing.result() == ["done"] * 3


def test_a_part_that_fails_leaves_the_others_to_finish(scheduler):
    parts = {kind: lambda job, kind=kind: job.run(Chore(kind)) for kind in ("refuse", "chatter")}
    job = scheduler.submit("both", lambda job: job.together(parts), long=True)
    assert isinstance(job.result()["refuse"], InputError)
    assert is_gone(job.result()["chatter"])
    assert "chatter: logged" in job.log
