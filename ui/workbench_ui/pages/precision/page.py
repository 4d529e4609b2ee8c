"""The Precision page: which arithmetic the next engine uses, what int8 keeps, and where its error comes from."""

import math
from functools import partial

from workbench import Job
from workbench.base import formatting
from workbench.viewmodel import (
    DEFAULT_LOWER,
    FORMATS,
    LOWER_PRECISIONS,
    PRECISIONS,
    CalibrationFile,
    Effects,
    Precision,
    TensorRange,
)
from workbench.viewmodel.precision import current_calibration, current_effects, results_by_layer
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.canvas.items import Heat
from workbench_ui.document import Document
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.precision.details import describe_layer, describe_precision, targets_of
from workbench_ui.pages.precision.range_table import RangeTable
from workbench_ui.widgets.controls import ElidedLabel, Tile, button, enable, label, set_help
from workbench_ui.widgets.layout import Grow, add_to, card, column, row
from workbench_ui.widgets.messages import EmptyState

_NO_DATA = "Add calibration data on the Data page, or load a calibration result file."
_READY = "Ready to calibrate", "Calibrate runs the data through the network, and finds the range of each layer."
_HEAT_SPAN_DB = 15  # A layer whose error is this far below the worst one's is drawn cold.


class PrecisionPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Precision")
        self._calibration: CalibrationFile | None = None
        self._results: dict[str, TensorRange] = {}
        self._asked_for: object = None
        self._reading: Job[CalibrationFile | None] | None = None
        self.tiles = {
            precision: self._tile(precision) for precision in sorted(PRECISIONS, key=lambda name: -FORMATS[name].bits)
        }
        self.table, self.canvas = RangeTable(), Canvas(document)
        self.table.chosen.connect(lambda layer: document.select(("layer", layer)))
        self._ranges = card(self.table, pad=5)
        self._add_data = button("Add data for int8", lambda: self.leads_to.emit("Data"))
        self._calibrate = button("Calibrate for int8", self._start_calibration)
        self._empty = EmptyState("tune-variant", "", "", self._add_data, self._calibrate)
        self._rank = button("Rank layers", lambda: self.start(document.workspace.effects(self._ranked_precision)))
        self._show_map = button("Heat map", self.refresh)
        self._show_map.setCheckable(True)
        set_help(self._show_map, "Show the graph, with each layer tinted by its effect. Any layer can be pinned there.")
        add_to(self.tools, self._show_map, self._rank)
        add_to(self.body, row(*map(Grow, self.tiles.values()), gap=8))
        add_to(self.body, *map(Grow, (self._ranges, self.canvas, self._empty)))

    @property
    def _ranked_precision(self) -> Precision:
        return self.document.precision if self.document.precision in LOWER_PRECISIONS else DEFAULT_LOWER

    def refresh(self) -> None:
        document, recipe = self.document, self.document.project.recipe
        self._fetch_calibration()
        calibration, effects = self._calibration, current_effects(document.project, self._ranked_precision)
        has_source, needs_calibration = recipe.calibration_key is not None, FORMATS[document.precision].is_quantized
        why_not = "It is being worked on." if self.is_busy else None if has_source else _NO_DATA
        self.tiles[document.precision].setChecked(True)
        shows_map = self._show_map.isChecked() and document.summary is not None
        self.canvas.setVisible(shows_map)
        self._ranges.setVisible(not shows_map and calibration is not None)
        self._empty.setVisible(not shows_map and calibration is None)
        self._add_data.setVisible(not has_source)
        self._calibrate.setVisible(has_source)
        enable(self._calibrate, why_not)
        self._rank.setVisible(effects is None)
        enable(
            self._rank, why_not, f"Measure what the outputs lose when each layer alone is in {self._ranked_precision}."
        )
        if shows_map:
            self.canvas.refresh()
            self.canvas.show_heat(_heat_of(effects, recipe.pins))
        elif calibration is not None:
            self.table.show_ranges(calibration, self._results, effects, recipe.pins)
            self.table.follow(document.selection[1] if document.selection else None)
        elif self._reading is not None and not self._reading.has_ended:
            self._calibrate.hide()
            self._empty.say("Reading the calibration", "Its ranges will be shown here.")
        elif needs_calibration:
            self._calibrate.hide()  # It is the main button.
            self._empty.say(*(_READY if has_source else (f"{document.precision} needs calibration data", _NO_DATA)))
        else:
            self._empty.say(f"{document.precision} needs no calibration", "Only int8 does. You can go on to Build.")
        self.subtitle.setText(self._subtitle(effects))
        if needs_calibration and calibration is None:
            self.set_main("Calibrate", self._start_calibration, why_not, lambda: document.command("calibrate"))
        else:
            self.set_main_to_next("Build")
        shown = (recipe.calibration_method, recipe.pins, recipe.data.calibration_file, id(calibration), effects)
        # A layer that was selected on another page is described only where this one shows layers.
        selection = document.selection if shows_map or calibration is not None else None
        if self.details_are_outdated(document.precision, selection, why_not, *shown):
            role, name = selection or (None, "")
            if layer := document.summary.layer(name) if document.summary and role == "layer" else None:
                self.details.fill_soon(partial(describe_layer, self, layer, calibration, self._results, effects))
            else:
                self.details.fill_soon(partial(describe_precision, self, why_not))

    def _subtitle(self, effects: Effects | None) -> str:
        data = self.document.project.recipe.data
        if effects is not None:
            return f"Each layer alone in {effects.precision}, on {formatting.count(effects.samples, 'sample')}"
        if self._calibration is None:
            return "Choose the arithmetic of the next engine"
        return f"From {data.calibration_file.title}" if data.calibration_file else f"Calibrated on {data.calibration}"

    def _fetch_calibration(self) -> None:
        document, recipe = self.document, self.document.project.recipe
        result = current_calibration(document.project)
        if (wanted := (result, recipe.calibration_method, id(document.summary))) == self._asked_for:
            return

        def take(calibration: CalibrationFile | None) -> None:
            if wanted == self._asked_for:
                self._calibration = calibration
                self._results = results_by_layer(calibration, document.summary) if calibration else {}

        self._asked_for = wanted
        if result is None:
            self._calibration, self._results = None, {}
        else:
            self._reading = document.workspace.calibration()
            document.jobs.watch(self._reading, take, self.banner.show_error, on_end=self.refresh, routine=True)

    def _tile(self, precision: Precision) -> Tile:
        words = column(label(precision, "title"), ElidedLabel(FORMATS[precision].title, "small"), gap=1, pad=(12, 8))
        tile = Tile(precision, words)
        set_help(tile, f"{FORMATS[precision].description} Builds for {targets_of(precision)}.")
        tile.setCheckable(True)
        tile.setAutoExclusive(True)
        tile.clicked.connect(lambda: self._choose(precision))
        return tile

    def _choose(self, precision: Precision) -> None:
        self.document.select(None)
        self.document.choose_precision(precision)

    def _start_calibration(self) -> None:
        self._asked_for = None  # Its file may have gone from the cache, and come back the same.
        self.start(self.document.workspace.calibrate())


def _heat_of(effects: Effects | None, pins: dict[str, Precision]) -> dict[str, Heat]:
    heat = {layer: Heat(0, f"pinned to {precision}") for layer, precision in pins.items()}
    shares = effects.shares if effects else {}
    worst = max(shares.values(), default=0)
    for layer, share in shares.items():
        level = max(0.0, 1 + 10 * math.log10(share / worst) / _HEAT_SPAN_DB) if share else 0.0
        heat[layer] = Heat(
            level, f"{share:.1f}% · {heat[layer].text}" if layer in pins else f"{share:.1f}% of the error"
        )
    return heat
