"""The Precision page: what int8 keeps of each layer, where its error comes from, and which layers are pinned."""

import math
from functools import partial

from workbench import Job
from workbench.base import formatting
from workbench.viewmodel import (
    DEFAULT_LOWER,
    LOWER_PRECISIONS,
    TARGETS,
    CalibrationFile,
    Effects,
    Precision,
    TensorRange,
)
from workbench.viewmodel.data import can_make_up
from workbench.viewmodel.precision import current_calibration, current_effects, results_by_layer
from workbench_ui.canvas.canvas import Canvas
from workbench_ui.canvas.items import Heat
from workbench_ui.document import Document
from workbench_ui.pages.common.layer_actions import LayerActions
from workbench_ui.pages.common.make_up_dialog import MAKE_UP, ask_for_ranges
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.precision.details import describe_layer, describe_precision
from workbench_ui.pages.precision.range_table import RangeTable
from workbench_ui.widgets.controls import button, enable, set_help
from workbench_ui.widgets.layout import Grow, add_to, card
from workbench_ui.widgets.messages import EmptyState

_NO_DATA = "Add calibration data on the Data page, or load a calibration result file."
_READY = (
    "Ready to calibrate for int8",
    "Calibrate finds the range of each layer, so that you can see what int8 keeps and pin the layers that suffer.\n"
    "You can also go straight to Build, which calibrates by itself.",
)
_NEEDS_DATA = "int8 and fp8 need calibration data", "No other precision does, so for those you can go on to Build."
_BLOCKED = "The network cannot run yet", "Calibrating runs it, so replace its blockers on the Repair page first."
_HEAT_SPAN_DB = 15  # A layer whose error is this far below the worst one's is drawn cold.


class PrecisionPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Precision")
        self._calibration: CalibrationFile | None = None
        self._results: dict[str, TensorRange] = {}
        self._asked_for: object = None
        self._reading: Job[CalibrationFile | None] | None = None
        self.table, self.canvas = RangeTable(), Canvas(document)
        LayerActions(self, self.canvas)
        self.table.chosen.connect(lambda layer: document.select(("layer", layer)))
        self._ranges = card(self.table, pad=5)
        self._add_data = button("Add data", lambda: self.leads_to.emit("Data"))
        self._make_up = button(MAKE_UP, lambda: ask_for_ranges(self))
        self._empty = EmptyState("tune-variant", "", "", self._add_data, self._make_up)
        self._rank = button("Rank layers", lambda: self.start(document.workspace.effects(self._ranked_precision)))
        self._show_map = button("Heat map", self.refresh)
        self._show_map.setCheckable(True)
        set_help(self._show_map, "Show the graph, with each layer tinted by its effect. Any layer can be pinned there.")
        add_to(self.tools, self._show_map, self._rank)
        add_to(self.body, *map(Grow, (self._ranges, self.canvas, self._empty)))

    @property
    def _ranked_precision(self) -> Precision:
        return self.document.precision if self.document.precision in LOWER_PRECISIONS else DEFAULT_LOWER

    def refresh(self) -> None:
        document, recipe = self.document, self.document.project.recipe
        self._fetch_calibration()
        calibration, effects = self._calibration, current_effects(document.project, self._ranked_precision)
        has_source = recipe.calibration_key is not None
        is_blocked = len(document.blocked_targets) == len(TARGETS)
        why_not = "It is being worked on." if self.is_busy else _BLOCKED[1] if is_blocked else None
        why_not = why_not or (None if has_source else _NO_DATA)
        shows_map = self._show_map.isChecked() and document.summary is not None
        self.canvas.setVisible(shows_map)
        self._ranges.setVisible(not shows_map and calibration is not None)
        self._empty.setVisible(not shows_map and calibration is None)
        self._add_data.setVisible(not has_source)
        self._make_up.setVisible(not has_source and can_make_up(document.summary))
        self._rank.setVisible(effects is None and has_source)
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
            self._empty.say("Reading the calibration", "Its ranges will be shown here.")
        else:
            self._empty.say(*(_NEEDS_DATA if not has_source else _BLOCKED if is_blocked else _READY))
        self.subtitle.setText(self._subtitle(effects))
        if is_blocked:
            self.set_main("Repair the network", lambda: self.leads_to.emit("Repair"))
        elif has_source and calibration is None:
            self.set_main("Calibrate", self._start_calibration, why_not, lambda: document.command("calibrate"))
        elif has_source:
            self.set_main(f"Next: Build in {self._ranked_precision}", self._go_on)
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
                self.details.fill_soon(partial(describe_precision, self, self._ranked_precision, why_not))

    def _subtitle(self, effects: Effects | None) -> str:
        data = self.document.project.recipe.data
        if effects is not None:
            is_made_up = data.calibration is not None and data.calibration.is_made_up
            samples = formatting.count(effects.samples, "made-up sample" if is_made_up else "sample")
            return f"The layers that lose most in {effects.precision} come first, as measured on {samples}"
        if self._calibration is None:
            return "Optional: see what int8 does to each layer. The precision itself is chosen on the Build page"
        source = f"From {data.calibration_file.title}" if data.calibration_file else f"Calibrated on {data.calibration}"
        return source if self._ranked_precision == "int8" else f"{source}. Only int8 clips at the lines"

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

    def _go_on(self) -> None:
        self.document.choose_precision(self._ranked_precision)
        self.leads_to.emit("Build")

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
            level, f"{share:.1f}% · {heat[layer].text}" if layer in pins else f"causes {share:.1f}% of the error"
        )
    return heat
