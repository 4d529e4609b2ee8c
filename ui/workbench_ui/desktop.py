"""The entry in a Linux desktop's menu of applications, with its icon and the file type of projects."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_data_path

from workbench import WorkbenchError
from workbench.base.files import write_atomically
from workbench_resources import RESOURCES

NAME = "network-workbench"


def why_not() -> str | None:
    return None if sys.platform == "linux" else "Desktop entries are for Linux."


def install() -> Path:
    """For this user and this Python. Returns the entry's file."""
    if reason := why_not():
        raise WorkbenchError(reason, "Make a shortcut to the program workbench-window.")
    share = user_data_path()
    entry = share / "applications" / f"{NAME}.desktop"
    text = (RESOURCES / "desktop" / entry.name).read_text("utf-8").replace("@PYTHON@", _quoted(sys.executable))
    for path, content in (
        (share / "icons/hicolor/scalable/apps" / f"{NAME}.svg", (RESOURCES / "icons" / "app.svg").read_bytes()),
        (share / "mime/packages" / f"{NAME}.xml", (RESOURCES / "desktop" / f"{NAME}.xml").read_bytes()),
        (entry, text.encode()),
    ):
        write_atomically(path, content)
    for program, folder in (("update-mime-database", share / "mime"), ("update-desktop-database", entry.parent)):
        if shutil.which(program):
            subprocess.run([program, folder], capture_output=True, check=False)
    return entry


def _quoted(path: str) -> str:
    """An argument of Exec is escaped twice: within its quotes, and then as a string of the file."""
    inner = re.sub(r'["`$\\]', r"\\\g<0>", path)
    return '"' + inner.replace("\\", "\\\\").replace("%", "%%") + '"'
