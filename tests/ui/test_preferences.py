import json

import pytest

from workbench_ui.preferences import Preferences


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_SETTINGS", str(path := tmp_path / "window.json"))
    return path


def test_a_change_keeps_what_another_window_has_written(path):
    path.write_text('{"theme": "dark", "details_width": "400"}')
    preferences = Preferences()
    assert (preferences.theme, preferences.details_width) == ("dark", 400)
    path.write_text('{"theme": "light"}')
    preferences.folder = "Données"
    preferences.wait_until_written()
    assert json.loads(path.read_text()) == {"theme": "light", "folder": "Données"}


@pytest.mark.parametrize(
    "content", [b"\xff[General]", b"[]", b'{"theme": 1, "geometry": "\xc3\xa9", "details_width": "x"}']
)
def test_a_damaged_file_gives_the_defaults(path, content):
    path.write_bytes(content)
    preferences = Preferences()
    assert (preferences.theme, preferences.details_width, preferences.geometry.isEmpty()) == ("system", 0, True)
