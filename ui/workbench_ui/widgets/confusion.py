"""A confusion matrix whose cells can be chosen, with the mouse or with the arrow keys."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QLineEdit, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from workbench.base.formatting import count
from workbench.viewmodel.confusion import MOST_IN_ORDER, Counts, class_name, classes_in_order
from workbench_ui import theme
from workbench_ui.widgets.controls import ElidedLabel, label, named, tooltip
from workbench_ui.widgets.layout import Card, Grow, column, row
from workbench_ui.widgets.table import Index

_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_SMALLEST, _WIDEST, _TALLEST = 18, 64, 40  # Of a cell, in pixels.
_LONGEST_ROW_NAME, _LONGEST_COLUMN_NAME, _MARGIN = 110, 60, 6
_STYLE = """QTableCornerButton::section, QAbstractScrollArea::corner { background: transparent; border: none; }
* { font-size: 9pt; }"""


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.counts: Counts = {}
        self.names: Sequence[str] = ()
        self.classes: list[int] = []
        self.row_totals: Counter[int] = Counter()
        self.titles, self.unit = ("", ""), ""

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.classes)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.classes)

    def pair(self, index: Index) -> tuple[int, int]:
        return self.classes[index.row()], self.classes[index.column()]

    def name(self, section: int) -> str:
        return class_name(self.classes[section], self.names)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.ToolTipRole, _Role.AccessibleTextRole):
            return None
        number = count(self.counts.get(self.pair(index), 0), self.unit)
        words = f"{self.titles[0]}: {self.name(index.row())}. {self.titles[1]}: {self.name(index.column())}. {number}."
        return tooltip(words) if role == _Role.ToolTipRole else words

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.ToolTipRole:
            return tooltip(self.name(section))
        return self.name(section) if role == _Role.AccessibleTextRole else None


class _Cells(QStyledItemDelegate):
    """A cell's shade is its share of its row. Off the diagonal, even one sample in a million stands out."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        model, colours = index.model(), theme.colours()
        assert isinstance(model, _Model)
        pair, place = model.pair(index), option.rect.adjusted(0, 0, -1, -1)
        number, fill = model.counts.get(pair, 0), QColor(colours.page)
        if number:
            fill = QColor(colours.accent if pair[0] == pair[1] else colours.bad)
            fill.setAlphaF(0.16 + 0.36 * (number / model.row_totals[pair[0]]) ** 0.5)
        painter.fillRect(place, fill)
        if number:
            texts = (f"{number:,}", _short(number), "•")
            text = next((t for t in texts if option.fontMetrics.horizontalAdvance(t) <= place.width()), "")
            painter.setPen(QColor(colours.text))
            painter.drawText(place, _Align.AlignCenter, text)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_HasFocus):
            painter.setPen(QPen(QColor(colours.text), 1.5))
            painter.drawRect(place.adjusted(1, 1, -1, -1))


def _short(number: int) -> str:
    size, suffix = next(((n, s) for n, s in ((10**9, "G"), (10**6, "M"), (1000, "k")) if number >= n), (1, ""))
    return f"{round(number / size)}{suffix}"


