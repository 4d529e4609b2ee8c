"""The command that says which engine to ship."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.commands.common import Cluster, ProjectPath, Threads, opened
from workbench.cli.declarations import command
from workbench.cli.terminal import Terminal
from workbench.viewmodel import quoted
from workbench.viewmodel.advice import Advice, Remedy


@command("net.wbproj", "net.wbproj --apply")
def advise(
    terminal: Terminal,
    project: ProjectPath,
    apply: Annotated[bool, typer.Option("--apply", help="Carry out the remedy, and advise again.")] = False,
    threads: Threads = None,
    cluster: Cluster = None,
) -> None:
    """Say which engine to ship, after measuring those that have not been. Exits with 1 if there is none."""
    with opened(project, cluster) as workspace:
        found = terminal.wait(workspace.advise(apply=apply, threads=threads))
    show_advice(terminal, found, project)
    terminal.result(found.model_dump(mode="json"))
    if found.engine is None:
        raise typer.Exit(1)


def show_advice(terminal: Terminal, advice: Advice, project: Path) -> None:
    terminal.say(advice.sentence, "bold green" if advice.engine else "bold red" if advice.quality == "poor" else "bold")
    if advice.notes or advice.warnings:
        terminal.say(" ".join((*advice.notes, *advice.warnings)))
    for remedy in advice.remedies:
        terminal.say(f"{remedy.text}: workbench {_command_for(remedy, quoted(project))}")


def _command_for(remedy: Remedy, project: str) -> str:
    return {
        "measure": f"advise {project}",
        "add data": f"data {project} --validation PATH",
        "train": f"train {project} --for int8",
    }.get(remedy.kind, f"advise {project} --apply")
