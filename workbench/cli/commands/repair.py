"""Commands that find blockers, and that edit the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from workbench import Workspace
from workbench.base import formatting
from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, Settings, TargetName, opened, parse_pairs
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Evidence, Finding, Offer, ProvedEdit, quoted
from workbench.viewmodel.ties import Tie, offer_in_words, tie_arguments

_Tensors = list[str] | None


@command("net.wbproj --target c")
def check(terminal: Terminal, project: ProjectPath, target: TargetName) -> None:
    """List everything that blocks a target. Exits 1 if anything does."""
    with Workspace(project) as workspace:
        blockers = terminal.wait(workspace.check(target))
        slow = terminal.wait(workspace.slow_layers(target))
        offered = terminal.wait(workspace.suggested_ties())
    show_blockers(terminal, blockers, target)
    if slow:
        terminal.say(f"{formatting.count(len(slow), 'layer')} will be slow:")
    for finding in slow:
        terminal.say(f"  {finding.layer} ({finding.op}): {finding.reason}")
    show_offered_ties(terminal, project, offered)
    terminal.result({"target": target, "blockers": blockers, "slow_layers": slow, "suggested_ties": offered})
    raise Exit(1 if blockers else 0)


@command("net.wbproj --target c")
def repair(terminal: Terminal, project: ProjectPath, target: TargetName) -> None:
    """Apply each replacement that needs no answer. Exits 1 if blockers remain."""
    with opened(project) as workspace:
        report = terminal.wait(workspace.repair(target))
    show_edits(terminal, report.applied)
    show_blockers(terminal, report.blockers, target)
    terminal.result({"target": target, "applied": report.applied, "blockers": report.blockers})
    raise Exit(1 if report.blockers else 0)


def show_offered_ties(terminal: Terminal, project: Path | str, ties: Sequence[Tie]) -> None:
    if ties:
        terminal.say(f"{offer_in_words(ties)} To have engines keep that:")
        terminal.say(f"  workbench state {quoted(project)} {' '.join(map(quoted, tie_arguments(ties)))}")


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


@command("net.wbproj scaling", "net.wbproj scaling --with affine --set scale=2,2 --set bias=0,1")
def replace(
    terminal: Terminal,
    project: ProjectPath,
    layer: Annotated[str, argument("LAYER", "The layer's name.")],
    replacement: Annotated[
        str | None, option("NAME", "The replacement. Leave it out to list those that fit.", "--with")
    ] = None,
    settings: Settings = None,
    all_of_kind: Annotated[bool, Option("--all", help="Do the same to every layer of its kind.")] = False,
) -> None:
    """Replace a layer, and compare the network's outputs before and after."""
    with opened(project) as workspace:
        if replacement is None:
            offers = terminal.wait(workspace.replacements(layer))
            raise InputError(f"Say with --with what is to replace '{layer}'. These fit it:", _listed(offers))
        evidence = terminal.wait(workspace.replace(layer, replacement, parse_pairs(settings), all_of_kind=all_of_kind))
        show_edits(terminal, workspace.edits[-1:])
    terminal.result({"layer": layer, "replacement": replacement, "evidence": evidence})


@command("net.wbproj --to logits")
def cut(
    terminal: Terminal,
    project: ProjectPath,
    inputs: Annotated[_Tensors, option("TENSOR", "A new input. Can be repeated.", "--from")] = None,
    outputs: Annotated[_Tensors, option("TENSOR", "A new output. Can be repeated.", "--to")] = None,
) -> None:
    """Start or end the network at inner tensors. A layer's name stands for its output."""
    with opened(project) as workspace:
        evidence = terminal.wait(workspace.cut(inputs=inputs or (), outputs=outputs or ()))
        show_edits(terminal, workspace.edits[-1:])
    terminal.result({"evidence": evidence})


@command("net.wbproj input_1 image")
def rename(
    terminal: Terminal,
    project: ProjectPath,
    old: Annotated[str, argument("OLD", "Its present name.")],
    new: Annotated[str, argument("NEW", "The name that it gets.")],
) -> None:
    """Rename an input or an output."""
    with opened(project) as workspace:
        evidence = terminal.wait(workspace.rename(old, new))
        show_edits(terminal, workspace.edits[-1:])
    terminal.result({"evidence": evidence})


