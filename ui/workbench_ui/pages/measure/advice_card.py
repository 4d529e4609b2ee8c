"""The answer that leads the page: which engine to ship, and what one click would mend. Or how far a search has come."""

from bisect import bisect_left

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QProgressBar, QPushButton, QSizePolicy

from workbench.viewmodel.advice import Advice, Remedy, SearchProgress, tone_of
from workbench_ui.widgets.controls import IconLabel, button, enable, named, restyle, tooltip
from workbench_ui.widgets.layout import Card, Grow, column, row

_ICONS = {"good": "check-circle", "warning": "alert", "bad": "close-circle", "muted": "help-circle-outline"}
_WRAPPED = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignVCenter
_GAP, _PAD = 2, 6
_TIPS = {
    "rebuild": "Build the stale engines again, and measure them.",
    "keep layers": "Build {} again with those layers in float, and measure it.",
    "search": "Search for the fewest layers that {} has to keep in float, and measure that engine.",
    "build fp32": "Build an engine like {} in fp32, and measure it.",
    "add data": "Go to the Data page.",
    "train": "Go to the Train page, which teaches the network to do with fewer bits.",
}


class _TwoLines(QLabel):
    """It keeps its height, so that a longer text moves nothing. Its tooltip has the whole text."""

    def __init__(self, look: str) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("look", look)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tooltip(text))

    def sizeHint(self) -> QSize:
        return QSize(1, 2 * self.fontMetrics().lineSpacing() + 2)

    minimumSizeHint = sizeHint

    def paintEvent(self, event: QPaintEvent) -> None:
        def is_too_long(text: str) -> bool:
            room = QRect(0, 0, self.width(), 0)
            return self.fontMetrics().boundingRect(room, _WRAPPED, text).height() > self.height()

        text = self.text()
        if is_too_long(text):
            text = text[: bisect_left(range(len(text)), True, key=lambda end: is_too_long(f"{text[:end]}…")) - 1] + "…"
        with QPainter(self) as painter:
            painter.drawText(self.rect(), _WRAPPED, text)


class AdviceCard(Card):
    remedy_chosen = Signal(object)  # A Remedy.
    export_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("The answer")
        self._icon, self.sentence, self.notes = IconLabel("alert", size=26), _TwoLines("strong"), _TwoLines("small")
        self._remedies: list[Remedy] = []
        self._engine = ""
        self.buttons: list[QPushButton] = [button("", lambda at=at: self._choose(at)) for at in range(2)]  # type: ignore[misc]
        self.export = button("Export…", lambda: self.export_chosen.emit(self._engine))
        self.bar = named(QProgressBar(textVisible=False), "Progress of the search")
        self.bar.setFixedWidth(200)
        below = row(Grow(self.notes), self.bar, *self.buttons, gap=6)
        words = column(row(Grow(self.sentence), self.export), below, gap=_GAP)
        self.setLayout(row(self._icon, Grow(words), pad=(12, _PAD)))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        """As high as both of its rows, so that nothing below moves while a sentence stands alone in its middle."""
        rows = (max(text.sizeHint().height(), self.export.sizeHint().height()) for text in (self.sentence, self.notes))
        margins = self.contentsMargins()
        return QSize(super().sizeHint().width(), sum(rows) + _GAP + 2 * _PAD + margins.top() + margins.bottom())

    def show_advice(self, advice: Advice, why_not: str | None, why_no_export: str | None) -> None:
        tone = tone_of(advice)
        self._say(_ICONS[tone], tone, advice.sentence, " ".join(advice.notes))
        # The main button measures.
        self._remedies = [remedy for remedy in advice.remedies if remedy.kind != "measure"]
        for each, remedy in zip(self.buttons, self._remedies, strict=False):
            each.setText(remedy.text)
            enable(each, why_not if remedy.is_automatic else None, _TIPS[remedy.kind].format(remedy.engine))
        self._engine = advice.engine or ""
        enable(self.export, why_no_export, f"Write {self._engine} as a bundle that runs on its own.")
        self._show_controls(is_searching=False)

    def show_search(self, search: SearchProgress | None, doing: str) -> None:
        """`search` is None until the candidates are known."""
        step = f": step {search.step} of {search.steps}" if search else ""
        self._say("magnify", "accent", f"Finding the best engine{step}", doing)
        self.bar.setRange(0, search.steps if search else 0)
        self.bar.setValue(search.step - 1 if search else 0)
        self._remedies, self._engine = [], ""
        self._show_controls(is_searching=True)

    def _say(self, icon: str, tone: str, sentence: str, notes: str) -> None:
        self._icon.show_icon(icon, tone)
        self.sentence.setText(sentence)
        self.notes.setText(notes)
        self.setAccessibleDescription(f"{sentence} {notes}")
        restyle(self, tone=tone if tone in ("good", "bad", "warning") else "")

    def _show_controls(self, *, is_searching: bool) -> None:
        self.bar.setVisible(is_searching)
        self.notes.setVisible(bool(self.notes.text() or self._remedies or is_searching))
        self.export.setVisible(bool(self._engine))
        for at, each in enumerate(self.buttons):
            each.setVisible(at < len(self._remedies))

    def _choose(self, at: int) -> None:
        self.remedy_chosen.emit(self._remedies[at])
