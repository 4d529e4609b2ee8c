"""Asking for the ranges that a policy's observations are made up from."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import (
    QAbstractItemDelegate,
    QHeaderView,
    QLineEdit,
    QSpinBox,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from workbench import InputError
from workbench.viewmodel.data import (
    FEWEST_TO_DIVIDE,
    MADE_UP_SAMPLES,
    USUAL_COUNT,
    MadeUp,
    Range,
    ValueLimits,
    checked_range,
    parse_end,
)
from workbench_ui import theme
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import button, enable, label, named
from workbench_ui.widgets.layout import Dialog, Grow, column, frame, row
from workbench_ui.widgets.notice import Notice
from workbench_ui.widgets.table import Index

MAKE_UP = "Make up observations…"
_ROW, _FIELD, _MOST_ROWS_SHOWN = 34, 130, 9
_WHAT = (
    "Each value is drawn evenly from its range. That is enough to calibrate int8 and to compare engines, and every "
    "result will say that its data is made up."
)
_OTHERS = "the empty ranges"


def ask_for_ranges(page: Page, on_done: Callable[[], object] | None = None, suggested: Sequence[Range] = ()) -> None:
    """Open the dialog, once the network's own limits have been read. `suggested` fills in the infinite ones."""

    def show(limits: Sequence[ValueLimits]) -> None:
        dialog = MakeUpDialog(page, limits, suggested)
        if on_done is not None:
            dialog.accepted.connect(on_done)
        dialog.open()

    page.start(page.document.workspace.input_limits(), show)


class _Fields(QStyledItemDelegate):
    """Draws each cell as a text field. An empty one shows what stands in for it."""

    def __init__(self, parent: QWidget, defaults: Sequence[QLineEdit]) -> None:
        super().__init__(parent)
        self._defaults = defaults

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, text, place = theme.colours(), index.data(), option.rect.adjusted(3, 2, -3, -2)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        shown = text or self._defaults[index.column()].text().strip()
        has_focus = option.state & QStyle.StateFlag.State_HasFocus
        painter.setPen(QColor(colours.accent if has_focus else colours.border if shown else colours.warning))
        painter.setBrush(QColor(colours.field))
        painter.drawRoundedRect(QRectF(place).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        painter.setPen(QColor(colours.text if text else colours.muted))
        shown = option.fontMetrics.elidedText(shown or "no limit", Qt.TextElideMode.ElideRight, place.width() - 20)
        painter.drawText(place.adjusted(11, 0, -8, 0), Qt.AlignmentFlag.AlignVCenter, shown)
        painter.restore()

    def updateEditorGeometry(self, editor: QWidget, option: QStyleOptionViewItem, index: Index) -> None:
        editor.setGeometry(option.rect.adjusted(3, 2, -3, -2))


class _RangeTable(QTableWidget):
    def __init__(self, labels: Sequence[str], texts: Sequence[Sequence[str]], defaults: Sequence[QLineEdit]) -> None:
        super().__init__(len(labels), 2)
        self.setAccessibleName("The range of each value")
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setCornerButtonEnabled(False)
        self.setStyleSheet(
            "QTableCornerButton::section, QHeaderView::section:vertical { background: transparent; border: none; }"
        )
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers)
        self.setItemDelegate(_Fields(self, defaults))
        self.setHorizontalHeaderLabels(["Lowest", "Highest"])
        self.setVerticalHeaderLabels(labels)
        top, left = self.horizontalHeader(), self.verticalHeader()
        top.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        left.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        left.setDefaultSectionSize(_ROW)
        left.setFixedWidth(220)
        left.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        for header in (top, left):
            header.setSectionsClickable(False)
            header.setHighlightSections(False)
        for number, pair in enumerate(texts):
            for end, text in enumerate(pair):
                self.setItem(number, end, QTableWidgetItem(text))

    def sizeHint(self) -> QSize:
        return QSize(0, _ROW * (min(self.rowCount(), _MOST_ROWS_SHOWN) + 1) + 6)

    def text_at(self, number: int, end: int) -> str:
        return str(self.model().index(number, end).data() or "").strip()

    def closeEditor(self, editor: QWidget, hint: QAbstractItemDelegate.EndEditHint) -> None:
        """Tab leaves the table at either end, and does not go round."""
        hints, place = QAbstractItemDelegate.EndEditHint, (self.currentRow(), self.currentColumn())
        is_leaving = (hint, place) in ((hints.EditNextItem, (self.rowCount() - 1, 1)), (hints.EditPreviousItem, (0, 0)))
        super().closeEditor(editor, hints.NoHint if is_leaving else hint)
        if is_leaving:
            self.focusNextPrevChild(hint == hints.EditNextItem)


