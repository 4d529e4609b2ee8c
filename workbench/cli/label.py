"""The command that names this machine in timings."""

from typing import Annotated

from typer import Argument, Option

from workbench.base.errors import InputError
from workbench.base.machine_label import machine_label, set_machine_label
from workbench.cli.terminal import Terminal


def label(
    terminal: Terminal,
    text: Annotated[str | None, Argument(metavar="[LABEL]", help="With none, this shows the present one.")] = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the default, which gives no name away.")] = False,
) -> None:
    """Show or set what timings call this machine, in all your projects."""
    if reset and text is not None:
        raise InputError("--reset takes no label.", "Give one of the two.")
    name = set_machine_label(text) if reset or text is not None else machine_label()
    terminal.say(f"Timings call this machine '{name}'.")
    terminal.result({"label": name})
