"""Rows, columns, forms, cards and dialogs, written as nested calls."""

from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QDialog, QFormLayout, QFrame, QLayout, QScrollArea, QWidget

from workbench_ui import theme
from workbench_ui.widgets.controls import term


class Grow(NamedTuple):
    """A part that takes this share of the room to spare."""

    part: QWidget | QLayout
    share: int = 1


# In a row or a column, None is a stretch and a number is a space.
Part = QWidget | QLayout | Grow | int | None


class Card(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "card")


class ScrollArea(QScrollArea):
    """It scrolls up and down only."""

    def __init__(self, name: str, content: QLayout, look: str = "") -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName(name)
        self.setProperty("look", look)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(frame(content, "plain"))


class Dialog(QDialog):
    """It is deleted when it closes."""

    def __init__(self, title: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)


def _box(direction: QBoxLayout.Direction, parts: tuple[Part, ...], gap: int, pad: int | tuple[int, int]) -> QBoxLayout:
    layout = QBoxLayout(direction)
    across, down = (pad, pad) if isinstance(pad, int) else pad
    layout.setContentsMargins(across, down, across, down)
    layout.setSpacing(gap)
    add_to(layout, *parts)
    return layout


def add_to(layout: QBoxLayout, *parts: Part) -> None:
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, int):
            layout.addSpacing(part)
        else:
            item, share = part if isinstance(part, Grow) else (part, 0)
            layout.addLayout(item, share) if isinstance(item, QLayout) else layout.addWidget(item, share)


def row(*parts: Part, gap: int = theme.GAP, pad: int | tuple[int, int] = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, gap, pad)


def column(*parts: Part, gap: int = theme.GAP, pad: int | tuple[int, int] = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, gap, pad)


def frame(content: QLayout, look: str = "") -> QFrame:
    widget = QFrame()
    widget.setProperty("look", look)
    widget.setLayout(content)
    return widget


def card(*parts: Part, gap: int = theme.GAP, pad: int = 14) -> QFrame:
    return frame(column(*parts, gap=gap, pad=pad), "card")


def clear(layout: QLayout) -> None:
    while layout.count() and (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()
        elif (inner := item.layout()) is not None:
            clear(inner)
            inner.deleteLater()


def form(fields: Iterable[tuple[str, QWidget]]) -> QFormLayout:
    layout = QFormLayout(horizontalSpacing=12, verticalSpacing=6)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, field in fields:
        caption = term(title)
        caption.setMinimumSize(56, 30)
        caption.setToolTip(field.toolTip() or caption.toolTip())
        field.setAccessibleName(title or field.accessibleName())
        layout.addRow(caption, field)
    return layout
