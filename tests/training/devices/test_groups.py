"""Processes that train together, against PyTorch alone, and the choice of their machines."""

import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("torch")

from tests.cluster import DaskCluster
from tests.support import ROOT
from tests.training.devices import ranks
from tests.training.forks import IMPORTS, forks_with_pytorch  # noqa: F401
from workbench import InputError, WorkbenchError
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.cluster.connection import Worker
from workbench.jobs.scheduler import Scheduler
from workbench.training.devices.choice import choose_places
from workbench.training.devices.launch import run_group


@pytest.mark.sweep(1)
@pytest.mark.parametrize("devices", ["cpu,cpu", "cpu@a,cpu@local"])
def test_two_processes_give_the_weights_of_plain_pytorch_and_a_killed_one_is_named(devices, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
    folder, published = tmp_path / "run", []
    folder.mkdir()

    def train(dies=None):
        def work(context):
            context.on_publish(published.append)
            return run_group(context, devices, ranks.train, folder, dies)

        return scheduler.submit("Train", work, long=True).result(600)

    with ExitStack() as stack:
        scheduler = stack.enter_context(closing(Scheduler(IMPORTS)))
        if "@" in devices:
            cluster = stack.enter_context(closing(DaskCluster(tmp_path)))
            cluster.start_workers("a")
            scheduler.use(Cluster(cluster.address, lambda record: None, IMPORTS))
        weights, listening, gathered = train()
        for name, expected in ranks.plain_weights().items():
            np.testing.assert_allclose(weights[name], expected, rtol=0, atol=1e-13, err_msg=name)
        assert set(listening) == {"127.0.0.1"}
        assert gathered == [0, 1, 1]
        assert published and published == [0, 1, 2][: len(published)]  # On a cluster, the result can overtake them.
        assert (folder / "checkpoint").read_text() == "step 2"
        with pytest.raises(WorkbenchError, match=r"because process 1 of 2 \(cpu.*\) failed.* was ended"):
            train(dies=0)
        assert (folder / "checkpoint").read_text() == "step 0"
    assert not list(tmp_path.glob("cache of a/cluster/files/snapshot-*"))


def machines(here=(), scheme="tcp", **workers):
    """Stands in for the context of a job on machines with these GPUs."""
    return SimpleNamespace(
        cluster=SimpleNamespace(address="the scheduler") if workers else None,
        workers=lambda: [Worker(name, f"{scheme}://127.0.0.1:1", name) for name in workers],
        ask=lambda task: here,
        run_on=lambda places, task: workers[places[0].partition("@")[2]],
    )


CLUSTER = machines(a=(), b=("cuda:0", "cuda:1"), c=("cuda:0",))


@pytest.mark.parametrize(
    ("context", "devices", "places"),
    [
        (machines(), "", "cpu"),
        (machines(("cuda:0", "cuda:1")), "", "cuda:0"),
        (machines(), "cpu@local,cpu", "cpu,cpu"),
        (CLUSTER, "", "cuda:0@b"),
        (CLUSTER, "cpu,cpu@a,cpu@local", "cpu@b,cpu@a,cpu@local"),
        (CLUSTER, "cuda:0,cuda:1,cuda:0", "cuda:0@b,cuda:1@b,cuda:0@c"),
    ],
)
def test_each_device_is_given_a_machine(context, devices, places):
    assert ",".join(choose_places(context, devices)) == places
    assert ",".join(choose_places(context, places)) == places


@pytest.mark.parametrize(
    ("context", "devices", "message"),
    [
        (machines(), "cuda:1,cuda:1@local", "cuda:1 is named twice"),
        (machines(), "cpu@a", "no cluster is connected"),
        (CLUSTER, "cpu@d", "no machine in the cluster named 'd'"),
        (CLUSTER, "cuda:2", "No worker of the cluster has a GPU cuda:2"),
        (CLUSTER, "cuda:1,cuda:1", "No further worker"),
    ],
)
def test_a_device_that_no_machine_has_is_refused(context, devices, message):
    with pytest.raises(WorkbenchError, match=message):
        choose_places(context, devices)


def test_an_encrypted_cluster_does_not_send_gradients_in_the_clear():
    with pytest.raises(InputError, match="do not encrypt"):
        run_group(machines(scheme="tls", a=(), b=()), "cpu,cpu", ranks.train)
