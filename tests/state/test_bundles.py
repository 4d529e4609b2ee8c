"""Each form of bundle keeps state, resets it, and keeps its promise about threads."""

import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.bundle.helpers import (
    FAILED,
    PASSED,
    cmake,
    imported,
    needs_tritonclient,
    octave,
    redo_hashes,
    run,
    self_test,
    served,
    vendor_root,
)
from tests.bundle.java.running import java, needs_jdk, printed_by
from tests.state.networks import by_hand, recurrent, steps_for, tied
from tests.state.test_engines import engine_on
from tests.targets.engines import build
from workbench.targets.registry import target_named

STEPS = steps_for(4, streams=2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return recurrent(tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="module")
def engine(path):
    options = {"autotune": False, "instructions": "portable"}
    return build(tied(path), target_named("c"), path.parent / "engine", batch=2, **options)


@pytest.fixture(scope="module")
def bundle(engine, path):
    engine.export(path.parent / "bundle")
    return path.parent / "bundle"


def joined(steps):
    return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def test_the_self_test_runs_a_sequence_and_both_resets(bundle):
    assert self_test(bundle)[-2:] == ["State: 64 steps in 2 sequences, and one stream reset alone", PASSED]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.engine.reset(stream)", "pass"),
        ("self.engine.reset(stream)", "self.engine.reset()"),
        ("return dict(self.engine.run(inputs))", "return self.engine.reset() or self.engine.run(inputs)"),
    ],
)
def test_the_self_test_fails_if_state_is_lost_or_a_reset_is_wrong(bundle, tmp_path, old, new):
    script = shutil.copytree(bundle, tmp_path / "copy") / "run.py"
    script.write_text(script.read_text().replace(old, new))
    redo_hashes(script.parent)
    assert self_test(script.parent)[-1] == FAILED


def test_the_package_runs_rows_as_steps_and_keeps_threads_apart(bundle, path):
    package, expected = imported(bundle), by_hand(path, STEPS)

    def outputs(predictor, steps):
        return np.stack([each.output for each in predictor.predict(joined(steps))]).reshape(len(steps), 2, 2)

    np.testing.assert_allclose(outputs(package, STEPS[:1]), expected[:1], atol=1e-5)
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(RuntimeError, match=r"Give each sequence its own with network\.load\(\)"):
            pool.submit(package.predict, STEPS[0]).result()
        for found in pool.map(lambda _: outputs(package.load(), STEPS), range(2)):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ValueError, match="a row for each of the 2 streams, and 3 rows were given"):
        package.predict({name: array[:3] for name, array in joined(STEPS).items()})
    np.testing.assert_allclose(outputs(package, STEPS[1:]), expected[1:], atol=1e-5)
    package.reset()
    np.testing.assert_allclose(outputs(package, STEPS), expected, atol=1e-5)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["c", "ort-cpu", "vulkan", pytest.param("cudnn", marks=pytest.mark.gpu)])
@pytest.mark.pool("state")
def test_the_library_passes_its_own_test(request, path, tmp_path, target):
    options = [f"-DONNXRUNTIME_ROOT={vendor_root('ONNXRUNTIME_ROOT')}"] if target == "ort-cpu" else []
    engine_on(request, target, tied(path), tmp_path, batch=2).export(bundle := tmp_path / "bundle", form="library")
    cmake(bundle, *options)
    assert PASSED in run("build/self_test", cwd=bundle)
    assert self_test(bundle)[-1] == PASSED


@needs_jdk
@pytest.mark.pool("state")
def test_java_steps_and_resets(engine, path, tmp_path):
    engine.export(bundle := tmp_path / "bundle", form="java", package="net")
    cmake(bundle)
    x, tokens = (", ".join(map(str, joined(STEPS[:2])[name].ravel().tolist())) for name in ("x", "token"))
    statements = f"""double[] given = {{{x}}}; float[] x = new float[12]; long[] tokens = {{{tokens}}};
        for (int n = 0; n < 12; n++) x[n] = (float) given[n];
        engine.predict(x, tokens); engine.reset(0); engine.reset(1);
        for (float y : engine.predict(x, tokens)) System.out.println(y);
        try {{ engine.reset(2); }} catch (EngineException e) {{ System.out.println(e.getMessage()); }}
        try {{ engine.predict(new float[3], new long[1]); }}
        catch (IllegalArgumentException e) {{ System.out.println(e.getMessage()); }}"""
    *values, no_stream, half_a_step = printed_by(bundle, statements)
    np.testing.assert_allclose(np.float32(values), by_hand(path, STEPS[:2]).ravel(), atol=1e-5)
    assert "no stream 2" in no_stream and "each of the 2 streams" in half_a_step
    assert PASSED in java(bundle, "net.SelfTest")
    assert java(bundle, "net.Example").startswith("y: [")


@pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")
@pytest.mark.pool("state")
def test_the_mex_function_steps_and_resets(engine, path, tmp_path):
    engine.export(bundle := tmp_path / "bundle", form="mex", package="net")
    script = """report = evalc('build_mex'); first = net(x, token); net('reset', 2); second = net(x, token);
        wrong = refusal(@() net('reset', 3)); odd = refusal(@() net(x(:, 1:3), token(1:3)))"""
    left = octave(bundle, script, x=joined(STEPS)["x"].T, token=joined(STEPS)["token"])
    assert PASSED in "".join(left["report"])
    once, twice = by_hand(path, STEPS), by_hand(path, STEPS * 2)[4:]
    np.testing.assert_allclose(left["first"].T.reshape(4, 2, 2), once, atol=1e-5)
    np.testing.assert_allclose(left["second"].T.reshape(4, 2, 2), np.stack([twice[:, 0], once[:, 1]], 1), atol=1e-5)
    assert "a stream from 1 to 2" in left["wrong"][0] and "each of the 2 streams" in left["odd"][0]


@needs_tritonclient
def test_triton_gives_each_instance_one_sequence_at_a_time(engine, path, tmp_path, monkeypatch):
    model, config = served(engine, tmp_path)
    (control,) = config.sequence_batching.control_input
    assert (config.backend, config.max_batch_size, list(config.input[0].dims)) == ("python", 0, [2, 3])
    assert config.sequence_batching.HasField("direct") and not config.HasField("dynamic_batching")
    stand_in = SimpleNamespace(
        get_input_tensor_by_name=lambda request, name: SimpleNamespace(as_numpy=lambda: request[name]),
        Tensor=lambda name, array: (name, array),
        InferenceResponse=lambda output_tensors: dict(output_tensors),
    )
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", stand_in)
    server = runpy.run_path(str(model / "1" / "model.py"))["TritonPythonModel"]()
    server.initialize({"model_instance_kind": "CPU", "model_instance_device_id": "0"})
    for _ in range(2):
        requests = [step | {control.name: np.int32([not number])} for number, step in enumerate(STEPS)]
        found = [server.execute([request])[0]["y"] for request in requests]
        np.testing.assert_allclose(found, by_hand(path, STEPS), atol=1e-5)
