"""The commands with a real scheduler and two workers."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tests.cluster import DaskCluster, eventually
from tests.support import workbench
from workbench import WorkbenchError, Workspace
from workbench.network.builtin import SAMPLES


@pytest.mark.pool("clusters")
def test_engines_are_built_and_timed_on_workers_and_survive_the_loss_of_one(tmp_path):
    files, project = shutil.copytree(SAMPLES / "digits", tmp_path / "files"), tmp_path / "digits.wbproj"
    with Workspace() as workspace:
        workspace.set_source(files / "network.onnx")
        workspace.set_data(calibration=files / "calibration", validation=files / "validation").result()
        workspace.save(project)
    with closing(DaskCluster(tmp_path)) as cluster:
        cluster.start_workers("a", "b")
        there = ("--cluster", cluster.address)
        assert {"cpu@local", "cpu@a", "cpu@b"} <= {
            each["id"] for each in workbench("doctor", *there, "--json")["devices"]
        }

        cluster.stall("a")
        building = ["build", project, "--target", "ort-cpu", "--precision", "fp32,int8", *there, "--json", "--verbose"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "workbench", *building], **pipes) as command:
            assert "Building ort-cpu-fp32 on a\n" in command.stderr
            eventually(lambda: cluster.jobs_on("a"))
            cluster.kill("a")
            said, built = command.stderr.read(), command.stdout.read()
        assert command.returncode == 0, said
        assert "Warning: The machine 'a' left the cluster during the job. It was started again on another." in said
        assert [engine["ran_on"].rpartition(" on ")[2] for engine in json.loads(built)["engines"]] == ["b", "b"]

        done = workbench("validate", project, *there, "--verbose")
        assert "Sent 201 files" in done.stderr  # The validation data alone: the network and the engines are there.
        done = workbench("bench", project, *there, "--verbose")
        assert "Sent " not in done.stderr
        with Workspace(project, cluster=cluster.address) as workspace:
            fp32, int8 = sorted(workspace.engines, key=lambda engine: engine.name)
            assert (fp32.accuracy.agreement, fp32.accuracy.samples) == (100, 200)
            assert int8.latency.device == int8.accuracy.device == int8.build.outcome.ran_on
            assert workspace.export(int8.name, tmp_path / "bundle").result().self_test.outcome == "passed"
            with pytest.raises(WorkbenchError, match=r"has no machine 'a'\. It has b\."):
                workspace.build("ort-cpu", device="cpu@a").result()
    assert cluster.address not in project.read_text()
