"""The command that chooses data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Option

from workbench import Workspace
from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, opened, parse_pairs
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import (
    ORIGINS,
    PLACES,
    PRESETS,
    BoxFormat,
    ClassOrder,
    Preprocessing,
    Purpose,
    separation_in_words,
)

_SET = f"Changes one setting of the preprocessing: {', '.join(Preprocessing.model_fields)}. Can be repeated."


@command(
    "net.wbproj --calibration photos/train --validation photos/test --preprocess imagenet", "net.wbproj --set order=bgr"
)
def data(
    terminal: Terminal,
    project: ProjectPath,
    calibration: Annotated[Path | None, option("PATH", f"What int8 is fitted to: {PLACES}.")] = None,
    validation: Annotated[Path | None, option("PATH", "What engines are judged on, likewise.")] = None,
    preprocess: Annotated[str | None, option("PRESET", f"One of {', '.join(PRESETS)}.")] = None,
    settings: Annotated[list[str] | None, option("KEY=VALUE", _SET, "--set")] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Do without samples that are unreadable or not finite.")
    ] = False,
    columns: Annotated[
        str | None, option("LIST", "A table's inputs, in order: headings or numbers from 1, such as x,v,3-5.")
    ] = None,
    class_order: Annotated[
        str | None, option("ORDER", f"How labels are numbered: {', '.join(get_args(ClassOrder))}.")
    ] = None,
    crop: Annotated[
        bool | None, Option("--crop/--no-crop", help="Crop or repeat arrays of other lengths than the input's.")
    ] = None,
    answers: Annotated[
        str | None, option("KIND", "What agreement counts: auto, classes, pixels, boxes, embeddings or values.")
    ] = None,
    min_score: Annotated[float | None, option("SCORE", "Boxes count from this score. At first 0.5.")] = None,
    overlap: Annotated[float | None, option("IOU", "Boxes are suppressed above it. At first 0.45.")] = None,
    anchors: Annotated[str | None, option("FILE.npy", "An SSD's anchors. '' takes them away.")] = None,
    box_format: Annotated[
        str | None, option("FORMAT", f"A detector's boxes: {', '.join(get_args(BoxFormat))}.")
    ] = None,
    class_names: Annotated[
        str | None, option("FILE", "In the network's order: a name on each line, or JSON. '' takes them away.")
    ] = None,
    remove: Annotated[str | None, option("WHICH", "Do without the calibration or the validation data.")] = None,
) -> None:
    """Choose the calibration and validation data, and how it is prepared and judged. With no options, show them."""
    edits = parse_pairs(settings)
    judging = {"answers": answers, "min_score": min_score, "overlap": overlap, "anchors": anchors}
    with opened(project) as workspace, _all_or_nothing(workspace):
        if given := {key: value for key, value in judging.items() if value is not None}:
            terminal.wait(workspace.set_judging(given))
        if remove is not None:
            workspace.remove_data(cast(Purpose, remove))  # It refuses any other word.
        if class_names is not None:
            terminal.wait(workspace.set_class_names(class_names or None))
        chosen = terminal.wait(
            workspace.set_data(
                calibration=calibration,
                validation=validation,
                preprocess=preprocess,
                steps=edits,
                skip_bad=skip_bad,
                columns=columns,
                class_order=class_order,
                crop=crop,
                box_format=box_format,
            )
        )
    for purpose, dataset in (("Calibration", chosen.calibration), ("Validation", chosen.validation)):
        terminal.say(f"{purpose}: {f'{dataset} in {dataset.location}' if dataset else 'none'}")
    if chosen.validation and chosen.validation.held_out:
        terminal.say(separation_in_words(chosen.calibration, chosen.validation))
    if chosen.calibration_file:
        terminal.say(f"Ranges come from {chosen.calibration_file.location}")
    if chosen.knows_preprocessing or edits:
        terminal.say(f"Preprocessing ({chosen.preprocessing.preset}): {chosen.preprocessing.in_words()}")
        if origin := ORIGINS.get(chosen.preprocessing_origin):
            terminal.say(f"  {origin}")
    if chosen.judging.box_format != "auto":
        terminal.say(f"Box format: {chosen.judging.box_format}")
    if names := chosen.class_names:
        terminal.say(f"Class names: {', '.join(names[:3])}{f' and {len(names) - 3} more' * (len(names) > 3)}")
    if given:
        found = chosen.judging
        terminal.say(f"Answers: {found.answers}. Boxes count from a score of {found.min_score:g}.")
    terminal.result(dict(chosen))


@contextmanager
def _all_or_nothing(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except InputError:
        while workspace.undo_name:
            workspace.undo()
        raise
