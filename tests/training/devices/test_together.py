"""Whole runs of a DAG network on two processes, of which one is killed, against the same run on one process."""

from contextlib import ExitStack, closing, suppress

import numpy as np
import onnx
import onnx_ir as ir
import psutil
import pytest

pytest.importorskip("torch")

from tests.cluster import DaskCluster
from tests.compiler.networks import Net
from tests.training.data.support import photo, save
from tests.training.forks import forks_with_pytorch  # noqa: F401
from workbench import WorkbenchError, Workspace

# A batch of 3 is shared out as 2 + 1, which leaves one process a single value for the last normalization. The 19
# training samples do not fill their last batch, and the last held-out batch has one sample for two processes.
SETTINGS = {"layers": "all", "precision": "fp64", "epochs": 6, "batch_size": 3, "patience": 0, "held_out": 0.17}


def dag():
    net = Net()

    def normalized(x, channels):
        return net.BatchNormalization(x, *(1 + 0.1 * net.normal(channels) for _ in range(4)))

    stem = net.Relu(normalized(net.same(net.input("image", [3, 8, 8]), 3, 4, bias=False), 4))
    joined = net.Concat(net.Add(stem, normalized(net.same(stem, 4, 4, bias=False), 4)), net.same(stem, 4, 2), axis=1)
    features = normalized(net.Flatten(net.GlobalAveragePool(net.Relu(joined))), 6)
    return net.finish(net.dense(features, 6, 2))


def weights_of(workspace, path):
    saved = onnx.load(workspace.save_network(path).result())
    return {each.name: onnx.numpy_helper.to_array(each) for each in saved.graph.initializer}


def start(folder, name):
    workspace = Workspace()
    workspace.set_source(folder / "dag.onnx").result()
    workspace.set_data(preprocess="unit").result()
    workspace.save(folder / f"{name}.wbproj")
    return workspace


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    ir.save(dag(), folder / "dag.onnx")
    for index in range(23):  # The classes can be learnt, so that the epoch that is kept is a trained one.
        picture = photo(index, (8, 8)).point(lambda level, index=index: level // 2 + 120 * (index % 2))
        save(picture, folder / "pictures" / ("dark", "light")[index % 2] / f"{index}.png")
    with start(folder, "alone") as workspace:
        before = weights_of(workspace, folder / "before.onnx")
        run = workspace.train(folder / "pictures", settings=SETTINGS | {"devices": "cpu"}).result()
        after = weights_of(workspace, folder / "alone.onnx")
    assert (run.training_samples, run.held_out_samples) == (19, 4)
    assert all(each.dtype == np.float64 and np.abs(each - before[name]).max() > 1e-4 for name, each in after.items())
    return folder, run, after


def members_of_a_group(root):
    """The workers below a process that listen for their peers, with the addresses that they listen on."""
    found = {}
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if addresses := {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}:
                found[process] = addresses
    return found


@pytest.mark.sweep(1)
@pytest.mark.parametrize("where", ["two Dask workers", "this machine"])
def test_two_processes_survive_a_kill_and_give_the_weights_of_one(alone, where, tmp_path):
    folder, expected_run, expected = alone
    with ExitStack() as stack:
        workspace, roots = stack.enter_context(start(folder, where)), [None]
        if where != "this machine":
            cluster = stack.enter_context(closing(DaskCluster(tmp_path)))
            cluster.start_workers("a", "b")
            workspace.use_cluster(cluster.address)
            roots = [cluster.processes[name].pid for name in "ab"]
        members = {}

        def kill_one_after_a_checkpoint(job):
            if not members and any(folder.glob(f"{where}*/**/checkpoint*")):
                members.update(each for root in roots for each in members_of_a_group(root).items())
                list(members)[-1].kill()

        job = workspace.train(folder / "pictures", settings=SETTINGS | {"devices": "cpu,cpu"})
        job.subscribe(kill_one_after_a_checkpoint)
        with pytest.raises(WorkbenchError, match=r"because process [12] of 2 \(cpu(@b)?\) failed.*\n.*--resume"):
            job.result(600)
        assert list(members.values()) == [{"127.0.0.1"}] * 2
        assert not psutil.wait_procs(members, 60)[1]
        assert workspace.trainings == () and workspace.stopped_training is not None

        resumed = workspace.train(resume=True)
        run = resumed.result(600)
        assert any(line.startswith("Resuming at step") for line in resumed.log)
        assert (run.memory.device_count, run.best_epoch) == (2, expected_run.best_epoch)
        for name in ("loss", "held_out_loss"):
            ours, theirs = ([getattr(epoch, name) for epoch in each.curves] for each in (run, expected_run))
            assert ours == pytest.approx(theirs, abs=1e-9)
        weights = weights_of(workspace, tmp_path / "together.onnx")
        for name, each in expected.items():
            np.testing.assert_allclose(weights[name], each, rtol=0, atol=1e-9, err_msg=name)
