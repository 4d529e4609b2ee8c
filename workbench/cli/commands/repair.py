"""Commands that find and repair blockers."""

from collections.abc import Sequence

from typer import Exit

from workbench import Workspace
from workbench.base import formatting
from workbench.cli.commands.common import ProjectPath, TargetName, opened
from workbench.cli.commands.edits import show_edits
from workbench.cli.declarations import command
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Finding, RepairReport


@command("net.wbproj --target c")
def check(terminal: Terminal, project: ProjectPath, target: TargetName) -> None:
    """List everything that blocks a target. Exits 1 if anything does."""
    with Workspace(project) as workspace:
        blockers = terminal.wait(workspace.check(target))
    show_blockers(terminal, blockers, target)
    terminal.result({"target": target, "blockers": blockers})
    raise Exit(1 if blockers else 0)


@command("net.wbproj --target c")
def repair(terminal: Terminal, project: ProjectPath, target: TargetName) -> None:
    """Apply each replacement that needs no answer. Exits 1 if blockers remain."""
    with opened(project) as workspace:
        report = terminal.wait(workspace.repair(target))
    show_repair(terminal, report, target)
    terminal.result({"target": target, "applied": report.applied, "blockers": report.blockers})
    raise Exit(1 if report.blockers else 0)


def show_blockers(terminal: Terminal, blockers: Sequence[Finding], target: str) -> None:
    terminal.say(
        f"{formatting.count(len(blockers), 'blocker')} for {target}:" if blockers else f"Nothing blocks {target}."
    )
    for finding in blockers:
        terminal.say(f"  {finding.layer} ({finding.op}): {finding.reason}")
        if finding.replacements:
            exact = " (exact: repair applies it)" * finding.is_automatic
            terminal.say(f"    Can be replaced with: {', '.join(finding.replacements)}{exact}")
    if not all(finding.is_automatic for finding in blockers):
        terminal.say("`workbench replace PROJECT LAYER` lists the settings. `workbench cut` leaves layers out.")


def show_repair(terminal: Terminal, report: RepairReport, target: str) -> None:
    show_edits(terminal, report.applied)
    show_blockers(terminal, report.blockers, target)
