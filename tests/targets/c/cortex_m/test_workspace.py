"""An engine for a microcontroller through the commands, Python and a bundle."""

import json
import re
import shutil
import sys

import numpy as np
import pytest

from tests.support import real_file, workbench, write_network
from tests.targets.c.cortex_m.helpers import need_tools
from tests.targets.c.helpers import need, run
from workbench import Workspace
from workbench.base.errors import InputError, WorkbenchError

M4 = {"instructions": "cortex-m4"}
RANDOM = np.random.default_rng(0)
WEIGHTS = {"a": RANDOM.normal(size=(6, 9)) / 3, "b": RANDOM.normal(size=(9, 2)) / 3}
POLICY = "g (float[N,6] x) => (float[N,2] y) { h = MatMul(x, a) r = Relu(h) s = MatMul(r, b) y = Tanh(s) }"


@pytest.fixture(autouse=True)
def tools():
    need_tools()


def policy(x):
    return np.tanh(np.maximum(x @ WEIGHTS["a"], 0) @ WEIGHTS["b"])


def test_it_runs_is_counted_and_is_never_timed(tmp_path, workspace):
    workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS)).result()
    assert workspace.build("c", name="m4", options=M4).result().ran_on == "a Cortex-M4 that QEMU emulates"
    x = np.float32(RANDOM.normal(size=(3, 6)))
    np.testing.assert_allclose(workspace.run("m4", {"x": x}).result()["y"], policy(x), atol=1e-6)
    for timing in (workspace.bench_batches, workspace.explain):
        with pytest.raises(InputError, match="time says nothing of a board's"):
            timing("m4").result()
    workspace.save(project := tmp_path / "policy.wbproj")

    (listed,) = workbench("bench", project, "--max-flash", "100", "--max-ram", "1KiB", "--json")["engines"]
    assert 72 < listed["instructions"] < 1000
    assert listed["flash_bytes"] > listed["weight_bytes"] >= 4 * 72
    assert listed["ram_bytes"] == listed["arena_bytes"] + 4 * 8
    assert 0 < listed["stack_bytes"] < 500
    assert (listed["fits"], listed["over"]) == (False, ["flash"])
    assert not [key for key in listed if key.endswith("_ms")]
    with Workspace(project) as reopened:
        (engine,) = reopened.engines
        assert (engine.latency, engine.fits, engine.usage.instructions) == (None, False, listed["instructions"])
        assert 0 <= engine.usage.instructions - sum(step.instructions for step in engine.usage.steps) < 100
        assert reopened.set_limits(flash=None).result().ram == 1024
        assert reopened.engines[0].fits


@pytest.mark.pool("cortex-m")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55"])
def test_the_bundle_has_a_bare_metal_example_that_can_fail(tmp_path, workspace, core):
    need("cmake")
    workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS)).result()
    workspace.make_up_data(default=(-1, 1)).result()
    options = {"instructions": core, "int8_io": True, "c_name": "steer"}
    engine = workspace.build("c", "int8", options=options, plain=True).result()
    with pytest.raises(InputError, match="needs an operating system"):
        workspace.export(engine.name, tmp_path / "java", form="java").result()
    report = workspace.export(engine.name, bundle := tmp_path / "bundle", form="library", allow_poor=True).result()
    assert report.self_test.outcome in ("passed", "not checked")
    assert report.manifest.latency is None
    assert "int8_t *out_y" in (bundle / "steer.h").read_text()
    assert "#define STEER_IN_X_ZERO_POINT" in (bundle / "steer.h").read_text()
    assert "emulator" in run(sys.executable, "run.py", "--measure", "times.json", cwd=bundle, status=2).stderr
    run("cmake", "-S", ".", "-B", "build", cwd=bundle)
    weights = bundle / "steer_weights.h"
    for text, is_right in ((weights.read_text(), True), (weights.read_text().replace("-", ""), False)):
        weights.write_text(text)
        run("cmake", "--build", "build", "--clean-first", cwd=bundle)
        done = run("ctest", "--test-dir", "build", "-V", cwd=bundle, status=0 if is_right else 8)
        assert re.search(f"Values compared: 2. Wrong: {0 if is_right else [12]}", done.stdout)


