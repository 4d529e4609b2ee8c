"""Files that other people made, each from its edit to a bundle that gives what ONNX Runtime gives for the file."""

import numpy as np
import onnxruntime as ort
import pytest

from tests.bundle.helpers import imported
from tests.support import real_file
from workbench.network.reference.evaluator import unoptimized

GENERATOR = np.random.default_rng(0)


def floats(*shape, mean=0.0, spread=1.0):
    return np.float32(GENERATOR.normal(mean, spread, shape))


def sklearn(workspace, run):
    inputs = {"float_input": floats(9, 6, mean=[172, 104, 103.9, 4.5, 3.2, 112.7], spread=0.3)}
    labels, rows = run(inputs).values()
    return inputs, {"output_label": labels, "output_probability": [list(row.values()) for row in rows]}


def unity(workspace, run):
    workspace.replace("Multinomial_19", "deterministic").result()
    workspace.cut(outputs=["discrete_actions"]).result()
    inputs = {"obs_0": floats(50, 6, spread=3), "action_masks": np.float32(GENERATOR.random((50, 4)) < 0.8)}
    return inputs, {"discrete_actions": run(inputs)["deterministic_discrete_actions"]}


def silero(workspace, run):
    workspace.set_shapes({"input": (1, 576), "state": (2, 1, 128)}).result()
    workspace.set_constants({"sr": 16000}).result()
    inputs = {"input": floats(1, 576, spread=0.1), "state": floats(2, 1, 128, spread=0.1)}
    return inputs, run(inputs | {"sr": np.array(16000)})


FILES = {"sklearn_zipmap": sklearn, "unity_sampled_action": unity, "silero_vad_if_lstm": silero}


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["ort-cpu", "c"])
@pytest.mark.parametrize("name", FILES)
def test_from_the_file_to_a_bundle(workspace, tmp_path, name, target):
    workspace.set_source(path := real_file(f"onnx/{name}.onnx")).result()
    session = ort.InferenceSession(path, unoptimized(), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    inputs, expected = FILES[name](workspace, lambda given: dict(zip(names, session.run(None, given), strict=True)))
    assert workspace.repair(target).result().blockers == ()
    assert all(item.evidence.verdict != "unverified" for item in workspace.edits if item.evidence)
    workspace.build(target, name="e", options={"autotune": False} if target == "c" else {}).result()
    assert workspace.export("e", tmp_path / "bundle").result().self_test.outcome == "passed"
    actual = imported(tmp_path / "bundle").load().network.predict(inputs)
    for output, values in expected.items():
        np.testing.assert_allclose(actual[output], values, atol=1e-4)
