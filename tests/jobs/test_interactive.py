"""Jobs that follow the user's hand, and the prediction worker that runs their tasks."""

import pytest

from tests.jobs.chores import chore, hold, hold_a_timing
from tests.jobs.test_jobs import IMPORTS, eventually
from tests.support import ROOT
from workbench import WorkbenchError
from workbench.jobs.scheduler import Scheduler


@pytest.fixture(scope="module")
def scheduler():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        scheduler = Scheduler(IMPORTS)
        yield scheduler
        scheduler.close()


def ask(scheduler, task=chore, argument="pid"):
    return scheduler.submit_interactive("Try", lambda job: job.ask(task, argument))


def holding(job):
    eventually(lambda: job.progress.message == "Holding")
    return job


def test_only_the_last_of_the_waiting_jobs_runs_and_the_worker_stays(scheduler, tmp_path):
    worker = ask(scheduler).result()
    running = holding(ask(scheduler, hold, str(tmp_path / "go")))
    waiting = [ask(scheduler) for _ in range(5)]
    (tmp_path / "go").touch()
    assert waiting[-1].result() == worker
    assert [job.state for job in (running, *waiting)] == ["done", *["cancelled"] * 4, "done"]


def test_it_waits_for_neither_queue_and_neither_waits_for_it(scheduler, tmp_path):
    go = str(tmp_path / "go")
    long = holding(scheduler.submit("Train", lambda job: job.run(hold, go), long=True))
    quick = holding(scheduler.submit("Read", lambda job: job.ask(hold, go)))
    assert ask(scheduler).result(60) > 0
    stuck = holding(ask(scheduler, hold, str(tmp_path / "never")))
    (tmp_path / "go").touch()
    assert scheduler.submit("Build", lambda _: (long.state, quick.state), long=True).result(60) == ("done", "done")
    stuck.cancel()


def test_a_crash_fails_one_job_and_the_next_gets_a_new_worker(scheduler):
    before = ask(scheduler).result()
    with pytest.raises(WorkbenchError, match="was ended by a signal"):
        ask(scheduler, chore, "crash").result()
    assert ask(scheduler).result() != before


@pytest.mark.parametrize("is_part_of_a_search", [False, True])
def test_it_waits_for_a_timing(scheduler, tmp_path, is_part_of_a_search):
    go, end = tmp_path / "go", tmp_path / "end"

    def work(job):
        if is_part_of_a_search:
            return job.run(hold_a_timing, str(go), str(end))
        return job.time_on(["cpu"], hold, str(go))

    timing, trying = holding(scheduler.submit("Time", work, long=True)), ask(scheduler)
    eventually(lambda: trying.progress.message == "Waiting for a timing to end")
    assert not trying.has_ended
    go.touch()
    assert trying.result(60) > 0
    assert not (is_part_of_a_search and timing.has_ended)
    end.touch()
    timing.result()
