"""The details of the Precision page: of the calibration and the pins, or of the selected layer."""

from collections.abc import Mapping

from workbench.base import formatting
from workbench.viewmodel import (
    DEFAULT_METHOD,
    FORMATS,
    METHODS,
    PINS,
    CalibrationFile,
    Effects,
    LayerInfo,
    Precision,
    TensorRange,
)
from workbench_ui import dialogs
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.precision.histogram import Histogram
from workbench_ui.pages.precision.range_table import span_text
from workbench_ui.widgets.advanced import Advanced
from workbench_ui.widgets.controls import ElidedLabel, IconButton, button, combo, enable, label, term
from workbench_ui.widgets.layout import Part, form, row

_METHODS = {
    "minmax": "Keeps every value that was seen. One outlier makes the scale coarse.",
    "percentile": "Clips the rarest 0.001% of the values on each side.",
    "entropy": "Clips where the rounded values lose the least information.",
    "mse": "Clips where rounding and clipping make the least squared error. Clipping counts for more.",
}
_HOW_TO_PIN = "None. If accuracy falls short, rank the layers, select the worst, and pin it to a wider precision."
_SAVED = "JSON (*.json);;MATLAB table (*.mat)"
_LOADED = "Calibration results (*.json *.mat *.cache *.table *.calib)"
_FREE = "Not pinned"
_MOST_PINS_LISTED = 30


def describe_precision(page: Page, precision: Precision, why_not: str | None) -> None:
    """`why_not` says why the project cannot be calibrated now."""
    details, workspace, recipe = page.details, page.document.workspace, page.document.project.recipe
    details.begin(precision, FORMATS[precision].description)
    if not recipe.pins:
        details.section("Pinned layers", label(_HOW_TO_PIN, tone="muted", wrap=True))
    details.facts("Pinned layers", list(recipe.pins.items())[:_MOST_PINS_LISTED])
    if (unlisted := len(recipe.pins) - _MOST_PINS_LISTED) > 0:
        details.remarks("muted", f"And {unlisted:,} more.")
    if recipe.pins:
        details.add(row(button("Unpin all", lambda: page.start(workspace.pin(list(recipe.pins), None))), None))
    method = combo(METHODS, recipe.calibration_method, lambda chosen: page.start(workspace.calibrate(chosen)))
    enable(method, why_not)
    advice = label(_METHODS[recipe.calibration_method], tone="muted", wrap=True)

    def save() -> None:
        if path := dialogs.ask_name(
            page, "Save the calibration", page.document.suggested_path("-calibration.json"), _SAVED
        ):
            page.start(workspace.save_calibration(path))

    def load() -> None:
        if path := dialogs.ask_existing(page, "Load a calibration result file", _LOADED):
            page.start(workspace.load_calibration(path))

    save_button = button("Save…", save)
    enable(save_button, why_not, "As JSON, or as a MAT-file with MATLAB's table.")
    load_button = button("Load…", load)
    enable(load_button, None, "A saved result, MATLAB's table or TensorRT's cache. It takes the place of data.")
    parts: list[Part] = [form([("Method", method)]), advice, term("Calibration result file", "heading")]
    parts.append(row(save_button, load_button, None, gap=6))
    if file := recipe.data.calibration_file:
        unload = IconButton("close", "Stop using this file", lambda: page.start(workspace.load_calibration(None)))
        parts.append(row(ElidedLabel(f"In use: {file.title}", middle=True), None, unload))
    fold = Advanced(*parts)
    fold.show_changes(["Method"] * (recipe.calibration_method != DEFAULT_METHOD) + ["Calibration file"] * bool(file))
    # The panel is filled anew after each change, and the fold stays as the user left it.
    fold.set_open(bool(page.property("is_advanced")))
    fold.toggle.toggled.connect(lambda is_open: page.setProperty("is_advanced", is_open))
    details.add(12, fold)


def describe_layer(
    page: Page,
    layer: LayerInfo,
    calibration: CalibrationFile | None,
    results: Mapping[str, TensorRange],
    effects: Effects | None,
) -> None:
    details, document = page.details, page.document
    details.begin(layer.name, " · ".join(filter(None, (layer.op, layer.detail))))
    pin = combo([_FREE, *PINS], document.project.recipe.pins.get(layer.name, _FREE))
    pin.textActivated.connect(lambda to: page.start(document.workspace.pin(layer.name, None if to == _FREE else to)))
    enable(pin, None, "Holds this layer in a precision, in every engine below fp32.")
    details.add(6, form([("Pin to", pin)]))
    if layer.name in document.project.recipe.pins:
        details.add(row(button("Unpin", lambda: page.start(document.workspace.pin(layer.name, None))), None))
    if effects and (effect := next((each for each in effects.layers if each.layer == layer.name), None)):
        facts = [
            ("Rank", f"{effects.layers.index(effect) + 1} of {len(effects.layers)}"),
            ("Share of all layers’ error", formatting.percent(effects.shares[layer.name])),
            ("Signal to noise", formatting.decibels(effect.snr_db)),
            ("Largest output error", formatting.error_size(effect.largest)),
        ]
        details.facts(f"With only this layer in {effects.precision}", facts)
    if calibration is not None:
        read = next(
            (found for found in calibration.ranges for tensor in layer.inputs[:1] if found.tensor == tensor.name), None
        )
        for heading, found in (("Input", read), ("Output", results.get(layer.name))):
            if found is not None:
                picture = [Histogram(found, calibration.method)] if found.histogram else []
                details.section(f"{heading}: int8 covers {span_text(found.limits[calibration.method])}", *picture)
        own = (found for found in calibration.weights if found.layer == layer.name)
        details.facts("Parameters", [(found.part, span_text((found.low, found.high))) for found in own])
    details.add(8, row(button("Close these details", lambda: document.select(None)), None))
