"""The sentences that explain an engine. A click on one selects the layers that it is about."""

from functools import partial
from itertools import groupby

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QSizePolicy

from workbench.base.formatting import count
from workbench.viewmodel import Explanation, Reason, facts
from workbench_ui.document import Document
from workbench_ui.widgets.controls import Tile, label
from workbench_ui.widgets.layout import ScrollArea, add_to, clear, column


class _Sentence(Tile):
    def __init__(self, reason: Reason) -> None:
        link = label(f"Select {count(len(reason.layers), 'layer')}", "small", "accent")
        self._words = column(label(reason.text, wrap=True), link, gap=2, pad=(8, 6))
        super().__init__(reason.text, self._words, "flat")
        self.layers = reason.layers
        self.setCheckable(True)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def minimumSizeHint(self) -> QSize:
        return QSize(1, 1)


class Reasons(ScrollArea):
    def __init__(self, document: Document) -> None:
        self._parts = column(gap=0)
        super().__init__("Why", column(self._parts, None, gap=0, pad=6), "card")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._document = document
        self._shown: Explanation | None = None
        self.sentences: list[_Sentence] = []
        self._clicked: _Sentence | None = None

    def show_explanation(self, explanation: Explanation) -> None:
        if explanation != self._shown:
            self._shown, self.sentences = explanation, []
            clear(self._parts)
            for topic, reasons in groupby(explanation.reasons, lambda reason: reason.topic):
                add_to(self._parts, 6, column(label(facts.TOPICS[topic], "heading"), pad=(8, 2)))
                for reason in reasons:
                    self._add(reason)
            if explanation.roofline is None:
                advice = label("Press Explain for what limits each layer.", tone="muted", wrap=True)
                add_to(self._parts, column(advice, pad=8))
        self._follow()

    def _follow(self) -> None:
        for sentence in self.sentences:
            sentence.setChecked(sentence is self._clicked and sentence.layers == self._document.selected_layers)

    def _add(self, reason: Reason) -> None:
        if not reason.layers:
            add_to(self._parts, column(label(reason.text, wrap=True, selectable=True), pad=(8, 6)))
            return
        sentence = _Sentence(reason)
        sentence.clicked.connect(partial(self._select, sentence))
        self.sentences.append(sentence)
        add_to(self._parts, sentence)

    def _select(self, sentence: _Sentence) -> None:
        self._clicked = sentence
        self._document.select_layers(sentence.layers if sentence.isChecked() else ())
        self._follow()
