"""The command that compares engines with the fp32 network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from workbench import Workspace
from workbench.base import formatting
from workbench.cli.commands.common import Cluster, Engines, ProjectPath, engine_keys, opened
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Accuracy, Engine, outputs
from workbench.viewmodel.comparing import Differences
from workbench.viewmodel.gallery import gallery_of

_CHANGES_SHOWN = 3
_STYLES = {"good": "green", "fair": "yellow", "poor": "bold red", "unchecked": ""}


@command("net.wbproj", "net.wbproj --engine c-int8 --gallery changed.html")
def validate(
    terminal: Terminal,
    project: ProjectPath,
    names: Engines = None,
    gallery: Annotated[Path | None, option("FILE.html", "Write a page of the samples whose answer changed.")] = None,
    cluster: Cluster = None,
) -> None:
    """Compare engines with the fp32 network."""
    with opened(project, cluster) as workspace:
        check_gallery(gallery, workspace)
        jobs = [workspace.validate(name) for name in dict.fromkeys(names)] if names else [workspace.validate()]
        engines = [engine for job in jobs for engine in terminal.wait(job)]
        shown = [(each, terminal.wait(workspace.changed_samples(each.name))) for each in engines if gallery]
    show_accuracy(terminal, engines)
    for each in engines:
        terminal.say()
        show_grade(terminal, each)
        for line in _details(each.accuracy) if each.accuracy else ():
            terminal.say(f"  {line}")
    if gallery is not None:
        outputs.write_output(gallery, outputs.GALLERY, gallery_of(shown).encode())
        terminal.say(f"Wrote {gallery}.")
    terminal.result({"engines": [engine_keys(each) | dict(each.accuracy or ()) for each in engines]})


def check_gallery(path: Path | None, workspace: Workspace) -> None:
    if path is not None:
        outputs.check_suffix(path, "page", (".html", ".htm"))
        outputs.check_output(path, outputs.GALLERY, workspace.project.recipe if workspace.project else None)


def sample_lines(differences: Differences) -> list[str]:
    """The first few that changed, or the worst few."""
    shown = differences.most_telling[:_CHANGES_SHOWN]
    return [f"{each.name}: {each.change}" + f", labelled {each.label}" * bool(each.label) for each in shown]


def show_grade(terminal: Terminal, engine: Engine) -> None:
    grade = engine.grade
    terminal.say(f"{engine.name} is {grade.quality}. {grade.reason}", _STYLES[grade.quality])


def show_accuracy(terminal: Terminal, engines: Sequence[Engine]) -> None:
    terminal.table(
        ["Engine", "Quality", "Data", "Agreement", "Top-1", "Top-5", "Top-1 of fp32", "Largest error"],
        [
            [
                engine.name,
                engine.grade.quality,
                f"{found.samples} {found.data} samples",
                formatting.agreement(found.agreement),
                *map(formatting.percent, (found.top1, found.top5, found.reference_top1)),
                formatting.error_size(found.largest_error),
            ]
            for engine in engines
            if (found := engine.accuracy)
        ],
        numbers_from=3,
    )


def _details(accuracy: Accuracy) -> list[str]:
    lines = []
    if accuracy.drift:
        lines.append(str(accuracy.drift))
    if len(points := accuracy.by_size) > 1:
        at = max(points, key=lambda point: point.value)
        lines.append(f"Over sizes from {points[0]} to {points[-1]}, the error is largest at {at}.")
    if boxes := accuracy.boxes:
        lines.append(
            f"Keeps {boxes.kept:,} of {formatting.count(boxes.reference, 'box', 'boxes')}, and adds {boxes.added:,}."
        )
    if accuracy.changed_count:
        first = "; ".join(f"{item.name} ({item.change})" for item in Differences.of(accuracy).shown()[:_CHANGES_SHOWN])
        lines.append(f"Changed on {formatting.count(accuracy.changed_count, 'sample')}, such as {first}.")
    for output in (output for output in accuracy.outputs if output.snr_db is not None or output.other_sizes):
        worst = output.worst_channel if accuracy.answers != "classes" else None
        channel = (
            "" if worst is None else f", and {formatting.decibels(output.channel_snr_db[worst])} in channel {worst}"
        )
        sizes = (
            f" It has another size on {formatting.count(output.other_sizes, 'sample')}." if output.other_sizes else ""
        )
        lines.append(f"'{output.name}': signal to noise {formatting.decibels(output.snr_db)}{channel}.{sizes}")
    return lines
