import os
from functools import cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import pytest

from tests.measured_project import measured  # noqa: F401
from tests.sampling import left_out_of_pools, left_out_of_sweeps
from workbench import Workspace
from workbench.jobs.forking import FORK_SERVERS
from workbench.targets.backend import load_backend
from workbench.targets.registry import target_named


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests out of the user's cache and settings."""
    with pytest.MonkeyPatch.context() as patch:
        # Parallel workers share it, since the cudnn runtime takes a minute to compile.
        base = tmp_path_factory.getbasetemp()
        patch.setenv("WORKBENCH_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        patch.setenv("WORKBENCH_STATE", str(tmp_path_factory.mktemp("state")))
        patch.setenv("WORKBENCH_GPUS", str(tmp_path_factory.mktemp("settings") / "gpus.json"))
        patch.setenv("WORKBENCH_SETTINGS", str(tmp_path_factory.mktemp("settings") / "window.json"))
        patch.setenv("WORKBENCH_MAX_TIMING_S", "0.3")  # Few tests care how sure a timing is.
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_fork_server():
    """Workspaces that are open at once share the template of their workers, so one stays open throughout."""
    with Workspace():
        yield


@pytest.fixture
def unforked(monkeypatch):
    """Workers start as they do on Windows and macOS. That takes a second, in which a test can cancel or kill one."""
    monkeypatch.setattr(FORK_SERVERS, "fork", lambda modules, environment: None)


@pytest.fixture
def workspace():
    with Workspace() as workspace:
        yield workspace


@cache
def _gpu():
    return load_backend(target_named("cudnn")).probe()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (_gpu().devices and _gpu().can_build):
        pytest.skip(f"needs an NVIDIA GPU: {_gpu().missing}")


def pytest_addoption(parser):
    parser.addoption("--whole-sweeps", action="store_true", help="run every case of the long sweeps")


def pytest_configure(config):
    if config.getoption("--whole-sweeps"):
        os.environ["WORKBENCH_TEST_OWN_PROCESSES"] = "1"


def pytest_collection_modifyitems(config, items):
    for item in items:
        if (mark := item.get_closest_marker("sweep")) and mark.args[0] < 1:
            raise pytest.UsageError(f"{item.nodeid} would never run in CI. Give sweep at least one case.")
    if not config.getoption("--whole-sweeps"):
        left_out = left_out_of_sweeps(items) | left_out_of_pools(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
