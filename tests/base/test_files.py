import os
import subprocess
import sys

import pytest

from workbench import InputError
from workbench.base.files import partial_path, remove, staged_within, sweep, write_atomically


def test_a_write_clears_what_a_dead_process_left_and_nothing_else(tmp_path):
    script = (
        "import sys, pathlib; from workbench.base.files import partial_path\n"
        "(partial_path(pathlib.Path(sys.argv[1], 'bundle')) / 'inner').mkdir(parents=True)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    kept = {partial_path(tmp_path / "in use"), tmp_path / ".download.partial"}
    for path in kept:
        path.touch()
    write_atomically(tmp_path / "new", b"")
    assert set(tmp_path.iterdir()) == {*kept, tmp_path / "new"}


def test_what_another_machine_began_is_left_for_a_week(tmp_path):
    recent, old = (tmp_path / f".{name}.000000-1-01234567.partial" for name in ("recent", "old"))
    recent.touch()
    old.touch()
    os.utime(old, (0, 0))
    sweep(tmp_path)
    assert list(tmp_path.iterdir()) == [recent]


def test_a_file_that_is_written_again_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    mode = path.stat().st_mode
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode) == (b"new", mode)


def test_removing_a_link_spares_what_it_leads_to(tmp_path):
    (tmp_path / "folder" / "file").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "folder")
    remove(tmp_path / "link")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


def test_what_was_moved_into_a_folder_is_taken_back_if_the_last_file_fails(tmp_path):
    def fill():
        with staged_within(tmp_path, last="a") as partial:
            (partial / "z").mkdir(parents=True)
            (partial / "a").touch()
            (partial / "b").touch()

    (tmp_path / "a" / "in the way").mkdir(parents=True)
    with pytest.raises(InputError, match="Cannot write"):
        fill()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "in the way"]


def test_links_that_lead_in_a_circle_are_bad_input(workspace, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    workspace.set_source("sample:cartpole").result()
    for call in (
        lambda: workspace.save(loop / "p.wbproj"),
        workspace.set_source(loop / "network.onnx").result,
        workspace.set_data(calibration=loop).result,
        workspace.verify(loop).result,
    ):
        with pytest.raises(InputError, match="loop"):
            call()