class MakeUpDialog(Dialog):
    def __init__(self, page: Page, limits: Sequence[ValueLimits], suggested: Sequence[Range] = ()) -> None:
        super().__init__("Make up observations", page)
        self._document, self._limits = page.document, limits
        earlier = page.document.project.recipe.data.calibration
        made_up = MadeUp.at(earlier.location) if earlier and earlier.is_made_up else None
        ends: Sequence[tuple[float | None, float | None]] = [(each.low, each.high) for each in limits]
        are_suggested = False
        if made_up and len(made_up.ranges) == len(limits):
            ends = made_up.ranges
        elif are_suggested := len(suggested) == len(limits) and any(None in pair for pair in ends):
            ends = [
                (low if each.low is None else each.low, high if each.high is None else each.high)
                for each, (low, high) in zip(limits, suggested, strict=True)
            ]
        self.low, self.high = self._defaults = [
            named(QLineEdit(placeholderText=f"such as {example}"), f"The {end} value of {_OTHERS}")
            for end, example in (("lowest", -1), ("highest", 1))
        ]
        texts = [["" if end is None else f"{end:.7g}" for end in pair] for pair in ends]
        # A limit such as pi is shown rounded, and stays exact unless it is edited.
        self._exact = [dict(zip(shown, pair, strict=True)) for shown, pair in zip(texts, ends, strict=True)]
        self.table = _RangeTable([each.label for each in limits], texts, self._defaults)
        for field in self._defaults:
            field.setFixedWidth(_FIELD)
            field.textChanged.connect(lambda: self.table.viewport().update())
        self.count = named(QSpinBox(minimum=FEWEST_TO_DIVIDE, maximum=MADE_UP_SAMPLES.most), "Observations")
        self.count.setValue(made_up.count if made_up else USUAL_COUNT)
        self.notice, self._go = Notice(), button("Make them up", self._make_up, "main")
        self._go.setDefault(True)
        unlimited = sum(None in pair for pair in ends)
        if are_suggested:
            origin = "Where the file gives no finite limits, these are only guesses. Check them against the real use."
        elif not unlimited:
            origin = "These are the ranges that were used last." if made_up else "These are the agent’s own limits."
        elif unlimited == len(limits):
            origin = "The file gives no finite limits, so type the range that the values take in use."
        else:
            origin = "These are the agent’s own limits. Where it has none, type the range that the value takes in use."
        others = frame(row(label("Where a range is empty, use"), None, self.low, label("to"), self.high))
        buttons = row(label("Observations"), self.count, None, button("Cancel", self.reject), self._go)
        words = label(_WHAT, tone="muted", wrap=True), label(origin, wrap=True)
        self.setLayout(column(*words, others, Grow(self.table), self.notice, buttons, pad=theme.PAD))
        others.setVisible(bool(unlimited))
        self.setMinimumWidth(620)
        self.resize(620, self.heightForWidth(620))
        if earlier and not earlier.is_made_up:
            self.notice.show_warning("They will take the place of the project’s calibration data.")
        (self.low if unlimited else self._go).setFocus()

    def _make_up(self) -> None:
        self._go.setFocus()  # A cell that is being typed in gives up its text.
        try:
            ranges, default = self._typed()
        except InputError as error:
            self.notice.show_error(error)
            return
        self.notice.hide()
        enable(self._go, "They are being made up.")
        job = self._document.workspace.make_up_data(ranges, default=default, count=self.count.value())
        self.rejected.connect(job.cancel)
        self._document.jobs.watch(
            job, lambda _: self.accept(), self.notice.show_error, on_end=lambda: enable(self._go, None), owner=self
        )

    def _typed(self) -> tuple[dict[str, Range], Range | None]:
        """The ranges that differ from what the file and the default give. A slip moves the focus to its field."""
        defaults: list[float | None] = []
        for field in self._defaults:
            field.setFocus()
            defaults.append(parse_end(_OTHERS, field.text()) if field.text().strip() else None)
        low, high = defaults
        default = None if low is None or high is None else checked_range(_OTHERS, low, high)
        ranges = {}
        for number, each in enumerate(self._limits):
            ends, end = [], 0
            try:
                for end, fallback in enumerate(defaults):
                    text = self.table.text_at(number, end)
                    value = self._exact[number].get(text) or (parse_end(each.label, text) if text else fallback)
                    if value is None:
                        raise InputError(f"{each.label} has no {('lowest', 'highest')[end]} value.", "Type one.")
                    ends.append(value)
                typed = checked_range(each.label, *ends)
            except InputError:
                self.table.setFocus()
                self.table.setCurrentCell(number, end)
                raise
            others = default or (None, None)
            if typed != (others[0] if each.low is None else each.low, others[1] if each.high is None else each.high):
                ranges[each.place] = typed
        return ranges, default
