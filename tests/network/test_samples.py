import numpy as np

from workbench.network.builtin import SAMPLES
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.interpreter import NodeInterpreter


def test_the_cartpole_policy_balances_the_pole():
    """Barto, Sutton and Anderson's cart, as a mass matrix and with another integrator than it was trained on."""
    policy = NodeInterpreter(read_onnx(SAMPLES / "cartpole" / "network.onnx"))
    state = np.random.default_rng(1).uniform(-1, 1, (20, 4)) * [0.5, 0.2, 0.1, 0.2]
    for _ in range(500):
        force = policy.run({"observation": state.astype(np.float32)})["action"][:, 0]
        coupling, swing = 0.05 * np.cos(state[:, 2]), 0.05 * np.sin(state[:, 2])
        masses = np.array([[[1.1, c], [c, 0.1 / 3]] for c in coupling])
        loads = np.stack([force + swing * state[:, 3] ** 2, 9.8 * swing], axis=1)
        state[:, 1::2] += 0.02 * np.linalg.solve(masses, loads[..., None])[..., 0]
        state[:, 0::2] += 0.02 * state[:, 1::2]
        assert np.abs(force).max() <= 10
        assert np.abs(state[:, 0]).max() < 2.4
        assert np.abs(state[:, 2]).max() < np.radians(12)
    assert np.abs(state[:, 2]).max() < 0.01
