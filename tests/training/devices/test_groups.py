"""Processes that train together, on this machine and on a real Dask cluster."""

import os
from contextlib import closing

import numpy as np
import pytest

pytest.importorskip("torch")

from tests.cluster import DaskCluster
from tests.support import ROOT
from tests.training.devices import ranks
from workbench import InputError, WorkbenchError
from workbench.jobs.cluster.cluster import Cluster
from workbench.jobs.scheduler import Scheduler
from workbench.training.devices.launch import run_group

_IMPORTS = ["tests.training.devices.ranks", "torch._dynamo"]  # An optimizer imports the latter.


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
        cluster.start_workers("a", "b")
        with closing(Scheduler(_IMPORTS)) as scheduler:
            scheduler.use(Cluster(cluster.address, lambda record: None, _IMPORTS))
            yield scheduler


def start(scheduler, devices, *arguments, published=None):
    def work(context):
        context.on_publish((published if published is not None else []).append)
        return run_group(context, devices, ranks.train, *arguments)

    return scheduler.submit("Train", work, long=True)


@pytest.mark.parametrize("devices", ["cpu@local,cpu@local", "cpu,cpu", "cpu@local,cpu@b"])
def test_two_processes_give_the_weights_of_plain_pytorch(scheduler, tmp_path, devices):
    published = []
    weights, listening, gathered = start(scheduler, devices, tmp_path, published=published).result(300)
    for name, expected in ranks.plain_weights().items():
        np.testing.assert_allclose(weights[name], expected, rtol=0, atol=1e-13, err_msg=name)
    assert set(listening) == {"127.0.0.1"}
    assert gathered == [0, 1, 1]
    assert published and published == [0, 1, 2][: len(published)]  # On a cluster, the result can overtake the last.
    assert (tmp_path / "checkpoint").read_text() == "step 2"


@pytest.mark.parametrize(("devices", "dies"), [("cpu@local,cpu@local", 0), ("cpu@a,cpu@b", 1)])
def test_a_killed_process_is_named_and_the_checkpoint_is_kept(scheduler, tmp_path, devices, dies):
    with pytest.raises(WorkbenchError, match=rf"because process {dies + 1} of 2 \(cpu.*\) failed.* was ended"):
        start(scheduler, devices, tmp_path, dies).result(300)
    assert (tmp_path / "checkpoint").read_text() == "step 0"


def test_an_absent_machine_is_refused_before_any_process_starts(scheduler, tmp_path):
    with pytest.raises(InputError, match=r"no machine in the cluster named 'c'"):
        start(scheduler, "cpu@a,cpu@c", tmp_path).result(300)
