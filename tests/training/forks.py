"""Workers that start with PyTorch imported. A test module that imports the fixture saves seconds in each run."""

from importlib.util import find_spec

import pytest

from workbench.jobs.forking import FORK_SERVERS

_IMPORTS = ("workbench.training.session", "torch._dynamo") if find_spec("torch") else ()  # AdamW imports the latter.


@pytest.fixture(scope="module", autouse=True)
def forks_with_pytorch():
    """Their fork server stays for the session, so these modules share one import."""
    fork = FORK_SERVERS.fork
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FORK_SERVERS, "fork", lambda modules, environment: fork((*modules, *_IMPORTS), environment))
        yield
