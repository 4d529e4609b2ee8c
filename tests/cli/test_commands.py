import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import real_file, workbench
from workbench.network.builtin import SAMPLES


@pytest.mark.pool("real networks")
@pytest.mark.parametrize("target", ["ort-cpu", pytest.param("cudnn", marks=pytest.mark.gpu)])
def test_a_matlab_agent_goes_from_its_file_to_its_actions(tmp_path, target):
    name, project = "yaw_ddpg_agent_scaling3.mat", tmp_path / "yaw.wbproj"
    cases = json.loads(real_file("matlab/expected.json").read_text())[name]
    workbench("new", real_file(f"matlab/{name}"), "-o", project)
    (blocker,) = workbench("check", project, "--target", target, "--json", status=1)["blockers"]
    assert (blocker["layer"], blocker["op"], blocker["replacements"][0]) == ("ActorScaling", "ScalingLayer", "affine")
    assert "Largest difference 0 " in workbench("repair", project, "--target", target).stdout
    workbench("build", project, "--target", target, "--name", "agent")
    np.savez(tmp_path / "in.npz", observation=[case["observation"] for case in cases])
    workbench("run", project, "--engine", "agent", "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz")
    expected = [case["network_output"] for case in cases]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["action"], expected, rtol=0, atol=1e-5)


def test_a_file_with_several_networks_says_which_was_taken(tmp_path):
    agent, project = real_file("matlab/yaw_ddpg_agent_scaling3.mat"), tmp_path / "p.wbproj"
    assert "This is the file's actor. It also holds " in workbench("inspect", agent).stdout
    for words in (("new", agent, "-o", project, "--network", "critic"), ("inspect", project)):
        assert "This is the file's critic. It also holds actor" in workbench(*words).stdout


def test_another_tools_word_for_a_precision_is_answered_with_ours(tmp_path):
    project = tmp_path / "p.wbproj"
    workbench("new", "sample:digits", "-o", project)
    for words, fix in (
        (("build", project, "--target", "c", "--precision", "double"), "Did you mean 'fp64'?"),
        (("build", project, "--target", "c", "--precision", "half"), "\nChoose from: fp32, int8, fp64."),
        (("pin", project, "*", "--to", "Float32"), "Did you mean 'fp32'?"),
        (("effects", project, "--precision", "float16"), "Did you mean 'fp16'?"),
    ):
        assert fix in workbench(*words, status=2).stderr


def test_a_policy_is_blocked_until_its_layer_is_replaced(tmp_path):
    project = tmp_path / "p.wbproj"
    workbench("new", "sample:cartpole", "-o", project)
    assert (
        "ActorScaling (ScalingLayer)"
        in workbench("build", project, "--target", "ort-cpu", status=1, own_process=True).stderr
    )
    found = workbench("replace", project, "ActorScaling", "--with", "affine", "--set", "bias=1", "--json")
    assert found["evidence"]["largest_difference"] == pytest.approx(1, abs=1e-5)
    described = workbench("inspect", project, "--json")
    assert described["inputs"] == [{"name": "observation", "dtype": "float32", "shape": ["batch", 4]}]
    assert (described["layers"][-1]["name"], described["layers"][-1]["op"]) == ("ActorScaling", "Affine")
    assert workbench("check", project, "--target", "ort-cpu", "--json")["blockers"] == []


def test_a_classifier_goes_from_its_file_to_a_verified_bundle(tmp_path):
    digits, project = SAMPLES / "digits", "my digits.wbproj"

    def run(*arguments, **keywords):
        return workbench(*arguments, cwd=tmp_path, **keywords)

    run("new", digits / "network.onnx", "-o", project)
    run(
        "data",
        project,
        "--calibration",
        digits / "calibration",
        "--validation",
        digits / "validation",
        "--preprocess",
        "unit",
    )
    run("build", project, "--target", "ort-cpu", "--precision", "int8", "--batch", "8", "--name", "small")
    assert run("calibrate", project, "--method", "percentile", "--json")["ranges"][0]["seen"] == [0, 1]
    assert "is stale" in run("validate", project, status=1).stderr
    assert run("build", project, "--json")["engines"][0]["ran_in"] == "int8, 2 layers fp32"
    (accuracy,) = run("validate", project, "--json", own_process=True)["engines"]
    assert (accuracy["name"], accuracy["agreement"] >= 98, accuracy["top1"] >= 97) == ("small", True, True)
    (latency,) = run("bench", project, "--threads", "1", "--json")["engines"]
    assert (latency["precision"], latency["batch"], latency["threads"], bool(latency["device"])) == ("int8", 8, 1, True)
    assert 0 < latency["p50_ms"] <= latency["p99_ms"]
    run("export", project, "--engine", "small", "-o", "bundle")
    assert "Self-test passed" in run("verify", "bundle").stdout
    (tmp_path / "bundle" / "model.onnx").unlink()
    assert "model.onnx is missing" in run("verify", "bundle", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new", "junk.onnx", "-o", "p.wbproj"], "junk.onnx cannot be read"),
        (["new", "sample:digits", "-o", "junk.onnx"], "End it in .wbproj"),
        (["new", "sample:digits", "-o", "junk.wbproj"], "is already there"),
        (["new", "sample:digits", "-o", "p.wbproj", "--shape", "1x1x28x28"], "not of the form NAME="),
        (["check", "junk.onnx", "--target", "ort-cpu"], "is a network, not a project"),
        (["build", "junk.wbproj", "--precision", "int8"], "needs a target"),
        (["bench", "absent.wbproj"], "There is no project"),
        (["biuld"], "build"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_writes_nothing(tmp_path, arguments, message):
    for name in ("junk.onnx", "junk.wbproj"):
        (tmp_path / name).write_text("junk")
    done = workbench(*arguments, status=2, cwd=tmp_path)
    assert message in done.stderr
    assert done.stdout == ""
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"junk.onnx": "junk", "junk.wbproj": "junk"}


def test_with_no_gpu_a_cudnn_engine_is_built_and_never_run_on_something_else(tmp_path):
    cudnn = next(target for target in workbench("doctor", "--json")["targets"] if target["name"] == "cudnn")
    if cudnn["devices"] or not cudnn["can_build"]:
        pytest.skip("needs nvcc and cuDNN on a machine with no GPU")
    project = tmp_path / "p.wbproj"
    workbench("new", "sample:digits", "-o", project)
    built = workbench("build", project, "--target", "cudnn", "--precision", "fp16", "--set", "compute_capability=9.0")
    assert "not run" in built.stdout
    assert "cannot run on this machine" in workbench("bench", project, status=1).stderr
    report = workbench("export", project, "--engine", "cudnn-fp16", "-o", tmp_path / "bundle", "--json")
    assert report["self_test"]["outcome"] == "not run"
    assert "CMakeLists.txt" in report["files"]
    assert "has never run" in (tmp_path / "bundle" / "README.md").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_window_says_so():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run([sys.executable, "-m", "workbench"], env=environment, capture_output=True, text=True)
    assert (done.returncode, "no display" in done.stderr) == (1, True)
