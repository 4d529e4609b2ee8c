"""Commands that relink files, recover unsaved work, clean the cache and label this machine."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from workbench import Workspace
from workbench.base import formatting
from workbench.base.errors import InputError, WorkbenchError, unknown_name
from workbench.base.files import real_path
from workbench.cli.commands.common import ProjectPath, opened
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal, warn_of_state_folder
from workbench.viewmodel import Conflict, UnsavedWork, check_project_name

Preview = Annotated[bool, Option("--preview", help="Say what would be done, and change nothing.")]


@command("net.wbproj", "net.wbproj datasets")
def relink(
    terminal: Terminal,
    project: ProjectPath,
    place: Annotated[Path | None, argument("[PLACE]", "A folder to look in, or one of the files.")] = None,
    preview: Preview = False,
) -> None:
    """Find the files of a project that have moved, by their content. Exits with 1 if any is still missing."""
    with opened(project) as workspace:
        links = terminal.wait(workspace.relink(place, preview=preview))
    moved, missing = (len({x.location for x in links if x.state == state}) for state in ("moved", "missing"))
    if links:
        terminal.table(["File", "State", "Place"], [[x.role, x.state, x.found or x.location] for x in links])
        terminal.say()
    if moved:
        terminal.say(f"{'Would relink' if preview else 'Relinked'} {formatting.count(moved, 'file')}.", "green")
    if missing:
        terminal.say(
            f"{formatting.count(missing, 'file')} not found. Name a folder to look in, after the project.", "red"
        )
        terminal.say("For one with new content, use `workbench source` or `workbench data`.")
    elif not moved:
        terminal.say("Nothing is missing.")
    terminal.result({"files": links})
    if missing:
        raise Exit(1)


@command("", "1f3a9c07 -o net.wbproj")
def recover(
    terminal: Terminal,
    identifier: Annotated[str | None, argument("[ID]", "As the list gives it. With none, this lists them.")] = None,
    output: Annotated[
        Path | None, option("PROJECT", "A new project. The default is the work's own.", "--output", "-o")
    ] = None,
    discard: Annotated[bool, Option("--discard", help="Delete the unsaved work.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the project that --output names, if it exists.")] = False,
) -> None:
    """List the work that was left unsaved by a crash or by a save that failed, or save it."""
    works = {work.id: work for work in Workspace.unsaved()}
    if identifier is None:
        if output or discard:
            raise InputError("That needs the ID of some unsaved work.", "`workbench recover` lists them.")
        return _list(terminal, list(works.values()))
    if identifier not in works:
        raise unknown_name("unsaved work", identifier, works)
    work = works[identifier]
    if discard:
        if output:
            raise InputError("--discard saves nothing, so it takes no --output.", "Give one of the two.")
        work.discard()
        terminal.say(f"Discarded the unsaved work on {work.title}.")
        return terminal.result({"discarded": work.id})
    _check_output(work, output, force)
    with Workspace.recover(work) as workspace:
        try:
            path = terminal.wait(workspace.start_saving(output, force=force))
        except Conflict as error:
            raise WorkbenchError(error.problem, "To keep both, add -o with a new name.") from error
    terminal.say(f"Recovered into {path}.")
    return terminal.result({"project": str(path)})


@command("net.wbproj --preview")
def clean(terminal: Terminal, project: ProjectPath, preview: Preview = False) -> None:
    """Delete the engines and calibrations in a project's cache that none of its engines uses."""
    with Workspace(project) as workspace:
        size = terminal.wait(workspace.clean(preview=preview))
    freed = f"{'Would free' if preview else 'Freed'} {formatting.scaled(size, 'B')}."
    terminal.say(freed if size else "The cache holds nothing that is unused.")
    terminal.result({"bytes": size})


@command("", "lab-jetson", "--reset")
def label(
    terminal: Terminal,
    text: Annotated[str | None, argument("[LABEL]", "With none, this shows the present one.")] = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the default, which gives no name away.")] = False,
) -> None:
    """Show or set what timings call this machine, in all your projects."""
    if reset and text is not None:
        raise InputError("--reset takes no label.", "Give one of the two.")
    name = Workspace.set_machine_label(text) if reset or text is not None else Workspace.machine_label()
    terminal.say(f"Timings call this machine '{name}'.")
    terminal.result({"label": name})


def _list(terminal: Terminal, works: list[UnsavedWork]) -> None:
    warn_of_state_folder()
    if works:
        rows = [[x.id, f"{x.time.astimezone():%Y-%m-%d %H:%M}", str(x.path or x.title), x.last_change] for x in works]
        terminal.table(["ID", "Time", "Project", "Last change"], rows)
        terminal.say("\nSave one with `workbench recover ID [-o PROJECT]`, or delete it with --discard.")
    else:
        terminal.say("There is no unsaved work.")
    listed = [asdict(x) | {"path": x.path and str(x.path), "time": x.time.isoformat()} for x in works]
    terminal.result({"unsaved": listed})


def _check_output(work: UnsavedWork, output: Path | None, force: bool) -> None:
    if output is None:
        if work.path is None:
            raise InputError(f"The work on {work.title} was never saved.", "Name a project for it with -o.")
        return
    check_project_name(output)
    if output.exists() and real_path(output) != work.path and not force:
        raise InputError(f"{output} is already there.", "Choose another name, or add --force to replace it.")
