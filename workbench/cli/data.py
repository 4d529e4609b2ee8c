"""The command that chooses data."""

from pathlib import Path
from typing import Annotated, cast

from typer import Option

from workbench.cli.common import ProjectPath, opened, parse_pairs
from workbench.cli.terminal import Terminal
from workbench.data.dataset import PLACES, Purpose
from workbench.data.preprocessing import PRESETS, Preprocessing

_STEPS = f"Changes one step of the preprocessing: {', '.join(Preprocessing.model_fields)}. Can be repeated."


def data(
    terminal: Terminal,
    project: ProjectPath,
    calibration: Annotated[Path | None, Option(metavar="PATH", help=f"What int8 is fitted to: {PLACES}.")] = None,
    validation: Annotated[Path | None, Option(metavar="PATH", help="What engines are judged on, likewise.")] = None,
    preprocess: Annotated[str | None, Option(metavar="PRESET", help=f"One of {', '.join(PRESETS)}.")] = None,
    steps: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=_STEPS)] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Do without samples that are unreadable or not finite.")
    ] = False,
    answers: Annotated[
        str | None, Option(metavar="KIND", help="What agreement counts: auto, classes, pixels, boxes or values.")
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="SCORE", help="Boxes count from this score. At first 0.5.")
    ] = None,
    overlap: Annotated[
        float | None, Option(metavar="IOU", help="Boxes are suppressed above it. At first 0.45.")
    ] = None,
    anchors: Annotated[str | None, Option(metavar="FILE.npy", help="An SSD's anchors. '' takes them away.")] = None,
    class_names: Annotated[
        str | None, Option(metavar="FILE", help="For bundles: a name on each line, or JSON. '' takes them away.")
    ] = None,
    remove: Annotated[
        str | None, Option(metavar="WHICH", help="Do without the calibration or the validation data.")
    ] = None,
) -> None:
    """Choose the calibration and validation data, and how it is prepared and judged. With no options, show them."""
    edits = parse_pairs(steps)
    judging = {"answers": answers, "min_score": min_score, "overlap": overlap, "anchors": anchors}
    with opened(project) as workspace:
        if given := {key: value for key, value in judging.items() if value is not None}:
            terminal.wait(workspace.set_judging(given))
        if class_names is not None:
            terminal.wait(workspace.set_class_names(class_names or None))
        if remove is not None:
            workspace.remove_data(cast(Purpose, remove))  # It refuses any other word.
        chosen = terminal.wait(
            workspace.set_data(
                calibration=calibration, validation=validation, preprocess=preprocess, steps=edits, skip_bad=skip_bad
            )
        )
    for purpose, dataset in (("Calibration", chosen.calibration), ("Validation", chosen.validation)):
        terminal.say(f"{purpose}: {f'{dataset} in {dataset.location}' if dataset else 'none'}")
    if chosen.calibration_file:
        terminal.say(f"Ranges come from {chosen.calibration_file.location}")
    if chosen.has_images or edits or preprocess:
        terminal.say(f"Preprocessing ({chosen.preprocessing.preset}): {chosen.preprocessing.in_words()}")
    if names := chosen.class_names:
        terminal.say(f"Class names: {', '.join(names[:3])}{f' and {len(names) - 3} more' * (len(names) > 3)}")
    if given:
        found = chosen.judging
        terminal.say(f"Answers: {found.answers}. Boxes count from a score of {found.min_score:g}.")
    terminal.result(dict(chosen))
