"""A list of the layers, and the activations of the selected one for the sample."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from workbench import WorkbenchError
from workbench.viewmodel import NetworkSummary, live_answers
from workbench.viewmodel.predictions import Activations
from workbench_ui.document import Document
from workbench_ui.pages.try_it.heat_map import ColourScale, coloured
from workbench_ui.widgets.controls import ElidedLabel, label, named, set_help
from workbench_ui.widgets.layout import Card, Grow, card, column, row
from workbench_ui.widgets.picture_view import PictureView
from workbench_ui.widgets.table import Cell, Column, Row, Table

_LEAST_CELL = 28  # Pixels across a channel's map, so that the gaps between small maps stay thin.


class LayerView(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._listed: tuple[NetworkSummary | None, str] = None, ""
        self.shown: Activations | None = None
        self.search = named(QLineEdit(placeholderText="Find a layer"), "Find a layer")
        self.search.textChanged.connect(self.refresh)
        self.layers = Table("Layers", [Column("Layer", stretches=True)])
        self.layers.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.layers.horizontalHeader().hide()
        self.layers.chosen.connect(lambda name: document.select(("layer", name)))
        choosing = card(self.search, Grow(self.layers), gap=4, pad=8)
        choosing.setFixedWidth(230)
        self._title, self.facts = ElidedLabel(look="strong", middle=True), label(look="small", wrap=True)
        self.view, self._scale = PictureView("The layer’s activations"), ColourScale()
        self.by_channel = QCheckBox("Scale each channel")
        self.by_channel.setChecked(True)
        set_help(self.by_channel, "Give each channel the whole range of colours, so that weak ones can be seen.")
        self.by_channel.toggled.connect(self._draw)
        showing = Card()
        foot = row(self.by_channel, None, self._scale)
        showing.setLayout(column(self._title, self.facts, Grow(self.view), foot, gap=4, pad=(12, 8)))
        self.setLayout(row(choosing, Grow(showing)))

    @property
    def layer(self) -> str | None:
        """The selected one, or else the first."""
        selection, summary = self._document.selection, self._document.summary
        if selection and selection[0] == "layer":
            return selection[1]
        return summary.layers[0].name if summary and summary.layers else None

    def refresh(self) -> None:
        summary, wanted = self._document.summary, self.search.text().casefold()
        if summary is not None and (summary is not self._listed[0] or wanted != self._listed[1]):
            self._listed = summary, wanted
            found = (each for each in summary.layers if wanted in f"{each.name} {each.op}".casefold())
            with QSignalBlocker(self.layers):
                self.layers.show_rows(
                    [Row(each.name, [Cell(each.name, tip=f"{each.name} ({each.op})")]) for each in found]
                )
        self.layers.follow(self.layer)

    def show_activations(self, found: Activations) -> None:
        self.shown = found
        layer = self._document.summary and self._document.summary.layer(found.layer)
        self._title.setText(f"{found.layer} ({layer.op})" if layer else found.layer)
        self.facts.setText(live_answers.activations_in_words(found))
        self._scale.show_ends(found.low, found.high)
        self.by_channel.setVisible(found.channels > 1)
        self._draw()

    def show_problem(self, error: WorkbenchError) -> None:
        self.shown = None
        self._title.setText(self.layer or "")
        self.facts.setText(f"{error.problem} {error.fix}")
        self.view.show_picture(QImage())
        self._scale.hide()

    def _draw(self) -> None:
        if (found := self.shown) is None:
            return
        maps, ends = found.maps, (found.low, found.high)
        if is_own := self.by_channel.isChecked() and found.channels > 1:
            lows, highs = (end(maps, axis=(1, 2), keepdims=True) for end in (np.fmin.reduce, np.fmax.reduce))
            with np.errstate(all="ignore"):
                maps, ends = (maps - lows) / np.where(highs > lows, highs - lows, 1), (0, 1)
        self._scale.setVisible(not is_own)
        proportions = max(self.width() - 270, 200) / max(self.height() - 90, 200)
        self.view.show_picture(coloured(_tiled(maps, proportions), *ends))


def _tiled(maps: NDArray[Any], proportions: float) -> NDArray[Any]:
    """Side by side with gaps of NaN, in about these proportions of width to height."""
    count, height, width = maps.shape
    if count == 1:
        return np.asarray(maps[0])
    zoom = max(min(math.ceil(_LEAST_CELL / max(height, width)), int(math.sqrt(2**20 / maps.size))), 1)
    maps, gap = maps.repeat(zoom, 1).repeat(zoom, 2), max(zoom * max(height, width) // 24, 1)
    across = min(max(round(math.sqrt(count * proportions * height / width)), 1), count)
    maps = np.pad(maps, ((0, -count % across), (0, gap), (0, gap)), constant_values=np.nan)
    return maps.reshape(-1, across, *maps.shape[1:]).transpose(0, 2, 1, 3).reshape(-1, across * maps.shape[2])