@command("net.wbproj sr=16000", "net.wbproj token_type_ids=0 gains=1,0.5,0.5")
def constant(
    terminal: Terminal,
    project: ProjectPath,
    values: Annotated[list[str], argument("NAME=VALUE...", "An input, with one number or one for each element.")],
) -> None:
    """Make inputs constants. An If that then always takes one branch is replaced with that branch."""
    with opened(project) as workspace:
        evidence = terminal.wait(workspace.set_constants(parse_pairs(values, "NAME=VALUE")))
        show_edits(terminal, workspace.edits[-len(evidence) :])
    terminal.result({"evidence": evidence})


@command("net.wbproj", "net.wbproj --min-score 0.7 --overlap 0.3 --max-boxes 20")
def suppress(
    terminal: Terminal,
    project: ProjectPath,
    min_score: Annotated[float | None, option("SCORE", "A box counts as found from this score.")] = None,
    overlap: Annotated[float | None, option("SHARE", "Drop a box that overlaps a better one by more.")] = None,
    max_boxes: Annotated[int | None, option("COUNT", "How many rows the outputs have. At first 100.")] = None,
    anchors: Annotated[
        Path | None, option("FILE", "For an SSD that gives offsets: a centre and a size for each.")
    ] = None,
) -> None:
    """Add a detector's decoding and non-maximum suppression to its graph. What is left out is as it is judged."""
    with opened(project) as workspace:
        job = workspace.add_suppression(min_score=min_score, overlap=overlap, max_boxes=max_boxes, anchors=anchors)
        evidence = terminal.wait(job)
        show_edits(terminal, workspace.edits[-1:])
    terminal.result({"evidence": evidence})


@command("net.wbproj", "net.wbproj --edit 2")
def undo(
    terminal: Terminal,
    project: ProjectPath,
    edit: Annotated[int | None, option("NUMBER", "As inspect lists it. The default is the last.")] = None,
) -> None:
    """Take an edit out of the project, and replay the others. If a training came last, go back from that."""
    with opened(project) as workspace:
        assert workspace.project is not None
        network = workspace.project.recipe.network
        if edit is None and network.stages and network.trained_edits == len(network.edits):
            removed = str(terminal.wait(workspace.undo_training()) or "the training")
        else:
            removed = str(terminal.wait(workspace.remove_edit(edit)))
    terminal.say(f"Took out: {removed}.")
    terminal.result({"removed": removed})


@command("net.wbproj recorded.npz", "net.wbproj --remove")
def record(
    terminal: Terminal,
    project: ProjectPath,
    file: Annotated[Path | None, argument("[FILE]", "An .npz or .mat file.")] = None,
    remove: Annotated[bool, Option("--remove", help="Do without recorded outputs.")] = False,
) -> None:
    """Check the network against inputs and outputs recorded where it was trained. Exits 1 if they differ."""
    if remove == (file is not None):
        raise InputError(
            "record takes either a file or --remove.", "For example: workbench record PROJECT recorded.npz"
        )
    with opened(project) as workspace:
        evidence = terminal.wait(workspace.set_recording(file))
    terminal.say(verdict_line(evidence) if evidence else "The project has no recorded outputs now.")
    terminal.result({"evidence": evidence})
    raise Exit(1 if evidence and evidence.verdict == "different" else 0)


def verdict_line(evidence: Evidence | None) -> str:
    return f"{evidence.headline}. {evidence}" if evidence else ""


def show_edits(terminal: Terminal, edits: Sequence[ProvedEdit]) -> None:
    for item in edits:
        terminal.say(f"{item.edit}. {verdict_line(item.evidence)}".rstrip())


def _listed(offers: Sequence[Offer]) -> str:
    lines = []
    for offer in offers:
        lines.append(f"  {offer.name}: {offer.summary}{' Exact.' * offer.is_automatic}")
        for setting in offer.settings:
            value = setting.value[:40] or "|".join(setting.choices) or "..."
            lines.append(f"      --set {setting.name}={value}  {setting.description}")
    return "\n".join(lines)
