"""A question about the data, with its likeliest answer chosen, so that one click goes on."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QLineEdit, QRadioButton, QSizePolicy

from workbench import Question
from workbench.viewmodel import Choice
from workbench_ui.widgets.controls import IconButton, IconLabel, button, label, named, set_help
from workbench_ui.widgets.layout import Card, Grow, clear, column, row

_LONGEST_TITLE = 88


class QuestionCard(Card):
    dismissed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("A question about the data")
        self.question: Question | None = None
        self._on_answer: Callable[[Choice], object] = lambda choice: None
        self._problem, self._advice = label(tone="muted", wrap=True, selectable=True), label(look="small", wrap=True)
        self._title = label(look="strong")
        self._options, self._group = column(gap=0), QButtonGroup(self)
        self._other = QRadioButton("Other columns:")
        self.typed = named(QLineEdit(placeholderText="Headings or numbers, such as x, v, 3-5"), "Other columns")
        self.typed.textEdited.connect(lambda: self._other.setChecked(True))
        self.typed.returnPressed.connect(self._answer)
        self._go = button("Use this", self._answer, "main")
        foot = row(self._go, Grow(self._advice), gap=12)
        words = column(
            self._title, 3, self._problem, 6, self._options, row(self._other, self.typed), 8, foot, gap=0, pad=(0, 6)
        )
        close = column(IconButton("close", "Dismiss the question", self.dismiss), None, gap=0)
        self.setLayout(row(column(6, IconLabel("help-circle", "accent"), None, gap=0), Grow(words), close, pad=(10, 6)))
        self.hide()

    def ask(self, question: Question, on_answer: Callable[[Choice], object]) -> None:
        self.question, self._on_answer = question, on_answer
        self._title.setText(question.title)
        self._problem.setText(question.problem)
        self._advice.setText(question.advice)
        for option in self._group.buttons():
            self._group.removeButton(option)
        clear(self._options)
        for number, choice in enumerate(question.choices):
            title = choice.title if len(choice.title) <= _LONGEST_TITLE else f"{choice.title[: _LONGEST_TITLE - 1]}…"
            option = QRadioButton(title.replace("&", "&&"))
            option.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            set_help(option, choice.title)
            self._group.addButton(option, number)
            self._options.addWidget(option)
        self._group.addButton(self._other, len(question.choices))
        self._group.button(0).setChecked(True)
        self.typed.clear()
        for widget in (self._other, self.typed):
            widget.setVisible(self.is_about("columns"))
        self.show()
        self._go.setFocus()

    @property
    def is_open(self) -> bool:
        return self.question is not None

    def is_about(self, setting: str) -> bool:
        return self.question is not None and setting in self.question.choices[0].settings

    def dismiss(self) -> None:
        self.question = None
        self.hide()
        self.dismissed.emit()

    def _answer(self) -> None:
        assert self.question is not None
        typed = Choice(title=self._other.text(), settings={"columns": self.typed.text()})
        self._on_answer((*self.question.choices, typed)[self._group.checkedId()])
