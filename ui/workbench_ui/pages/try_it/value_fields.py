"""A slider and a field for each value of the inputs, and one line for them all."""

import re
from collections.abc import Callable, Sequence

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QWheelEvent
from PySide6.QtWidgets import QLabel, QLineEdit, QSlider, QWidget

from workbench import InputError
from workbench.viewmodel import live_samples
from workbench.viewmodel.predictions import InputForm, Slider, as_rows, number, parse_value, parse_values, value_count
from workbench_ui.widgets.controls import ElidedLabel, button, label, named, restyle, set_help
from workbench_ui.widgets.layout import Card, Grow, ScrollArea, clear, column, row

WIDTH = 340
# The card grows with the names of its values, up to a point.
_NAME_WIDTH, _WIDEST_NAME = 104, 160
_STEPS, _ROWS_AT_ONCE, _LONGEST_LINE = 1000, 12, 2_000_000
# What may yet become a number, and so is not marked while it is being typed.
_UNFINISHED = re.compile(r"\s*[-+−]?([.,]?|[\d.,]+[eE][-+]?)")


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """The wheel scrolls the list, unless the slider was chosen."""
        super().wheelEvent(event) if self.hasFocus() else event.ignore()


class _Field(QLineEdit):
    def __init__(self, name: str) -> None:
        super().__init__(maxLength=_LONGEST_LINE)
        self.setAccessibleName(name)
        self.setAcceptDrops(False)  # A file is for the page.

    def focusInEvent(self, event: QFocusEvent) -> None:
        """What is typed after a first click takes the place of what was there."""
        super().focusInEvent(event)
        if event.reason() == Qt.FocusReason.MouseFocusReason:
            QTimer.singleShot(0, self, self.selectAll)


