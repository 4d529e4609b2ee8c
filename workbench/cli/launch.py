"""Opening the window, with none of the parser's imports in the way."""

from importlib.metadata import distribution

from workbench.base.errors import WorkbenchError
from workbench.cli import interrupts


def open_window(files: list[str]) -> int:
    """Returns its exit status, once it is closed."""
    interrupts.release()
    # Found through its entry point, so that the core and its commands need no Qt.
    try:
        start = distribution("network-workbench").entry_points["workbench-window"].load()
    except ImportError as error:
        raise WorkbenchError(
            f"The window cannot start: {error}.",
            "Install Qt's system libraries, as `python3 bootstrap.py run` does. The other commands work without them.",
        ) from error
    return int(start(files))
