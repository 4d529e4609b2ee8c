import pytest


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    """These tests are of what is done with a timing, and not of how sure it is."""
    monkeypatch.setenv("WORKBENCH_MAX_TIMING_S", "0.3")