class _Names(QHeaderView):
    """Those of the columns are turned on end where they do not fit."""

    def __init__(self, orientation: Qt.Orientation, model: _Model) -> None:
        super().__init__(orientation)
        self._model, self.is_turned, self.thickness = model, False, 0
        self.setMinimumSectionSize(_SMALLEST)
        self.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(self.thickness, self.thickness)

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        painter.save()
        side = _Align.AlignHCenter
        if self.orientation() == Qt.Orientation.Vertical:
            rect, side = rect.adjusted(0, 0, -_MARGIN, 0), _Align.AlignRight
        elif self.is_turned:
            painter.translate(rect.bottomLeft())
            painter.rotate(-90)
            rect, side = QRect(_MARGIN // 2, 0, rect.height() - _MARGIN // 2, rect.width()), _Align.AlignLeft
        painter.setFont(self.font())
        painter.setPen(QColor(theme.colours().muted))
        text = self.fontMetrics().elidedText(self._model.name(section), Qt.TextElideMode.ElideRight, rect.width())
        painter.drawText(rect, side | _Align.AlignVCenter, text)
        painter.restore()


class _Grid(QTableView):
    def __init__(self) -> None:
        super().__init__(showGrid=False, cornerButtonEnabled=False)
        self.setTabKeyNavigation(False)
        self.cells = _Model(self)
        self.widest_name = 0
        self._top = _Names(Qt.Orientation.Horizontal, self.cells)
        self._left = _Names(Qt.Orientation.Vertical, self.cells)
        self.setHorizontalHeader(self._top)
        self.setVerticalHeader(self._left)
        self.setModel(self.cells)
        self.setItemDelegate(_Cells(self))
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setStyleSheet(_STYLE)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit_cells()

    def fit_cells(self) -> None:
        classes = max(len(self.cells.classes), 1)
        self._left.thickness = min(self.widest_name, _LONGEST_ROW_NAME) + _MARGIN + 1
        width = min(max((self.width() - self._left.thickness - 1) // classes, _SMALLEST), _WIDEST)
        self._top.is_turned = self.widest_name > width - 2
        upright = self.fontMetrics().height()
        self._top.thickness = (
            min(self.widest_name, _LONGEST_COLUMN_NAME) if self._top.is_turned else upright
        ) + _MARGIN
        height = min(max((self.height() - self._top.thickness - 1) // classes, _SMALLEST), _TALLEST)
        self._top.setDefaultSectionSize(width)
        self._left.setDefaultSectionSize(height)
        self.updateGeometries()


class ConfusionMatrix(Card):
    """Call `show_counts`, and listen to `cell_chosen`, which gives the row's class and the column's."""

    cell_chosen = Signal(int, int)

    def __init__(self, title: str = "Confusion matrix") -> None:
        super().__init__()
        self.grid = named(_Grid(), title)
        self._caption = ElidedLabel(look="small")
        self.find_field = named(QLineEdit(placeholderText="Find a class", maxLength=200), "Find a class")
        self.find_field.setFixedWidth(120)
        self.find_field.hide()
        self.find_field.textChanged.connect(self._arrange)
        self.grid.selectionModel().selectionChanged.connect(self._report_choice)
        # More controls can be added to it.
        self.heading = row(Grow(column(label(title, "strong"), self._caption, gap=0)), self.find_field, gap=6)
        self.setLayout(column(self.heading, Grow(self.grid), gap=4, pad=(12, 8)))

    @property
    def classes(self) -> list[int]:
        """Those shown, in the order of the rows and the columns."""
        return self.grid.cells.classes

    @property
    def chosen_cell(self) -> tuple[int, int] | None:
        return next(map(self.grid.cells.pair, self.grid.selectionModel().selectedIndexes()), None)

    def show_counts(
        self,
        counts: Counts,
        names: Sequence[str] = (),
        *,
        rows: str = "Label",
        columns: str = "Answer",
        unit: str = "sample",
    ) -> None:
        """`counts` maps a row's class and a column's class to a number. A class with no name shows its number."""
        cells = self.grid.cells
        if (counts, names, (rows, columns), unit) == (cells.counts, cells.names, cells.titles, cells.unit):
            return
        cells.counts, cells.names, cells.titles, cells.unit = dict(counts), names, (rows, columns), unit
        cells.row_totals = Counter()
        for (of_row, _), number in counts.items():
            cells.row_totals[of_row] += number
        has_many = len(classes_in_order(counts, names)) > MOST_IN_ORDER
        self.find_field.setVisible(has_many)
        if not has_many:
            self.find_field.clear()
        self._arrange()

    def choose_cell(self, of_row: int, of_column: int) -> None:
        self.grid.setCurrentIndex(self.grid.cells.index(self.classes.index(of_row), self.classes.index(of_column)))

    def clear_choice(self) -> None:
        self.grid.clearSelection()

    def _arrange(self) -> None:
        cells = self.grid.cells
        cells.beginResetModel()
        cells.classes = classes_in_order(cells.counts, cells.names, self.find_field.text())
        cells.endResetModel()
        order = ". Most confused first" if len(cells.classes) > MOST_IN_ORDER else ""
        caption = f"Rows: {cells.titles[0]}. Columns: {cells.titles[1]}{order}"
        self._caption.setText(caption if cells.classes else "No class with a sample has that name")
        self.grid.ensurePolished()
        longest = sorted(map(cells.name, range(len(cells.classes))), key=len)[-MOST_IN_ORDER:]
        self.grid.widest_name = max(map(self.grid.fontMetrics().horizontalAdvance, longest), default=0)
        self.grid.fit_cells()

    def _report_choice(self) -> None:
        if (cell := self.chosen_cell) is not None:
            self.cell_chosen.emit(*cell)
