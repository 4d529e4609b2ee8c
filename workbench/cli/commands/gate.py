"""The command that checks a project against a baseline, to catch regressions in CI."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from workbench import Workspace
from workbench.base import formatting
from workbench.base.errors import InputError
from workbench.cli.commands.common import Cluster, ProjectPath
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal, print_error
from workbench.viewmodel import DEFAULT_LATENCY_TOLERANCE, Baseline, GateReport


@command("net.wbproj --baseline baseline.json --save", "net.wbproj --baseline baseline.json --junit gate.xml")
def gate(
    terminal: Terminal,
    project: ProjectPath,
    baseline: Annotated[Path, option("FILE", "One that --save wrote, or a copy of a measured project.")],
    save: Annotated[
        bool, Option("--save", help="Measure the engines and write the baseline, comparing nothing.")
    ] = False,
    junit: Annotated[Path | None, option("FILE.xml", "Write the checks as JUnit XML.")] = None,
    markdown: Annotated[Path | None, option("FILE.md", "Write the checks as a Markdown table.")] = None,
    latency_tolerance: Annotated[
        float, option("PERCENT", "How much slower a changed engine may be.")
    ] = DEFAULT_LATENCY_TOLERANCE,
    strict: Annotated[bool, Option("--strict", help="Fail where a check cannot be made.")] = False,
    threads: Annotated[
        int | None, option("COUNT", "With --save: threads for engines on the CPU. The gate uses the same.")
    ] = None,
    cluster: Cluster = None,
) -> None:
    """Fail if accuracy, latency or memory is worse than a baseline, or an edit is unverified. Changes no project."""
    if save and (junit or markdown or strict):
        raise InputError("--save compares nothing, so it has no checks to report.", "Run the gate again without it.")
    if threads is not None and not save:
        raise InputError("The gate times each engine on the threads of its baseline.", "Give --threads with --save.")
    with Workspace(project, cluster=cluster) as workspace:
        if save:
            return _show_saved(terminal, terminal.wait(workspace.save_baseline(baseline, threads=threads)), baseline)
        job = workspace.gate(
            baseline, junit=junit, markdown=markdown, latency_tolerance=latency_tolerance, strict=strict
        )
        return _show_report(terminal, terminal.wait(job))


def _show_saved(terminal: Terminal, saved: Baseline, path: Path) -> None:
    measured = [engine.name for engine in saved.engines if engine.latency]
    terminal.say(f"Wrote {path}, with {formatting.count(len(measured), 'engine')}: {', '.join(measured)}.")
    terminal.result({"saved": str(path), "engines": [{"name": name} for name in measured]})


def _show_report(terminal: Terminal, report: GateReport) -> None:
    terminal.table(
        ["Result", "Subject", "Check", "Baseline", "Now", "Detail"],
        [[each.outcome, each.subject, each.kind, each.baseline, each.now, each.detail] for each in report.checks],
    )
    terminal.say(f"\n{report.headline}", "bold green" if report.passed else "bold red")
    terminal.result({"passed": report.passed, "summary": report.headline, "checks": report.checks})
    for check in report.having("failed"):
        print_error(f"Failed: {check.subject} ({check.kind}). {check}", "red")
    if not report.passed:
        raise Exit(1)
