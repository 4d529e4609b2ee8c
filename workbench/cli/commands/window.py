"""The command that opens the window."""

from importlib.metadata import distribution
from typing import Annotated

from typer import Exit, Option

from workbench.base.errors import WorkbenchError
from workbench.cli import interrupts
from workbench.cli.declarations import argument, command


@command("net.wbproj", "sample:digits")
def window(
    file: Annotated[str | None, argument("[FILE]", "A project or a network.")] = None,
    install: Annotated[
        bool, Option("--install-desktop-entry", help="Only add the window to the desktop's menu, on Linux.")
    ] = False,
) -> None:
    """Open the window. `workbench` and `workbench FILE` do the same."""
    interrupts.release()
    try:  # Found through its entry point, so that the core and its commands need no Qt.
        start = distribution("network-workbench").entry_points["workbench-window"].load()
    except ImportError as error:
        raise WorkbenchError(
            f"The window cannot start: {error}.",
            "Install Qt's system libraries, as `python3 bootstrap.py run` does. The other commands work without them.",
        ) from error
    raise Exit(start(["--install-desktop-entry"] if install else [] if file is None else [file]))
