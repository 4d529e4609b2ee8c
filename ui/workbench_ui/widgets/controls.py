"""Labels, buttons and combo boxes. Their text is always plain, since names come from the user's files."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QLabel, QLayout, QMenu, QPushButton, QSizePolicy, QWidget

from workbench_ui import theme
from workbench_ui.glossary import meaning_of

Widget = TypeVar("Widget", bound=QWidget)


def named(widget: Widget, name: str) -> Widget:
    """Give a widget that has no caption the name that a screen reader says."""
    widget.setAccessibleName(name)
    return widget


def restyle(widget: QWidget, **properties: str) -> None:
    if all(widget.property(name) == value for name, value in properties.items()):
        return
    for name, value in properties.items():
        widget.setProperty(name, value)
    widget.style().unpolish(widget)
    widget.style().polish(widget)


def set_help(widget: QWidget, text: str) -> None:
    widget.setToolTip(tooltip(text))
    widget.setAccessibleDescription(text)


def tooltip(text: str) -> str:
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def enable(widget: QWidget, why_not: str | None, otherwise: str = "") -> None:
    """A disabled control says why."""
    widget.setEnabled(not why_not)
    set_help(widget, why_not or otherwise)


def label(text: str = "", look: str = "", tone: str = "", *, wrap: bool = False, selectable: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("look", look)
    widget.setProperty("tone", tone)
    if selectable:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if wrap:
        # A long name with no spaces must not widen the panel.
        widget.setMinimumWidth(1)
    return widget


def term(text: str, look: str = "", tone: str = "") -> QLabel:
    """A heading or a caption, whose tooltip says what it means."""
    widget = label(text, look, tone)
    set_help(widget, meaning_of(text))
    return widget


class ElidedLabel(QLabel):
    """One line that gives way in a narrow window. Its tooltip has the whole text."""

    def __init__(self, text: str = "", look: str = "", tone: str = "", *, middle: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self._mode = Qt.TextElideMode.ElideMiddle if middle else Qt.TextElideMode.ElideRight
        self.setProperty("look", look)
        self.setProperty("tone", tone)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(24, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), self._mode, self.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(self.rect(), int(self.alignment()), text)


class IconLabel(QWidget):
    """An icon that follows the theme."""

    def __init__(self, name: str, tone: str = "muted", size: int = 18) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self.show_icon(name, tone)

    def show_icon(self, name: str, tone: str) -> None:
        self._name, self._tone = name, tone
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            theme.draw_icon(painter, self.rect(), self._name, self._tone)


def button(text: str, on_click: Callable[[], object] | None = None, look: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setProperty("look", look)
    widget.setAutoDefault(False)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if on_click is not None:
        widget.clicked.connect(lambda: on_click())
    return widget


def combo(items: Sequence[str], current: str = "", on_choice: Callable[[str], object] | None = None) -> QComboBox:
    """`on_choice` hears only of the user's choices."""
    widget = QComboBox()
    widget.addItems(items)
    widget.setCurrentText(current)
    if on_choice is not None:
        widget.textActivated.connect(on_choice)
    return widget


def narrow_combo(name: str, letters: int = 0) -> QComboBox:
    """One that long items do not widen."""
    widget = named(QComboBox(minimumContentsLength=letters), name)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return widget


def set_items(widget: QComboBox, items: Mapping[str, str], current: str) -> None:
    """Each text with its data, and no signal. If `current` is not among the data, the first is chosen."""
    with QSignalBlocker(widget):
        if list(items.items()) != [(widget.itemText(i), widget.itemData(i)) for i in range(widget.count())]:
            widget.clear()
            for text, data in items.items():
                widget.addItem(text, data)
            widget.view().setMinimumWidth(widget.view().sizeHintForColumn(0) + 24)
        widget.setCurrentIndex(max(widget.findData(current), 0))


class IconButton(QPushButton):
    def __init__(self, icon: str, name: str, on_click: Callable[[], object]) -> None:
        super().__init__(autoDefault=False)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._icon = icon
        self.setProperty("look", "quiet")
        self.setToolTip(name)
        self.setFixedSize(30, 30)
        self.clicked.connect(lambda: on_click())

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            theme.draw_icon(painter, self.rect().adjusted(6, 6, -6, -6), self._icon)


def menu_button(icon: str, name: str, menu: QMenu) -> IconButton:
    widget: IconButton = IconButton(icon, name, lambda: menu.popup(widget.mapToGlobal(widget.rect().bottomLeft())))
    return widget


class Tile(QPushButton):
    """A button that holds other widgets."""

    def __init__(self, name: str, content: QLayout, look: str = "tile") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setProperty("look", look)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.setLayout(content)
        self._content = content
        for child in self.findChildren(QWidget):
            child.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def sizeHint(self) -> QSize:
        return self._content.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self._content.minimumSize()


class Disclosure(QPushButton):
    """A button that folds rare options away."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__(autoDefault=False)
        self.setProperty("look", "link")
        self.setAccessibleName(title)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCheckable(True)
        self._title, self._content = title, content
        self.toggled.connect(self._fold)
        self._fold(False)

    def _fold(self, is_open: bool) -> None:
        self.setText(f"{self._title} {'▴' if is_open else '▾'}")
        self._content.setVisible(is_open)
