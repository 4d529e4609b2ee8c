"""The command that shows what the network or an engine answers."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.cli.commands.common import Cluster, ProjectPath, opened, parse_pairs
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import shape_text
from workbench.viewmodel.predictions import Prediction, as_json, class_shares, class_title, number, share

_MOST_VALUES_SHOWN = 24


@command("net.wbproj photo.jpg", "net.wbproj --engine c-int8 --values 0,0,0.05,0")
def predict(
    terminal: Terminal,
    project: ProjectPath,
    files: Annotated[list[Path] | None, argument("[FILE]...", "Pictures, folders, tables or files of arrays.")] = None,
    values: Annotated[
        list[str] | None, option("NUMBERS", "One sample's values. Or NAME=NUMBERS, repeated for each input.")
    ] = None,
    engine: Annotated[str | None, option("NAME", "An engine of the project. The default is the network.")] = None,
    layer: Annotated[str | None, option("NAME", "Give this layer's output in the network.")] = None,
    threshold: Annotated[float | None, option("SCORE", "The least score of a box or of a pixel's class.")] = None,
    preprocess: Annotated[str | None, option("PRESET", "How to prepare these pictures.")] = None,
    steps: Annotated[list[str] | None, option("KEY=VALUE", "A setting of preprocessing.", "--set")] = None,
    columns: Annotated[str | None, option("A,B,...", "The columns of a table that go to the inputs.")] = None,
    cluster: Cluster = None,
) -> None:
    """Show the answer for pictures, arrays, a table or typed values."""
    given = _given(values or [])
    with opened(project, cluster) as workspace:
        job = workspace.predict(
            files or (),
            values=given,
            engine=engine,
            layer=layer,
            threshold=threshold,
            preprocess=preprocess,
            steps=parse_pairs(steps) or None,
            columns=columns,
        )
        found = terminal.wait(job)
    if terminal.as_json:
        terminal.result({"engine": engine, "samples": list(map(as_json, found))})
    elif all(each.kind in ("values", "embeddings") for each in found):
        _show_values(terminal, found)
    else:
        for place, each in enumerate(found):
            terminal.say("\n" * bool(place) + each.name, "bold")
            _show_answer(terminal, each)


def _given(values: list[str]) -> str | dict[str, str] | None:
    if any("=" in text.partition("dtype=")[0] for text in values):
        if len(named := parse_pairs(values, "NAME=NUMBERS")) == len(values):
            return named
    elif len(values) < 2:
        return values[0] if values else None
    raise InputError(
        "--values is repeated, and not once for each input.",
        "Write --values NAME=NUMBERS for each input. For several samples, give a table.",
    )


def _show_answer(terminal: Terminal, answer: Prediction) -> None:
    if answer.classes:
        terminal.table(["Class", "Score"], [[class_title(each.name), share(each.score)] for each in answer.classes], 1)
    elif answer.boxes:
        rows = [
            [
                class_title(box.name),
                share(box.score),
                *(f"{at:.0f}" for at in (box.left, box.top, box.right, box.bottom)),
            ]
            for box in answer.boxes
        ]
        terminal.table(["Class", "Score", "Left", "Top", "Right", "Bottom"], rows, 1)
    elif answer.mask is not None:
        shares = class_shares(answer.mask).items()
        terminal.table(
            ["Class", "Pixels"], [[class_title(answer.class_name(at)), share(each)] for at, each in shares], 1
        )
    else:
        terminal.say("No box." if answer.kind == "boxes" else "No class: its scores are NaN.")


def _show_values(terminal: Terminal, found: Sequence[Prediction]) -> None:
    for each in found:
        for name, array in each.outputs.items():
            shown = [
                number(item) if array.dtype.kind == "f" else str(item)
                for item in islice(array.flat, _MOST_VALUES_SHOWN)
            ]
            if array.size > len(shown):
                shown.append(f"… ({shape_text(array.shape)}: --json gives all {count(array.size, 'value')})")
            terminal.say(f"{each.name}: " * (len(found) > 1) + f"{name} = {', '.join(shown)}")
