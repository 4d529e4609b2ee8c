"""The command that compares two networks."""

from pathlib import Path
from typing import Annotated

from workbench.base.formatting import count
from workbench.cli.commands.common import TARGET_HELP, ProjectPath, Threads, opened
from workbench.cli.commands.validate import check_gallery, sample_lines
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import outputs
from workbench.viewmodel.comparing import Differences, figures_of
from workbench.viewmodel.gallery import comparison_gallery


@command("net.wbproj", "net.wbproj old.wbproj --gallery differ.html", "net.wbproj other.onnx --preprocess imagenet")
def compare(
    terminal: Terminal,
    project: ProjectPath,
    other: Annotated[
        str | None, argument("OTHER", "A project or a network's file. The default is the network before training.")
    ] = None,
    data: Annotated[str | None, option("PATH", "The samples. The default is the project's validation data.")] = None,
    preprocess: Annotated[
        str | None, option("PRESET", "The other network's preprocessing, or same for that of the project.")
    ] = None,
    class_names: Annotated[Path | None, option("FILE", "The names of the other network's classes.")] = None,
    part: Annotated[str | None, option("NAME", "Which network of the other's MAT-file.", "--network")] = None,
    target: Annotated[str, option("TARGET", f"What both are built for. {TARGET_HELP}")] = "ort-cpu",
    precision: Annotated[str, option("PRECISION", "What both are built in.")] = "fp32",
    threads: Threads = None,
    gallery: Annotated[Path | None, option("FILE.html", "Write a page of the samples on which they differ.")] = None,
) -> None:
    """Compare two networks on the same data: their accuracy, speed and size, and the samples on which they differ."""
    with opened(project) as workspace:
        check_gallery(gallery, workspace)
        job = workspace.compare(
            other,
            data=data,
            preprocess=preprocess,
            class_names=class_names,
            part=part,
            target=target,
            precision=precision,
            threads=threads,
        )
        found = terminal.wait(job)
        pictures = terminal.wait(workspace.differing_samples(found)) if gallery else ()
    terminal.say(found.sentence, "bold")
    for note in found.notes:
        terminal.say(note)
    terminal.say()
    terminal.table(["", *found.sides], figures_of(found), numbers_from=1)
    differences = Differences.between(found)
    if found.answers is not None:
        terminal.say(f"\nThey differ on {found.changed_count:,} of {count(found.samples, 'sample')}.")
    for line in sample_lines(differences):
        terminal.say(f"  {line}")
    if gallery is not None:
        outputs.write_output(gallery, outputs.GALLERY, comparison_gallery(found, pictures).encode())
        terminal.say(f"Wrote {gallery}.")
    shown = {each.index: each.change for each in differences.shown()}
    terminal.result(
        {"sentence": found.sentence, "more_accurate": found.more_accurate, "speed_up": found.speed_up}
        | found.model_dump(mode="json", exclude={"source"})
        | {"changed_samples": [each.changed(change=shown[each.index]) for each in found.changed_samples]}
    )
