"""A read-only table whose rows are selected whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPalette
from PySide6.QtWidgets import QApplication, QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from workbench_ui import theme
from workbench_ui.glossary import meaning_of
from workbench_ui.widgets.controls import tooltip

ROW_HEIGHT = 32
Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_TEXT_ROLES = (QPalette.ColorRole.Text, QPalette.ColorRole.HighlightedText)
_LONGEST_MEASURED = 20


@dataclass(frozen=True)
class Column:
    title: str
    is_number: bool = False
    tip: str = ""
    stretches: bool = False


@dataclass(frozen=True)
class Cell:
    text: str
    tone: str = ""
    tip: str = ""
    # The index of a series colour, shown as a dot that ties the row to a chart.
    dot: int | None = None


@dataclass(frozen=True)
class Row:
    key: str
    cells: Sequence[Cell | str]


def _as_cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


class _Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column], parent: QTableView) -> None:
        super().__init__(parent)
        self.columns = columns
        self.rows: Sequence[Row] = ()
        # Qt asks for these hundreds of times in one layout.
        self._headings: list[dict[int, object]] = [
            {
                _Role.DisplayRole: column.title,
                _Role.ToolTipRole: tooltip(column.tip or meaning_of(column.title)),
                _Role.TextAlignmentRole: self._alignment(index),
            }
            for index, column in enumerate(columns)
        ]

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.columns)

    def cell(self, index: Index) -> Cell:
        return _as_cell(self.rows[index.row()].cells[index.column()])

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole:
            return self.cell(index).text
        if role == _Role.ToolTipRole:
            return tooltip(self.cell(index).tip or self.cell(index).text)
        if role == _Role.AccessibleDescriptionRole:
            return self.cell(index).tip
        return self._alignment(index.column()) if role == _Role.TextAlignmentRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        return self._headings[section].get(role) if orientation == Qt.Orientation.Horizontal else None

    def _alignment(self, column: int) -> Qt.AlignmentFlag:
        side = Qt.AlignmentFlag.AlignRight if self.columns[column].is_number else Qt.AlignmentFlag.AlignLeft
        return side | Qt.AlignmentFlag.AlignVCenter


class _Delegate(QStyledItemDelegate):
    """Keeps a cell's tone and dot in their colours when its row is selected."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        model = index.model()
        assert isinstance(model, _Model)
        cell = model.cell(index)
        for role in _TEXT_ROLES if cell.tone else ():
            option.palette.setColor(role, QColor(getattr(theme.colours(), cell.tone)))
        if cell.dot is not None:
            option.features |= QStyleOptionViewItem.ViewItemFeature.HasDecoration
            option.icon = theme.dot(theme.series_colour(cell.dot))
            option.decorationSize = QSize(10, 10)


class Table(QTableView):
    chosen = Signal(str)  # The key of the row that the user moved to.

    def __init__(self, name: str, columns: Sequence[Column], most_rows_shown: int | None = None) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAccessibleName(name)
        self.setTabKeyNavigation(False)
        self._model, self._most_rows_shown = _Model(columns, self), most_rows_shown
        self._is_following = False
        self._widths: dict[int, int] = {}
        self.setModel(self._model)
        self.setItemDelegate(_Delegate(self))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSectionsClickable(False)
        header.setMaximumSectionSize(520)
        modes = QHeaderView.ResizeMode
        for index, column in enumerate(columns):
            header.setSectionResizeMode(index, modes.Stretch if column.stretches else modes.ResizeToContents)
        self.selectionModel().selectionChanged.connect(self._report_choice)

    @property
    def rows(self) -> Sequence[Row]:
        return self._model.rows

    def show_rows(self, rows: Sequence[Row]) -> None:
        if rows != self._model.rows:
            self._model.beginResetModel()
            self._model.rows, self._widths = rows, {}
            self._model.endResetModel()
        if self._most_rows_shown is not None:
            self.ensurePolished()
            shown = min(len(rows), self._most_rows_shown)
            self.setFixedHeight(self.horizontalHeader().sizeHint().height() + shown * ROW_HEIGHT)

    def sizeHintForColumn(self, column: int) -> int:
        """That of its widest cell. Qt's own asks the delegate about many cells, at each of a page's many layouts."""
        if column not in self._widths:
            self.ensurePolished()
            cells = {_as_cell(row.cells[column]): number for number, row in enumerate(self.rows)}
            longest = nlargest(_LONGEST_MEASURED, cells, key=lambda cell: len(cell.text))
            widest = nlargest(1, longest, key=lambda cell: self.fontMetrics().horizontalAdvance(cell.text))
            sizes = (self.sizeHintForIndex(self._model.index(cells[cell], column)) for cell in widest)
            # Cells of the same width in whole pixels can differ by a fraction, which would be enough to elide one.
            self._widths[column] = max((size.width() + 1 for size in sizes), default=0)
        return self._widths[column]

    def limit_rows(self, most_shown: int) -> None:
        self._most_rows_shown = most_shown
        self.show_rows(self.rows)

    @property
    def current_key(self) -> str | None:
        return next((self.rows[index.row()].key for index in self.selectionModel().selectedRows()), None)

    def follow(self, key: str | None) -> None:
        """Show a selection that was made elsewhere."""
        keys = [row.key for row in self.rows]
        selected = self.selectionModel().selectedRows()
        if selected and keys[selected[0].row()] == key:
            return
        self._is_following = True
        if key in keys:
            self.selectRow(keys.index(key))
        else:
            self.clearSelection()
        self._is_following = False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy) and (selected := self.selectionModel().selectedRows()):
            shown = (index for index in range(self._model.columnCount()) if not self.isColumnHidden(index))
            cells = (self._model.cell(selected[0].siblingAtColumn(index)).text for index in shown)
            QApplication.clipboard().setText("\t".join(cells))
        else:
            super().keyPressEvent(event)

    def _report_choice(self) -> None:
        if not self._is_following and (selected := self.selectionModel().selectedRows()):
            self.chosen.emit(self.rows[selected[0].row()].key)
