"""The commands that write the report, and one chart."""

from pathlib import Path
from typing import Annotated

from typer import Option

from workbench import Workspace
from workbench.cli.commands.common import ProjectPath
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import CHARTS


@command("net.wbproj -o report.html")
def report(
    terminal: Terminal,
    project: ProjectPath,
    output: Annotated[Path | None, option("FILE.html", "The default is PROJECT-report.html.", "--output", "-o")] = None,
) -> None:
    """Write one HTML file with the edits, accuracy, charts, explanations and environment. It measures nothing."""
    output = output or project.with_name(f"{project.stem}-report.html")
    with Workspace(project) as workspace:
        path = terminal.wait(workspace.report(output))
    terminal.say(f"Wrote {output}.")
    terminal.result({"path": str(path)})


@command("net.wbproj latency -o latency.svg")
def chart(
    terminal: Terminal,
    project: ProjectPath,
    name: Annotated[str, argument("CHART", f"One of {', '.join(CHARTS)}.")],
    output: Annotated[Path, option("FILE", "An .svg picture, or a .csv of its data.", "--output", "-o")],
    engine: Annotated[
        list[str] | None, option("NAME", "Only this engine. Can be repeated, as for layers side by side.")
    ] = None,
    history: Annotated[bool, Option("--history", help="Add results from other machines and earlier builds.")] = False,
) -> None:
    """Write one of the Measure page's charts as SVG, or its data as CSV."""
    with Workspace(project) as workspace:
        path = terminal.wait(workspace.save_chart(name, output, engines=engine or (), history=history))
    terminal.say(f"Wrote {output}.")
    terminal.result({"path": str(path)})
