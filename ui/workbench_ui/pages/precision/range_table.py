"""Each layer's values, what int8 keeps of them, and its effect on the outputs."""

from collections.abc import Mapping

from workbench.base import formatting
from workbench.viewmodel import Calibration, Effects, TensorRange
from workbench_ui.pages.precision.histogram import HistogramCells, limit_text
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Layer"),
    Column("Values", tip="How often each value came, on a logarithmic scale. int8 clips at the lines", stretches=True),
    Column("int8 range", True, "The range that int8 covers. Values outside it are clipped"),
    Column("Signal to noise", True, "The outputs' signal to noise when only this layer is in the lower precision"),
    Column("Error share", True, "How much of the outputs’ error this layer causes"),
    Column("Pin", tip="The precision that it is held in, in every engine below fp32"),
)
_VALUES, _ALONE, _SHARE, _PIN = 1, 3, 4, 5
_NOTABLE_SHARE = 10


def span_text(limits: tuple[float, float]) -> str:
    return " to ".join(map(limit_text, limits))


class RangeTable(Table):
    def __init__(self) -> None:
        super().__init__("Ranges", _COLUMNS)
        self._histograms = HistogramCells(self)
        self.setItemDelegateForColumn(_VALUES, self._histograms)
        self.horizontalHeader().setMaximumSectionSize(260)

    def show_ranges(
        self,
        calibration: Calibration,
        results: Mapping[str, TensorRange],
        effects: Effects | None,
        pins: Mapping[str, str],
    ) -> None:
        """Layers with an effect come first, the worst at the top."""
        ranked = {effect.layer: effect for effect in effects.layers} if effects else {}
        shares = effects.shares if effects else {}
        merged = {found.layer for layer, found in results.items() if layer != found.layer} - {*ranked, *pins}
        layers = [layer for layer in {**ranked, **results} if layer in results and layer not in merged]
        self._histograms.ranges, self._histograms.method = [results[layer] for layer in layers], calibration.method
        rows = []
        for layer in layers:
            effect, tone = ranked.get(layer), "warning" if shares.get(layer, 0) >= _NOTABLE_SHARE else ""
            snr, share = (formatting.decibels(effect.snr_db), formatting.percent(shares[layer])) if effect else ("", "")
            kept = span_text(results[layer].limits[calibration.method])
            rows.append(Row(layer, [layer, "", kept, snr, Cell(share, tone), pins.get(layer, "")]))
        self.show_rows(rows)
        for column, is_shown in ((_ALONE, ranked), (_SHARE, ranked), (_PIN, pins)):
            self.setColumnHidden(column, not is_shown)
        self.viewport().update()