class ValueRow(QWidget):
    """Its range is the given one, widened to take in a value that was typed or came from a sample."""

    edited = Signal()
    list_pasted = Signal(str)

    def __init__(self, spec: Slider, value: float, check: Callable[["ValueRow", float], object], count: int) -> None:
        """`check` raises an error for a value that the network cannot take. `count` is that of all the values."""
        super().__init__()
        self.spec, self._check, self._count = spec, check, count
        self.name = ElidedLabel(spec.label, middle=True)
        self.slider = named(_Slider(Qt.Orientation.Horizontal), f"Slider of {spec.label}")
        self.slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.slider.valueChanged.connect(self._slide)
        self.field = _Field(spec.label)
        self.field.setFixedWidth(76)
        self.field.textEdited.connect(lambda: self._read(is_finished=False))
        self.field.editingFinished.connect(lambda: self._read(is_finished=True) if self.field.isModified() else None)
        self.error = label(look="small", tone="bad", wrap=True)
        self.setLayout(column(row(self.name, Grow(self.slider), self.field, gap=6), self.error, gap=2))
        self.show_value(value)

    def show_value(self, value: float) -> None:
        self._place_slider(value)
        self._write(value)

    def take_spec(self, spec: Slider) -> None:
        self.spec = spec
        self._place_slider(self.value)

    def move_to(self, value: float) -> None:
        """Within the present range, which stays."""
        self._place_slider(value, (self.low, self.high))
        self._write(value)

    def _write(self, value: float) -> None:
        self.field.setText(number(value))
        self.field.setCursorPosition(0)
        _mark(self.field, self.error, None)

    def _place_slider(self, value: float, ends: tuple[float, float] | None = None) -> None:
        low, high = ends or (self.spec.low, self.spec.high)
        self.value, self.low, self.high = value, min(low, value), max(high, value)
        steps = int(min(self.high - self.low, _STEPS)) if self.spec.is_whole else _STEPS
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, steps)
            self.slider.setSingleStep(max(steps // 100, 1))
            self.slider.setPageStep(max(steps // 10, 1))
            self.slider.setValue(round(steps * (value - self.low) / (self.high - self.low or 1)))
        set_help(self.slider, f"From {number(self.low)} to {number(self.high)}")

    def _slide(self, position: int) -> None:
        self.value = live_samples.along(self.low, self.high, position / (self.slider.maximum() or 1), self.spec)
        self._write(self.value)
        self.edited.emit()

    def _read(self, *, is_finished: bool) -> None:
        text = self.field.text()
        if not is_finished and _UNFINISHED.fullmatch(text):
            return
        try:
            self._check(self, value := parse_value(text, self.spec.label))
        except InputError as error:
            is_list = live_samples.is_list_of(self._count, text)
            self.list_pasted.emit(text) if is_list else _mark(self.field, self.error, error)
            return
        _mark(self.field, self.error, None)
        self._place_slider(value)
        self.edited.emit()


class ValueFields(Card):
    # The user has changed `values`.
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(WIDTH)
        self._name_width = _NAME_WIDTH
        self.form: InputForm | None = None
        self.values: tuple[float, ...] = ()
        self.rows: list[ValueRow] = []
        self.line = _Field("All the values")
        self.line.textEdited.connect(lambda: self._read_line(is_finished=False))
        self.line.editingFinished.connect(lambda: self._read_line(is_finished=True) if self.line.isModified() else None)
        self.line_error, self._ranges = label(look="small", tone="bad", wrap=True), label(look="small", wrap=True)
        self._title, self._reset = ElidedLabel(look="strong"), button("Reset", self.reset, "link")
        self._list = column(gap=3)
        content = column(self._list, None, gap=0)
        content.setContentsMargins(0, 0, 4, 0)
        self.scroll_area = ScrollArea("The values, one by one", content)
        self.scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        heading = row(Grow(self._title), self._reset)
        self.parts = column(
            heading, self.line, self.line_error, Grow(self.scroll_area), self._ranges, gap=6, pad=(12, 8)
        )
        self.parts.addStretch(0)  # It takes the room while there are neither sliders nor curves.
        self.setLayout(self.parts)
        # A few rows at a time, since hundreds at once would stall the window.
        self.pending = QTimer(self, interval=5)
        self.pending.timeout.connect(self._add_rows)

    def show_form(self, form: InputForm) -> None:
        """The values stay if the network still takes as many."""
        if form == self.form:
            return
        self.form, count = form, value_count(form.signature)
        widths = (self.fontMetrics().horizontalAdvance(each.label) + 2 for each in form.sliders)
        self._name_width = min(max([_NAME_WIDTH, *widths]), _WIDEST_NAME)
        self.setFixedWidth(WIDTH + self._name_width - _NAME_WIDTH)
        self._title.setText(live_samples.inputs_in_words(form))
        self.line.setPlaceholderText(f"Type or paste {'the' if count is None else f'{count:,}'} values")
        self._ranges.setText(live_samples.ranges_in_words(form))
        for part in (self.scroll_area, self._reset, self._ranges):
            part.setVisible(bool(form.sliders))
        if self.rows and [each.spec.label for each in self.rows] == [each.label for each in form.sliders]:
            for each, spec in zip(self.rows, form.sliders, strict=True):  # The focus stays where it is.
                each.take_spec(spec)
            return
        clear(self._list)
        self.rows = []
        self.show_values(self.values if len(self.values) == count else tuple(each.start for each in form.sliders))
        self.pending.start()

    def show_values(self, values: Sequence[float]) -> None:
        self._set(values)
        self._write_line()

    def move_values(self, chosen: dict[int, float]) -> None:
        """By their places, as if their sliders were moved."""
        for place, value in chosen.items():
            if place < len(self.rows):
                self.rows[place].move_to(value)
        self._follow_rows()

    def reset(self) -> None:
        assert self.form is not None
        self.show_values([each.start for each in self.form.sliders])
        self.edited.emit()

    def take_text(self, text: str) -> None:
        if self.form is not None:
            self.line.setText(text.strip())
            self._read_line(is_finished=True)

    def range_of(self, place: int) -> tuple[float, float]:
        assert self.form is not None
        shown = self.rows[place] if place < len(self.rows) else self.form.sliders[place]
        return shown.low, shown.high

    def _set(self, values: Sequence[float]) -> None:
        self.values = tuple(values)
        for each, value in zip(self.rows, values, strict=False):
            each.show_value(value)

    def _write_line(self) -> None:
        self.line.setText(live_samples.values_as_text(self.values, ", "))
        self.line.setCursorPosition(0)
        _mark(self.line, self.line_error, None)

    def _add_rows(self) -> None:
        assert self.form is not None
        for spec in self.form.sliders[len(self.rows) : len(self.rows) + _ROWS_AT_ONCE]:
            added = ValueRow(spec, self.values[len(self.rows)], self._check, len(self.values))
            added.name.setFixedWidth(self._name_width)
            added.edited.connect(self._follow_rows)
            added.list_pasted.connect(self.take_text)
            self._list.addWidget(added)
            QWidget.setTabOrder(self.rows[-1].field if self.rows else self.line, added.slider)
            QWidget.setTabOrder(added.slider, added.field)
            self.rows.append(added)
        if len(self.rows) == len(self.form.sliders):
            self.pending.stop()

    def _check(self, edited: ValueRow, value: float) -> None:
        assert self.form is not None
        place = self.rows.index(edited)
        as_rows((*self.values[:place], value, *self.values[place + 1 :]), self.form.signature)

    def _follow_rows(self) -> None:
        self.values = (*(each.value for each in self.rows), *self.values[len(self.rows) :])
        self._write_line()
        self.edited.emit()

    def _read_line(self, *, is_finished: bool) -> None:
        """Too few values are marked only once the line is finished, since more may follow."""
        assert self.form is not None
        try:
            values = parse_values(self.line.text(), value_count(self.form.signature))
            as_rows(values, self.form.signature)
        except InputError as error:
            _mark(self.line, self.line_error, error, is_hint=not is_finished)
            return
        _mark(self.line, self.line_error, None)
        self._set(values)
        self.edited.emit()


def _mark(field: QLineEdit, words: QLabel, error: InputError | None, *, is_hint: bool = False) -> None:
    restyle(field, tone="bad" if error and not is_hint else "")
    if error is not None:
        restyle(words, tone="muted" if is_hint else "bad")
        words.setText(error.problem if is_hint else f"{error.problem} {error.fix}")
    field.setAccessibleDescription(words.text() if error else "")
    words.setVisible(error is not None)
