"""Errors, warnings, verdicts, and what an empty page says."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication, QFrame

from workbench import WorkbenchError
from workbench_ui.widgets.controls import IconButton, IconLabel, button, label, restyle, term
from workbench_ui.widgets.layout import Card, Grow, Part, column, row
from workbench_ui.widgets.notice import split_code


class Banner(Card):
    """A whole message with its fix, for a dialog, which grows to hold it. A page has a `Notice` instead."""

    def __init__(self) -> None:
        super().__init__()
        self._icon = IconLabel("alert-circle", "bad")
        text = partial(label, wrap=True, selectable=True)
        self._problem, self._fix, self._code = text(), text(tone="muted"), text(look="code")
        self._code.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text, self.holds_question = "", False
        copy = IconButton("content-copy", "Copy this message", lambda: QApplication.clipboard().setText(self.text))
        self._action: Callable[[], object] = self.hide
        self._offer = button("", lambda: self._action())
        buttons = row(copy, IconButton("close", "Dismiss", self.hide), gap=0)
        words = column(self._problem, self._fix, self._code, row(self._offer, None), gap=3, pad=(0, 6))
        icon = column(6, self._icon, None, gap=0)
        self.setLayout(row(icon, Grow(words), column(buttons, None, gap=0), pad=(10, 4)))
        self.setSizePolicy(self.sizePolicy().horizontalPolicy(), self.sizePolicy().Policy.Maximum)
        self.hide()

    def show_error(self, error: WorkbenchError) -> None:
        self._show("alert-circle", "bad", error.problem, error.fix)

    def show_warning(self, text: str) -> None:
        self._show("alert", "warning", text, "")

    def show_question(self, text: str) -> None:
        self._show("help-circle", "warning", text, "")
        self.holds_question = True

    def show_success(self, text: str) -> None:
        self._show("check-circle", "good", text, "")

    def offer(self, text: str, action: Callable[[], object]) -> None:
        """Add a button that carries out the fix of the message shown."""
        self._action = action
        self._offer.setText(text)
        self._offer.show()

    def _show(self, icon: str, tone: str, problem: str, fix: str) -> None:
        self.text, self.holds_question = f"{problem}\n{fix}".strip(), False
        fix, code = split_code(fix)
        self._code.setText(code)
        self._code.setVisible(bool(code))
        self._offer.hide()
        if code:
            self.offer("Copy the code", lambda: QApplication.clipboard().setText(code))
        self._icon.show_icon(icon, tone)
        self._problem.setText(problem)
        self._fix.setText(fix)
        self._fix.setVisible(bool(fix))
        restyle(self, tone=tone)
        self.show()


class VerdictCard(Card):
    """A headline in a colour, with its reason. `name` is a term of the glossary."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.headline, self.reason = term(name, "strong"), label(wrap=True)
        self.headline.setWordWrap(True)
        self.content = column(self.headline, self.reason, gap=3, pad=(12, 10))
        self.setLayout(self.content)

    def say(self, headline: str, reason: str, tone: str = "") -> None:
        self.headline.setText(headline)
        self.reason.setText(reason)
        self.setAccessibleDescription(f"{headline}. {reason}")
        restyle(self.headline, tone=tone)
        restyle(self, tone="bad" if tone == "bad" else "")


class EmptyState(QFrame):
    """Stands where content will be, and says what to do next."""

    def __init__(self, icon: str, title: str = "", advice: str = "", *actions: Part, look: str = "card") -> None:
        super().__init__()
        self.setProperty("look", look)
        self._title, self._advice = label(title, "strong"), label(advice, tone="muted", wrap=True)
        for text in (self._title, self._advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.icon = IconLabel(icon, size=36)
        picture = row(None, self.icon, None)
        self.setLayout(
            column(None, picture, self._title, self._advice, 6, row(None, *actions, None), None, gap=6, pad=24)
        )

    def say(self, title: str, advice: str) -> None:
        self._title.setText(title)
        self._advice.setText(advice)
