"""The commands that choose data, and that list its samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Option

from workbench import Workspace
from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, opened, parse_pairs
from workbench.cli.declarations import command, option
from workbench.cli.terminal import Terminal, warn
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
from workbench.viewmodel.data import USUAL_COUNT, cell_text, parse_ranges, ranges_in_words

_SET = f"Changes one setting of the preprocessing: {', '.join(Preprocessing.model_fields)}. Can be repeated."
_RANGE = "To make up one value or a whole input. With no name, those that have no finite limits. Can be repeated."
_MOST_CELLS, _MOST_CLASSES = 12, 20


@command(
    "net.wbproj --calibration photos/train --validation photos/test --preprocess imagenet",
    "net.wbproj --calibration photos --hold-out 0.2",
    "net.wbproj --make-up --range -1:1",
    "net.wbproj --set order=bgr",
)
def data(
    terminal: Terminal,
    project: ProjectPath,
    calibration: Annotated[Path | None, option("PATH", f"What int8 is fitted to: {PLACES}.")] = None,
    validation: Annotated[Path | None, option("PATH", "What engines are judged on, likewise.")] = None,
    hold_out: Annotated[
        float | None, option("SHARE", "Validate on this share of the calibration data, such as 0.2, from each class.")
    ] = None,
    make_up: Annotated[
        bool, Option("--make-up", help="For a policy with no data: make up observations within the agent's limits.")
    ] = False,
    ranges: Annotated[list[str] | None, option("[NAME=]LOW:HIGH", _RANGE, "--range")] = None,
    count: Annotated[int | None, option("N", f"How many to make up. At first {USUAL_COUNT}.")] = None,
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
    named_ranges, default = parse_ranges(ranges or ())
    if not make_up and (ranges or count is not None):
        raise InputError("--range and --count are for observations that are made up.", "Add --make-up.")
    if make_up and calibration is not None:
        raise InputError("The calibration data can be given or made up, but not both.", "Leave one out.")
    judging = {"answers": answers, "min_score": min_score, "overlap": overlap, "anchors": anchors}
    with opened(project) as workspace, _all_or_nothing(workspace):
        if given := {key: value for key, value in judging.items() if value is not None}:
            terminal.wait(workspace.set_judging(given))
        if remove is not None:
            workspace.remove_data(cast(Purpose, remove))  # It refuses any other word.
        if class_names is not None:
            terminal.wait(workspace.set_class_names(class_names or None))
        if make_up:
            number = USUAL_COUNT if count is None else count
            terminal.wait(workspace.make_up_data(named_ranges, default=default, count=number))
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
                hold_out=hold_out,
            )
        )
    for purpose, dataset in (("Calibration", chosen.calibration), ("Validation", chosen.validation)):
        place = f" in {dataset.location}" if dataset and not dataset.is_made_up else ""
        terminal.say(f"{purpose}: {dataset or 'none'}{place}")
    if chosen.calibration and chosen.calibration.is_made_up:
        terminal.say(f"Made up from {ranges_in_words(chosen.calibration)}.")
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


@command("net.wbproj", "net.wbproj --of calibration --class daisy --start 20")
def samples(
    terminal: Terminal,
    project: ProjectPath,
    of: Annotated[
        str | None, option("WHICH", "calibration or validation. At first, validation if it has that.")
    ] = None,
    of_class: Annotated[str | None, option("NAME", "Only those of this class, by name or number.", "--class")] = None,
    start: Annotated[int, option("N", "How many to pass over first.")] = 0,
    count: Annotated[int, option("N", "How many to list.")] = 20,
) -> None:
    """List the samples of the project's data, and count those of each class."""
    with opened(project) as workspace:
        assert workspace.project is not None
        purpose = cast(Purpose, of or ("validation" if workspace.project.recipe.data.validation else "calibration"))
        classes = terminal.wait(workspace.count_classes(purpose))
        listed = terminal.wait(workspace.list_samples(purpose, start=start, count=count, of_class=of_class))
    if classes and of_class is None:
        largest = sorted(classes, key=lambda each: -each.count) if len(classes) > _MOST_CLASSES else classes
        terminal.table(["Class", "Samples"], [[each.name, f"{each.count:,}"] for each in largest[:_MOST_CLASSES]], 1)
        if len(classes) > _MOST_CLASSES:
            terminal.say(f"These are the {_MOST_CLASSES} largest of {len(classes):,} classes. --json has them all.")
        terminal.say()
    headings = listed.headings[:_MOST_CELLS]
    rows = [
        [each.name, *[each.class_name] * bool(classes), *map(cell_text, each.cells[: len(headings)])]
        for each in listed.samples
    ]
    if rows:
        terminal.table(["Sample", *["Class"] * bool(classes), *headings], rows, 1 + bool(classes))
    shown = f"{start + 1:,} to {start + len(rows):,}" if rows else "none"
    columns = len(listed.headings) + listed.more_columns
    cut = f", and {len(headings)} of their {columns:,} columns" * (columns > len(headings))
    terminal.say(f"Showing {shown} of {listed.total:,} {purpose} samples{cut}.")
    for each in (each for each in listed.samples if each.remark):
        warn(f"{each.name}: {each.remark}")
    keys = {"index", "name", "label", "class_name", "cells", "remark"}
    found = [each.model_dump(include=keys) for each in listed.samples]
    terminal.result(dict(listed) | {"data": purpose, "classes": classes, "samples": found})


@contextmanager
def _all_or_nothing(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except InputError:
        while workspace.undo_name:
            workspace.undo()
        raise
