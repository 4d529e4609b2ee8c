"""Commands for calibration, pins, and where the error comes from."""

from pathlib import Path
from typing import Annotated

from typer import Option

from workbench.base import formatting
from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, opened
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import DEFAULT_LOWER, DEFAULT_METHOD, LOWER_PRECISIONS, METHODS, PINS, outputs


@command("net.wbproj --method entropy", "net.wbproj --save ranges.json")
def calibrate(
    terminal: Terminal,
    project: ProjectPath,
    method: Annotated[
        str | None, option("METHOD", f"One of {', '.join(METHODS)}. At first it is {DEFAULT_METHOD}.")
    ] = None,
    save: Annotated[Path | None, option("FILE", "Write the result, as .json or as a .mat table.")] = None,
    load: Annotated[Path | None, option("FILE", "Use a saved result, or TensorRT's cache, in place of data.")] = None,
    unload: Annotated[bool, Option("--unload", help="Go back from a loaded file to the data.")] = False,
) -> None:
    """Find the range of each tensor on the calibration data, or take the ranges from a file."""
    with opened(project) as workspace:
        if save and workspace.project:
            outputs.check_output(save, outputs.CALIBRATION, workspace.project.recipe, *filter(None, [load]))
        if load or unload:
            terminal.wait(workspace.load_calibration(load))
        has_nothing = unload and workspace.project and workspace.project.recipe.calibration_key is None
        found = None if has_nothing else terminal.wait(workspace.calibrate(method))
        saved = terminal.wait(workspace.save_calibration(save)) if save and found else None
    if found is None:
        terminal.say("The project now has no calibration.")
        terminal.result({"method": None, "ranges": []})
        return
    tensors = formatting.count(len(found.ranges), "tensor")
    terminal.say(f"Loaded the ranges of {tensors} from {load}." if load else f"Calibrated {tensors} by {found.method}.")
    if saved:
        terminal.say(f"Wrote {save}.")
    ranges = [
        {"tensor": item.tensor, "layer": item.layer, "seen": item.limits["minmax"], "kept": item.limits[found.method]}
        for item in found.ranges
    ]
    terminal.result({"method": found.method, "ranges": ranges, "weights": found.weights})


@command("net.wbproj conv1 --to fp32", 'net.wbproj "head*" --remove')
def pin(
    terminal: Terminal,
    project: ProjectPath,
    layers: Annotated[list[str] | None, argument("[LAYER]...", "Names, which may have * in them.")] = None,
    to: Annotated[str | None, option("PRECISION", f"One of {', '.join(PINS)}.")] = None,
    remove: Annotated[bool, Option("--remove", help="Free the layers.")] = False,
) -> None:
    """Hold layers in a precision, in every engine below fp32. With no layers, list the pins."""
    if bool(layers) != ((to is not None) + remove == 1) or (to and remove):
        raise InputError(
            "Pinning takes layers, and either --to or --remove.", "For example: workbench pin PROJECT conv1 --to fp32"
        )
    with opened(project) as workspace:
        if layers:
            terminal.wait(workspace.pin(layers, to))
        pins = workspace.project.recipe.pins if workspace.project else {}
    if pins:
        terminal.table(["Layer", "Pinned to"], pins.items())
    else:
        terminal.say("No layer is pinned.")
    terminal.result({"pins": pins})


@command("net.wbproj --precision fp16")
def effects(
    terminal: Terminal,
    project: ProjectPath,
    precision: Annotated[str, option("PRECISION", f"One of {', '.join(LOWER_PRECISIONS)}.")] = DEFAULT_LOWER,
    target: Annotated[str | None, option("TARGET", "Whose int8 to measure. The default is ort-cpu's.")] = None,
) -> None:
    """Rank the layers by what the outputs lose when each alone is in a lower precision."""
    with opened(project) as workspace:
        found = terminal.wait(workspace.effects(precision, target=target))
    shares = found.shares
    terminal.say(f"Each layer alone in {found.precision}, on {formatting.count(found.samples, 'sample')}:")
    terminal.table(
        ["Layer", "Share of the error", "Signal to noise", "Largest error", "Multiply-adds"],
        [
            [
                *(effect.layer, formatting.percent(shares[effect.layer]), formatting.decibels(effect.snr_db)),
                *(formatting.error_size(effect.largest), formatting.scaled(effect.work)),
            ]
            for effect in found.layers
        ],
        numbers_from=1,
    )
    layers = [dict(effect) | {"share": shares[effect.layer], "snr_db": effect.snr_db} for effect in found.layers]
    terminal.result({"precision": found.precision, "samples": found.samples, "layers": layers})
