"""Samples as a grid of pictures, or as the rows of a table. Each asks only for those that it draws."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QPoint, QRect, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPixmap, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from workbench.viewmodel.data import ListedSample, cell_text, short_name
from workbench_ui import theme
from workbench_ui.pages.data.sample_pages import SamplePages
from workbench_ui.widgets.controls import tooltip
from workbench_ui.widgets.table import Index
from workbench_ui.widgets.thumbnails import picture_of

_Role, _Align = Qt.ItemDataRole, Qt.AlignmentFlag
_SIDE, _MARGIN, _CAPTION, _MOST_PICTURES = 80, 5, 18, 400
_ROW, _NARROWEST, _WIDEST, _MEASURED = 28, 56, 220, 5


class _Model(QAbstractTableModel):
    def __init__(self, pages: SamplePages, parent: QTableView) -> None:
        super().__init__(parent)
        self.pages, self.rows, self.columns = pages, 0, 0

    def rowCount(self, parent: Index | None = None) -> int:
        return self.rows

    def columnCount(self, parent: Index | None = None) -> int:
        return self.columns

    def resize(self, rows: int, columns: int) -> None:
        self.beginResetModel()
        self.rows, self.columns = rows, columns
        self.endResetModel()

    def sample(self, index: Index) -> ListedSample | None:
        return self.pages.at(index.row())


class _View(QTableView):
    chosen = Signal(int)  # The index of a sample in its dataset.

    def __init__(self, name: str) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setTabKeyNavigation(False)
        self.setAccessibleName(name)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.clicked.connect(self._choose)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _choose(self, index: Index) -> None:
        model = self.model()
        assert isinstance(model, _Model)
        if index.isValid() and (sample := model.sample(index)):
            self.chosen.emit(sample.index)


class _GridModel(_Model):
    def sample(self, index: Index) -> ListedSample | None:
        return self.pages.at(self.position(index))

    def position(self, index: Index) -> int:
        return index.row() * self.columns + index.column()

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.ToolTipRole, _Role.AccessibleTextRole) or (sample := self.sample(index)) is None:
            return None
        words = " · ".join(filter(None, (sample.name, sample.class_name, sample.remark)))
        return tooltip(words) if role == _Role.ToolTipRole else words


class _Pictures(QStyledItemDelegate):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.decoded: dict[int, QPixmap] = {}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        model, colours, cell = index.model(), theme.colours(), option.rect
        assert isinstance(model, _GridModel)
        if model.position(index) >= model.pages.total:
            return
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_HasFocus):
            painter.fillRect(cell, QColor(colours.selected))
        place, sample = QRect(cell.center().x() - _SIDE // 2, cell.top() + _MARGIN, _SIDE, _SIDE), model.sample(index)
        painter.save()
        if sample is None or not sample.png:
            painter.fillRect(place, QColor(colours.hover))
            if sample is not None:
                theme.draw_icon(painter, place.adjusted(26, 26, -26, -26), "image-broken-variant", "warning")
        else:
            picture = self._picture(sample)
            size = picture.deviceIndependentSize().toSize()
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(place.topLeft() + QPoint(_SIDE - size.width(), _SIDE - size.height()) / 2, picture)
        painter.restore()
        if sample is not None:
            text = short_name(sample.class_name) or sample.name.rpartition("/")[2]
            mode = Qt.TextElideMode.ElideRight if sample.class_name else Qt.TextElideMode.ElideMiddle
            painter.setPen(QColor(colours.text if sample.class_name else colours.muted))
            caption = QRect(cell.left(), place.bottom() + 2, cell.width(), _CAPTION)
            painter.drawText(caption, _Align.AlignCenter, option.fontMetrics.elidedText(text, mode, cell.width() - 6))

    def _picture(self, sample: ListedSample) -> QPixmap:
        if sample.index not in self.decoded:
            if len(self.decoded) >= _MOST_PICTURES:
                del self.decoded[next(iter(self.decoded))]
            self.decoded[sample.index] = picture_of(sample, _SIDE)
        return self.decoded[sample.index]


class PictureGrid(_View):
    """A table, and not a list that wraps, since Qt lays out every item of such a list whenever it changes."""

    def __init__(self, pages: SamplePages) -> None:
        super().__init__("The samples")
        self._model, self._pictures = _GridModel(pages, self), _Pictures(self)
        self.setModel(self._model)
        self.setItemDelegate(self._pictures)
        font = self.font()
        font.setPointSize(9)
        self.setFont(font)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalScrollBar().setSingleStep(_SIDE // 2)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setDefaultSectionSize(_SIDE + _CAPTION + 2 * _MARGIN)
        pages.restarted.connect(self._restart)
        pages.arrived.connect(self.viewport().update)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._columns != self._model.columns:
            self._arrange()

    @property
    def _columns(self) -> int:
        return max(self.viewport().width() // (_SIDE + 2 * _MARGIN), 1)

    def _restart(self) -> None:
        self._pictures.decoded.clear()
        self._arrange()
        self.scrollToTop()

    def _arrange(self) -> None:
        first = self._model.pages.first
        total = first.total if first and not first.headings else 0
        self._model.resize(-(-total // self._columns), self._columns)


class _RowModel(_Model):
    """A column for the sample's name, one for its class if it has one, and then its cells."""

    leading: tuple[str, ...] = ()

    def text(self, sample: ListedSample, column: int) -> str:
        texts = (*(sample.name, sample.class_name)[: len(self.leading)], *(sample.cells or [sample.remark]))
        return texts[column] if column < len(texts) else ""

    def use_of(self, column: int) -> str | None:
        """The value of the inputs that it goes to. None for a leading column."""
        first, place = self.pages.first, column - len(self.leading)
        return first.goes_to[place] if first and place >= 0 else None

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role in (_Role.DisplayRole, _Role.ToolTipRole):
            sample = self.sample(index)
            text = self.text(sample, index.column()) if sample else ""
            return cell_text(text) if role == _Role.DisplayRole else tooltip(text)
        if role == _Role.ForegroundRole and not self.use_of(index.column()):
            return QColor(theme.colours().muted)
        return self._alignment(index.column()) if role == _Role.TextAlignmentRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or (first := self.pages.first) is None or section >= self.columns:
            return None
        if role in (_Role.DisplayRole, _Role.ToolTipRole):
            heading, use = (*self.leading, *first.headings)[section], self.use_of(section)
            if use is not None and first.headings != first.goes_to:
                heading += f"\n→ {use}" if use else "\nnot used"
            return heading if role == _Role.DisplayRole else tooltip(heading)
        return self._alignment(section) if role == _Role.TextAlignmentRole else None

    def _alignment(self, column: int) -> Qt.AlignmentFlag:
        return (_Align.AlignLeft if column < len(self.leading) else _Align.AlignRight) | _Align.AlignVCenter


class RowTable(_View):
    def __init__(self, pages: SamplePages) -> None:
        super().__init__("The samples")
        self._model = _RowModel(pages, self)
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setDefaultSectionSize(_ROW)
        self.horizontalHeader().setSectionsClickable(False)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        pages.restarted.connect(self._restart)
        pages.arrived.connect(self.viewport().update)

    def _restart(self) -> None:
        model, first = self._model, self._model.pages.first
        if first is None or not first.headings:
            model.resize(0, 0)
            return
        model.leading = ("Sample", "Class") if any(each.class_name for each in first.samples) else ("Sample",)
        model.resize(first.total, len(model.leading) + len(first.headings))
        measure = self.fontMetrics().horizontalAdvance
        for column in range(model.columns):
            texts = model.headerData(column, Qt.Orientation.Horizontal).split("\n")
            texts += [cell_text(model.text(sample, column)) + "0" for sample in first.samples[:_MEASURED]]
            # Later samples have longer numbers in their names.
            widest = max(map(measure, texts)) + (measure(str(first.total)[2:]) if column == 0 else 0)
            self.setColumnWidth(column, min(max(widest + 24, _NARROWEST), _WIDEST))
        self.scrollToTop()
