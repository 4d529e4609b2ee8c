"""Data is read as sequences, and calibration and validation run each one whole."""

import numpy as np
import pytest

from tests.support import write_network

# The sum of all inputs so far. One step alone never takes it past 1.
SUM = """g (float[N,2] x, float[N,2] state) => (float[N,2] y, float[N,2] state_next) {
    [grown] step = MatMul(x, w)  state_next = Add(state, step)  [read] y = MatMul(state_next, v)
}"""
STEPS = np.random.default_rng(0).uniform(0.5, 1, (4, 50, 2)).astype(np.float32)
ROWS = STEPS.reshape(-1, 2)


@pytest.fixture
def summing(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "sum.onnx", SUM, {"w": np.eye(2) * 0.997, "v": np.eye(2)})).result()
    workspace.set_state({"state_next": "state"}).result()
    return workspace


def _array(folder):
    np.save(path := folder / "steps.npy", STEPS)
    return path


def _marked(folder):
    np.savez(path := folder / "steps.npz", x=ROWS, done=np.arange(200) % 50 == 49)
    return path


def _table(folder):
    rows = np.column_stack([np.arange(200) // 50, ROWS])
    np.savetxt(path := folder / "steps.csv", rows, delimiter=",", header="episode,a,b", comments="")
    return path


def _listed(folder):
    np.savez(path := folder / "listed.npz", *STEPS)
    return path


def _files(folder):
    (path := folder / "steps").mkdir()
    for number, steps in enumerate(STEPS):
        np.save(path / f"{number}.npy", steps)
    return path


def test_each_form_of_data_restarts_the_state_with_each_sequence(summing, tmp_path):
    for form in (_array, _marked, _table, _listed, _files):
        found = [each.output for each in summing.predict(form(tmp_path)).result()]
        np.testing.assert_allclose(found, 0.997 * STEPS.cumsum(1).reshape(-1, 2), rtol=1e-5, err_msg=form.__name__)


def test_int8_is_calibrated_on_whole_sequences_and_its_error_is_shown_by_step(summing, tmp_path):
    data = summing.set_data(calibration=_array(tmp_path), hold_out=0.25).result()
    assert (data.calibration.count, data.validation.count) == (150, 50)
    name = summing.build("ort-cpu", "int8").result().name
    found, expected = summing.run(name, {"x": STEPS[0]}).result()["y"], 0.997 * STEPS[0].cumsum(0)
    assert expected[-1].min() > 30 and np.abs(found - expected).max() < 0.5
    drift = summing.validate(name).result()[0].accuracy.drift
    assert (drift.sequences, drift.longest, drift.output, drift.steps[-1]) == (1, 50, "y", 50)
    errors = np.abs(summing.run(name, {"x": STEPS[3]}).result()["y"] - 0.997 * STEPS[3].cumsum(0))
    np.testing.assert_allclose(drift.largest, errors.max(1), atol=1e-3)


def test_sequences_can_have_steps_of_their_own_sizes(workspace, tmp_path):
    text = """g (float[N,T,2] x, float[N,2] state) => (float[N,2] state_next) {
        step = ReduceMean<axes=[1], keepdims=0>(x)  state_next = Add(state, step)
    }"""
    workspace.set_source(write_network(tmp_path / "sum.onnx", text), {"x": ("N", "1:9", 2)}).result()
    workspace.set_state({"state_next": "state"}).result()
    (folder := tmp_path / "steps").mkdir()
    for length in (2, 5, 9):
        np.save(folder / f"{length}.npy", STEPS[:, :length])
    workspace.set_data(validation=folder).result()
    accuracy = workspace.validate(workspace.build("ort-cpu").result().name).result()[0].accuracy
    assert (accuracy.samples, accuracy.drift.sequences) == (12, 3) and max(accuracy.drift.largest) < 1e-5
