"""A workspace with a real Dask cluster of one worker, whose GPUs and TensorRT are stand-ins."""

from contextlib import closing

import numpy as np
import pytest

from tests.cluster import DaskCluster
from tests.support import write_network
from tests.targets.tensorrt.standin_machine import gpu_machine
from tests.workspace.test_build_ids import board_results
from workbench import WorkbenchError

pytest.importorskip("tensorrt_rtx", reason="the stand-in is held to its bindings")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.start_workers("box", **gpu_machine(cluster.folder / "gpu"))
        yield cluster


@pytest.fixture
def workspace(workspace, tmp_path):
    text = "g(float[N,2] x) => (float[N,2] y) {[dense] y = MatMul(x, w)}"
    workspace.set_source(write_network(tmp_path / "net.onnx", text, {"w": np.eye(2)})).result()
    return workspace


def test_a_worker_is_probed_again_and_takes_an_engine_that_was_tuned_nowhere(workspace, cluster, tmp_path):
    portable = workspace.build("tensorrt-rtx", options={"optimization_level": 0}).result()
    if portable.ran_on:
        pytest.skip("this machine has a GPU")
    assert workspace.import_results(board_results(tmp_path, portable, portable.build.plan_sha256)).result().ran_on
    module = cluster.folder / "gpu" / "tensorrt.py"
    working = module.read_text()
    module.write_text("raise ImportError('It is broken.')")
    workspace.use_cluster(cluster.address)
    with pytest.raises(WorkbenchError, match=r"^On box: "):  # It gets there, and the stand-in runs no real plan.
        workspace.bench(portable.name).result()
    with pytest.raises(WorkbenchError, match="cannot build on the machine 'box'"):
        workspace.build("tensorrt").result()
    module.write_text(working)
    engine = workspace.build("tensorrt").result()
    assert workspace.bench(engine.name).result()[0].latency.device == "Stand-in GPU on box"
    assert workspace.build("tensorrt").result().build == engine.build
    (rebuilt,) = workspace.rebuild(engine.name, force=True).result()
    assert (rebuilt.key, rebuilt.latency) == (engine.key, None)


def test_a_workers_roofs_are_measured_on_that_worker(workspace, cluster):
    workspace.use_cluster(cluster.address)
    roofs = workspace.explain(workspace.build("ort-cpu").result().name).result().roofline.roofs
    assert roofs.origin == "measured"
    assert roofs.device.endswith(" on box")
