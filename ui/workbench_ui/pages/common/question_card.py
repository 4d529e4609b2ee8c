"""A question about the data, with its likeliest answer chosen, so that one click goes on."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QRadioButton, QSizePolicy

from workbench import Question
from workbench.viewmodel import Choice
from workbench_ui.widgets.controls import IconButton, IconLabel, button, label, set_help
from workbench_ui.widgets.layout import Card, Grow, clear, column, row

_LONGEST_TITLE = 120


class QuestionCard(Card):
    dismissed = Signal()
    columns_wanted = Signal()
    # The Choice whose button is checked now, before it is used.
    marked = Signal(object)

    def __init__(self, *, offers_columns: bool = False) -> None:
        """With `offers_columns`, a question about a table has a button that emits `columns_wanted`."""
        super().__init__()
        self._offers_columns = offers_columns
        self.setAccessibleName("A question about the data")
        self.question: Question | None = None
        self._on_answer: Callable[[Choice], object] = lambda choice: None
        self._problem, self._advice = label(tone="muted", wrap=True, selectable=True), label(look="small", wrap=True)
        self._title = label(look="strong")
        self._options, self._group = column(gap=0), QButtonGroup(self)
        self._other = button("Other columns…", self.columns_wanted.emit)
        self._group.idToggled.connect(self._tell_marked)
        self._go = button("Use this", self._answer, "main")
        foot = row(self._go, self._other, Grow(self._advice))
        words = column(self._title, 3, self._problem, 6, self._options, 8, foot, None, gap=0, pad=(0, 6))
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
        self._group.button(0).setChecked(True)
        self._other.setVisible(self._offers_columns and self.is_about("columns"))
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

    def _tell_marked(self, number: int, is_checked: bool) -> None:
        if is_checked and self.question is not None:
            self.marked.emit(self.question.choices[number])

    def _answer(self) -> None:
        assert self.question is not None
        self._on_answer(self.question.choices[self._group.checkedId()])
