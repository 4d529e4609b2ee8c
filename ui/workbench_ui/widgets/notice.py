"""A message of one line, which stands beside what it concerns and opens for more. It never moves the controls."""

import textwrap
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt
from PySide6.QtGui import QFontDatabase, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QFrame, QSizePolicy, QStackedLayout, QWidget

from workbench import WorkbenchError
from workbench_ui.widgets.controls import ElidedLabel, IconButton, IconLabel, button, label, restyle
from workbench_ui.widgets.layout import Grow, Part, ScrollArea, column, row

LINE_HEIGHT = 28
_POPUP_WIDTHS, _POPUP_HEIGHT = (420, 760), 360


class Notice(QFrame):
    """An error, a warning, a question or good news. Its line keeps its room while it is hidden."""

    def __init__(self, *, can_be_dismissed: bool = True) -> None:
        """One that states how things are, rather than what has happened, should not be dismissed."""
        super().__init__()
        self.setProperty("look", "notice")
        self.text, self.holds_question = "", False
        self._problem = self._fix = self._code = ""
        self._action: Callable[[], object] = self.hide
        self._icon, self._line = IconLabel("alert", size=16), ElidedLabel()
        self._line.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._line.installEventFilter(self)
        self._offer, self._more = button("", lambda: self._action(), "link"), button("More", self.open, "link")
        dismiss = IconButton("close", "Dismiss", self.hide)
        dismiss.setFixedSize(LINE_HEIGHT - 2, LINE_HEIGHT - 2)
        line = row(self._icon, Grow(self._line), self._more, self._offer, dismiss, gap=6)
        line.setContentsMargins(8, 0, 0 if can_be_dismissed else 6, 0)
        self.setLayout(line)
        dismiss.setVisible(can_be_dismissed)
        self.setFixedHeight(LINE_HEIGHT)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
        self.hide()

    def show_error(self, error: WorkbenchError) -> None:
        self._show("alert-circle", "bad", error.problem, error.fix)

    def show_warning(self, text: str, more: str = "") -> None:
        self._show("alert", "warning", text, more)

    def show_question(self, text: str) -> None:
        self._show("help-circle", "warning", text, "")
        self.holds_question = True

    def show_success(self, text: str, more: str = "") -> None:
        self._show("check-circle", "good", text, more)

    def show_note(self, text: str, more: str = "") -> None:
        self._show("information-outline", "muted", text, more)

    def offer(self, text: str, action: Callable[[], object]) -> None:
        """Add a button that carries out the fix of the message shown."""
        self._action = action
        self._offer.setText(text)
        self._offer.show()

    def open(self) -> None:
        """Show the whole message over the page, until a click elsewhere or Escape."""
        parts: list[Part] = [label(self._problem, wrap=True, selectable=True)]
        if self._fix:
            parts.append(label(self._fix, tone="muted", wrap=True, selectable=True))
        if self._code:
            parts.append(code := label(self._code, "code", wrap=True, selectable=True))
            code.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        popup = QFrame(self, Qt.WindowType.Popup)
        popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        popup.setProperty("look", "popup")
        copy = IconButton("content-copy", "Copy this message", lambda: QApplication.clipboard().setText(self.text))
        words = ScrollArea("The whole message", column(*parts, None, gap=6, pad=(0, 6)))
        popup.setLayout(row(Grow(words), column(copy, None), pad=(12, 6)))
        popup.ensurePolished()
        width = min(max(self.width(), _POPUP_WIDTHS[0]), _POPUP_WIDTHS[1])
        content = words.widget()
        assert content is not None
        size = QSize(width, min(max(content.heightForWidth(width - 80), 30) + 16, _POPUP_HEIGHT))
        place, screen = self.mapToGlobal(QPoint(0, self.height() + 2)), self.screen().availableGeometry()
        if place.y() + size.height() > screen.bottom():
            place.setY(place.y() - size.height() - self.height() - 4)
        place.setX(max(min(place.x(), screen.right() - width), screen.left()))
        popup.setFixedSize(size)
        popup.move(place)
        popup.show()
        words.setFocus()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.open()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QResizeEvent):
            self._offer_more()
        return False

    def _offer_more(self) -> None:
        """Unless the line holds the whole message."""
        room = self._line.width() + (0 if self._more.isHidden() else self._more.width() + 6)
        is_cut = self._line.fontMetrics().horizontalAdvance(self._line.text()) > room
        self._more.setVisible(is_cut or "\n" in self._problem or "\n" in self._fix or bool(self._code))

    def _show(self, icon: str, tone: str, problem: str, fix: str) -> None:
        self.text, self.holds_question = f"{problem}\n{fix}".strip(), False
        self._problem, (self._fix, self._code) = problem, split_code(fix)
        self._offer.hide()
        if self._code:
            self.offer("Copy the code", lambda: QApplication.clipboard().setText(self._code))
        self._icon.show_icon(icon, tone)
        self._line.setText(" ".join(f"{problem} {self._fix}".split()))
        self.setAccessibleName(self.text)
        restyle(self, tone=tone)
        self._offer_more()
        self.show()


class NoticeLine(QWidget):
    """A line that holds `usual`, such as a subtitle, for as long as there is no notice to show."""

    def __init__(self, notice: Notice, usual: QWidget) -> None:
        super().__init__()
        was_hidden, layers = notice.isHidden(), QStackedLayout(self)
        layers.setStackingMode(QStackedLayout.StackingMode.StackAll)
        layers.addWidget(usual)
        layers.addWidget(notice)
        layers.setCurrentWidget(notice)
        notice.setHidden(was_hidden)
        self.setFixedHeight(LINE_HEIGHT)


def split_code(fix: str) -> tuple[str, str]:
    """The words of a fix, and the indented lines that end it, which are code to run."""
    words, _, rest = fix.partition("\n")
    is_code = bool(rest) and all(line.startswith("  ") for line in rest.splitlines())
    return (words, textwrap.dedent(rest)) if is_code else (fix, "")
