"""A client of a cluster. It imports little, since one test runs it as a program of its own."""

from contextlib import closing
from pathlib import Path

from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.cluster.payload import InputFiles
from workbench.jobs.scheduler import Scheduler


def input_files_of(letter):
    path = Path(letter.location)
    return InputFiles(path.parent, [path], path)


def connected(address):
    scheduler = Scheduler()
    scheduler.use(Cluster(address, input_files_of, ["tests.jobs.chores"]))
    return closing(scheduler)


def send(scheduler, task, *args, device="cpu@a", is_timing=False):
    def work(job):
        with job.one_of([f"{id(job)}"]):
            return (job.time_on if is_timing else job.run_on)([device], task, *args)

    return scheduler.submit("task", work, overlaps=True)
