"""Each layer's values, what int8 keeps of them, and its effect on the outputs."""

from collections.abc import Mapping

from workbench.base import formatting
from workbench.network.summary import NetworkSummary
from workbench.precision.settings import Calibration, Effects, TensorRange
from workbench_ui.charts.histogram import HistogramCells, limit_text
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    Column("Layer"),
    Column("Values", tip="How often each value came, on a logarithmic scale. int8 clips at the lines", stretches=True),
    Column("int8 keeps", True, "The range that int8 covers. Values outside it are clipped"),
    Column("Signal to noise", True, "The outputs' signal to noise when only this layer is in the lower precision"),
    Column("Of the error", True, "Its part of the error of all the layers"),
    Column("Pin", tip="The precision that it is held in, in every engine below fp32"),
)
_VALUES, _ALONE, _SHARE, _PIN = 1, 3, 4, 5
_NOTABLE_SHARE = 10


def results_by_layer(calibration: Calibration, summary: NetworkSummary | None) -> dict[str, TensorRange]:
    """A ReLU is rounded with the layer before it, so both have the range of its result."""
    layers = {layer.name: layer for layer in summary.layers} if summary else {}
    makers = {found.tensor: found.layer for found in calibration.ranges}
    results = {found.layer: found for found in calibration.ranges}
    for found in calibration.ranges:
        layer = layers.get(found.layer)
        maker = (
            layers.get(makers.get(layer.inputs[0].name, "")) if layer and layer.op == "Relu" and layer.inputs else None
        )
        if maker is not None and maker.op in ("Conv", "Gemm", "MatMul", "Add"):
            results[maker.name] = found
    return results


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
            harm = (
                [formatting.decibels(effect.snr_db), Cell(formatting.percent(shares[layer]), tone)]
                if effect
                else ["", ""]
            )
            rows.append(
                Row(
                    layer, [layer, "", span_text(results[layer].limits[calibration.method]), *harm, pins.get(layer, "")]
                )
            )
        self.show_rows(rows)
        for column, is_shown in ((_ALONE, ranked), (_SHARE, ranked), (_PIN, pins)):
            self.setColumnHidden(column, not is_shown)
        self.viewport().update()
