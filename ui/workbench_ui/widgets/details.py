"""The panel on the right, which describes whatever is selected."""

from collections.abc import Callable, Iterable

from PySide6.QtCore import Qt, QTimer

from workbench_ui import theme
from workbench_ui.glossary import meaning_of
from workbench_ui.widgets.controls import ElidedLabel, label, set_help, term
from workbench_ui.widgets.layout import Part, ScrollArea, add_to, clear, column, row


class Details(ScrollArea):
    """Filled from the top down, after `begin`."""

    def __init__(self) -> None:
        self._parts = column(gap=6)
        super().__init__("Details", column(self._parts, None, gap=0, pad=theme.PAD), "right")
        self.setMinimumWidth(theme.DETAILS_WIDTH)
        self._fill: Callable[[], None] = lambda: None
        self.pending = QTimer(self, singleShot=True, interval=theme.AFTER_PAINTING_MS)
        self.pending.timeout.connect(lambda: self._fill())

    def fill_soon(self, fill: Callable[[], None]) -> None:
        """Once the page has been painted, so that a long panel and the page do not stall the window together."""
        self._fill = fill
        self.pending.start()

    def begin(self, title: str, subtitle: str = "") -> None:
        clear(self._parts)
        heading = column(ElidedLabel(title, "title", middle=True), gap=2)
        if subtitle:
            heading.addWidget(label(subtitle, tone="muted", wrap=True))
        self.add(heading)

    def add(self, *parts: Part) -> None:
        add_to(self._parts, *parts)

    def section(self, heading: str, *parts: Part) -> None:
        self.add(12, term(heading, "heading"), *parts)

    def text(self, heading: str, *paragraphs: str) -> None:
        self.section(heading, *(label(paragraph, wrap=True) for paragraph in paragraphs))

    def remarks(self, tone: str, *paragraphs: str) -> None:
        """Text with no heading of its own."""
        self.add(*(label(paragraph, tone=tone, wrap=True) for paragraph in paragraphs))

    def facts(self, heading: str, pairs: Iterable[tuple[str, str]]) -> None:
        """A section of names and values. With no pairs it is left out."""
        if pairs := list(pairs):
            self.section(heading)
            self.pairs(pairs)

    def pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            shown = ElidedLabel(value)
            shown.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            width = self.fontMetrics().horizontalAdvance(value) + 1
            shown.setMinimumWidth(min(width, 180))  # The name gives way first.
            caption = ElidedLabel(name, tone="muted", middle=True)
            caption.setMinimumWidth(min(self.fontMetrics().horizontalAdvance(name) + 1, 80))  # But it stays legible.
            if meaning := meaning_of(name):
                set_help(caption, f"{name}: {meaning}")
            self.add(row(caption, None, shown, gap=6))
