"""The commands that write the report, and one chart."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli.common import ProjectPath
from workbench.cli.terminal import Terminal
from workbench.workspace.report.catalogue import CHARTS
from workbench.workspace.workspace import Workspace


def report(
    terminal: Terminal,
    project: ProjectPath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.html", help="The default is PROJECT-report.html.")
    ] = None,
) -> None:
    """Write one HTML file with the edits, accuracy, charts, explanations and environment. It measures nothing."""
    with Workspace(project) as workspace:
        path = terminal.wait(workspace.report(output or project.with_name(f"{project.stem}-report.html")))
    terminal.say(f"Wrote {path}.")
    terminal.result({"path": str(path)})


def chart(
    terminal: Terminal,
    project: ProjectPath,
    name: Annotated[str, Argument(metavar="CHART", help=f"One of {', '.join(CHARTS)}.", show_default=False)],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="An .svg picture, or a .csv of its data.")],
    engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this engine. Can be repeated, as for layers side by side.")
    ] = None,
    history: Annotated[bool, Option("--history", help="Add results from other machines and earlier builds.")] = False,
) -> None:
    """Write one of the Measure page's charts as SVG, or its data as CSV."""
    with Workspace(project) as workspace:
        path = terminal.wait(workspace.save_chart(name, output, engines=engine or (), history=history))
    terminal.say(f"Wrote {path}.")
    terminal.result({"path": str(path)})
