import shutil

import numpy as np
import pytest

from tests.support import write_network
from workbench import Workspace


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Each test is a user of its own, with no unsaved work and no engines built."""
    monkeypatch.setenv("WORKBENCH_STATE", str(folder := tmp_path_factory.mktemp("state")))
    return folder


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    (folder := root / "work").mkdir()
    text = "g (float[N,2] x) => (float[N,2] y) { y = MatMul(x, w) }"
    np.save(folder / "samples.npy", np.random.default_rng(0).random((16, 2), np.float32))
    with pytest.MonkeyPatch.context() as patch, Workspace() as workspace:
        patch.setenv("WORKBENCH_STATE", str(root / "state"))
        workspace.set_source(write_network(folder / "net.onnx", text, {"w": 2 * np.eye(2)})).result()
        workspace.set_data(calibration=folder / "samples.npy").result()
        workspace.build("ort-cpu", name="e").result()
        workspace.save(folder / "p.wbproj")
    return root


@pytest.fixture
def project(original, state, tmp_path):
    """A saved project with its network and data beside it, and this user's engine 'e', which doubles its input."""
    shutil.copytree(original / "state", state, dirs_exist_ok=True)
    return shutil.copytree(original / "work", tmp_path / "home" / "work") / "p.wbproj"
