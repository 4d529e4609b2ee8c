import os
import threading

import pytest

from workbench import Cancelled, Workspace


def test_a_long_save_has_progress_and_can_be_cancelled(workspace, tmp_path, monkeypatch):
    workspace.set_source("sample:digits")
    engine, path, seen = workspace.build("ort-cpu").result(), tmp_path / "digits.wbproj", []
    is_watched = threading.Event()

    def on_another_disk(*_):
        is_watched.wait()
        raise OSError("Invalid cross-device link")

    monkeypatch.setattr(os, "link", on_another_disk)
    monkeypatch.setattr("workbench.project.cache._CHUNK_BYTES", 4096)
    job = workspace.start_saving(path)
    job.subscribe(lambda job: job.progress.done > 20 and job.cancel())
    is_watched.set()
    with pytest.raises(Cancelled):
        job.result()
    assert job.progress.done < job.progress.total
    assert (path.exists(), workspace.path, list(path.with_suffix(".wbcache").glob("engines/*"))) == (False, None, [])

    is_watched.clear()
    job = workspace.start_saving(path)
    job.subscribe(lambda job: seen.append(job.progress.done))
    is_watched.set()
    assert job.result() == path
    assert len(set(seen)) > 10
    assert seen[-1] == job.progress.total
    with Workspace(path) as saved:
        assert saved.rebuild().result() == ()
        assert saved.engines[0].build == engine.build
