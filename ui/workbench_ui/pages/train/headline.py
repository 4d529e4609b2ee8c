"""The line above the tabs: how far a training is, or what came of it."""

from PySide6.QtWidgets import QProgressBar, QPushButton

from workbench_ui.widgets.controls import ElidedLabel, IconLabel, named
from workbench_ui.widgets.layout import Card, Grow, column, row

_STEPS, _HEIGHT, _BAR_WIDTH = 1000, 62, 180


class Headline(Card):
    """It keeps its height whatever it says. `actions` are the buttons that concern the run."""

    def __init__(self, *actions: QPushButton) -> None:
        super().__init__()
        self.setFixedHeight(_HEIGHT)
        self._icon, self.title, self.detail = (
            IconLabel("check", size=22),
            ElidedLabel(look="strong"),
            ElidedLabel(tone="muted"),
        )
        self.bar = named(QProgressBar(textVisible=False), "Progress of the training")
        self.bar.setFixedWidth(_BAR_WIDTH)
        words = column(None, self.title, self.detail, None, gap=2)
        self.setLayout(row(self._icon, Grow(words), self.bar, *actions, gap=10, pad=(14, 4)))

    def say(self, icon: str, tone: str, title: str, detail: str, share: float | None = None) -> None:
        """With a `share` of the work done, it shows a bar."""
        self._icon.show_icon(icon, tone)
        self.title.setText(title)
        self.detail.setText(detail)
        self.setAccessibleName(f"{title}. {detail}")
        self.bar.setVisible(share is not None)
        self.bar.setRange(0, _STEPS)
        self.bar.setValue(round(_STEPS * (share or 0)))
