"""How the memory of a training step divides, as one bar with a key."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from workbench.base.formatting import scaled
from workbench.viewmodel.training_devices import MemoryPlan
from workbench_ui import theme
from workbench_ui.pages.common.series_key import SeriesKey
from workbench_ui.widgets.controls import label, set_help
from workbench_ui.widgets.layout import clear, column, frame, row

_BAR, _THINNEST, _SEAM = 10, 2, 1
_MEANINGS = {
    "Weights": "The network's own weights and statistics.",
    "Gradients": "One for each weight that is trained.",
    "Optimizer": "AdamW keeps two averages for each weight that is trained.",
    "Saved activations": "What the forward pass keeps for the backward pass. Only these grow with the batch.",
}


class MemoryBar(QWidget):
    """It is hidden while it has no plan. Its key has `columns` entries on a line."""

    def __init__(self, columns: int = 2) -> None:
        super().__init__()
        self.setAccessibleName("Memory of a training step")
        self._columns = columns
        self._bar, self._key, self._sentence = _Bar(), QGridLayout(), label(look="small", wrap=True)
        self._key.setHorizontalSpacing(12)
        self._key.setVerticalSpacing(2)
        self.setLayout(column(self._sentence, self._bar, self._key, gap=6))
        self.plan: MemoryPlan | None = None
        self.hide()

    def show_plan(self, plan: MemoryPlan | None) -> None:
        self.setVisible(plan is not None)
        if plan == self.plan:
            return
        self.plan = plan
        clear(self._key)
        if plan is None:
            return
        self._sentence.setText(plan.sentence)
        self._bar.show_sizes(list(plan.parts.values()))
        for index, (name, size) in enumerate(plan.parts.items()):
            entry = frame(row(SeriesKey(index), label(f"{name} {scaled(size, 'B')}", "small"), None, gap=5))
            set_help(entry, _MEANINGS[name])
            self._key.addWidget(entry, *divmod(index, self._columns))


class _Bar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._sizes: list[int] = []
        self.setFixedHeight(_BAR)

    def show_sizes(self, sizes: list[int]) -> None:
        self._sizes = sizes
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = [(index, size) for index, size in enumerate(self._sizes) if size]
        room, left = self.width() + _SEAM - len(shown) * (_THINNEST + _SEAM), 0.0
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 3, 3)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setClipPath(outline)
            for index, size in shown:
                width = _THINNEST + room * size / sum(self._sizes)
                painter.fillRect(QRectF(left, 0, width, _BAR), QColor(theme.series_colour(index)))
                left += width + _SEAM