@pytest.mark.pool("cortex-m")
def test_state_lasts_from_step_to_step(tmp_path, workspace):
    text = "g (float[N,6] x, float[N,9] h) => (float[N,2] y, float[N,9] next) {"
    text += " p = MatMul(x, a) q = Add(p, h) next = Tanh(q) y = MatMul(next, b) }"
    workspace.set_source(write_network(tmp_path / "policy.onnx", text, WEIGHTS)).result()
    workspace.set_state({"next": "h"}).result()
    name = workspace.build("c", options=M4, batch=2).result().name
    report = workspace.export(name, bundle := tmp_path / "bundle").result()
    assert report.self_test.outcome == "passed"
    x, h, expected = np.float32(RANDOM.normal(size=(2, 6))), np.zeros((2, 9)), []
    for step in range(3):
        h[1] *= step < 2
        expected.append((h := np.tanh(x @ WEIGHTS["a"] + h)) @ WEIGHTS["b"])
        h = h.copy()
    program = f"import run; n = run.Network(); f = lambda: n.predict({{'x': {x.tolist()}}})['y'].tolist()\n"
    program += "print([f(), f(), n.reset(1) or f()])"
    np.testing.assert_allclose(json.loads(run(sys.executable, "-c", program, cwd=bundle).stdout), expected, atol=1e-5)


@pytest.mark.pool("cortex-m")
def test_the_gate_holds_counts_and_best_leaves_it_out(tmp_path, workspace):
    workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS)).result()
    workspace.make_up_data(default=(-1, 1), count=100).result()
    workspace.build("c", name="m4", options=M4).result()
    assert "instructions on a Cortex-M4" in workspace.advise().result().sentence
    workspace.save_baseline(path := tmp_path / "baseline.json").result()
    baseline = json.loads(path.read_text())
    baseline["engines"][0]["usage"]["instructions"] //= 2
    path.write_text(json.dumps(baseline))
    workspace.set_limits(stack=8).result()
    outcomes = {check.kind: check.outcome for check in workspace.gate(path, strict=True).result().checks}
    failed, passed = dict.fromkeys(("instructions", "limits"), "failed"), ("accuracy", "flash", "ram", "stack")
    assert outcomes == failed | dict.fromkeys(passed, "passed")
    found = workspace.best(targets="c").result()
    assert next(each.reason for each in found.left_out if each.candidate == "m4").startswith("It is for a micro")


@pytest.mark.pool("cortex-m")
def test_a_budget_searches_by_instructions(tmp_path, workspace):
    workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS)).result()
    workspace.make_up_data(default=(-1, 1), count=200).result()
    engine = workspace.build("c", "int8", options=M4, max_error=0.5).result()
    assert (engine.build.outcome.ran_in, engine.build.search.time_over_fp32) == ("int8", None)


@pytest.mark.pool("cortex-m")
def test_a_range_is_a_named_blocker(tmp_path):
    path = write_network(tmp_path / "rows.onnx", "g (float[1,T,6] x) => (float[1,T,9] y) { y = MatMul(x, a) }", WEIGHTS)
    workbench("new", path, "-o", project := tmp_path / "rows.wbproj", "--shape", "x=1x1:8x6")
    done = workbench("build", project, "--target", "c", "--set", "instructions=cortex-m4", status=1)
    assert "x (Input): 'x' has a range of sizes" in done.stderr


@pytest.mark.pool("cortex-m")
def test_without_qemu_it_is_compiled_and_doctor_says_what_to_install(tmp_path, monkeypatch, unforked):
    (programs := tmp_path / "bin").mkdir()
    for name in ("cc", "arm-none-eabi-gcc", "arm-none-eabi-size"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
    with Workspace() as workspace:
        assert "apt install qemu-system-arm" in workspace.doctor().result()["c"].microcontrollers.fix
        workspace.set_source(write_network(tmp_path / "policy.onnx", POLICY, WEIGHTS)).result()
        engine = workspace.build("c", options=M4).result()
        assert (engine.state, engine.build.outcome.run_note[:22]) == ("not run", "Compiled, and not run:")
        with pytest.raises(WorkbenchError, match="qemu-system-arm is not installed"):
            workspace.bench().result()


@pytest.mark.pool("real networks")
def test_the_yaw_agent_gives_its_values(workspace):
    name = "yaw_ddpg_agent_scaling3.mat"
    cases = json.loads(real_file("matlab/expected.json").read_text())[name]
    workspace.set_source(real_file(f"matlab/{name}")).result()
    workspace.repair("c").result()
    engine = workspace.build("c", options=M4).result()
    (given,), (taken,) = engine.build.signature.inputs, engine.build.signature.outputs
    observations = np.float32([case["observation"] for case in cases]).reshape(-1, *given.shape[1:])
    actions = workspace.run(engine.name, {given.name: observations}).result()[taken.name]
    np.testing.assert_allclose(actions.ravel(), [case["network_output"][0] for case in cases], rtol=1e-5)
