"""The three groups of the Measure page, the views in each, and the bar that chooses among them."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTabBar, QWidget

from workbench_ui.glossary import GLOSSARY
from workbench_ui.pages.common.choices import Choices
from workbench_ui.widgets.controls import named, tooltip
from workbench_ui.widgets.layout import row

_ABOUT_GROUPS = {
    "Accuracy": "Where the selected engine’s answers are not the network’s",
    "Speed": "How long each engine takes",
    "Details": "Every figure, each layer, and earlier results",
}
GROUPS = {
    "Accuracy": {"Accuracy": _ABOUT_GROUPS["Accuracy"]},
    "Speed": {
        "Latency": "Each engine’s time, and its accuracy against that",
        "Runs": "How the times of single runs are spread, and how they changed from run to run",
        "Batch sizes": "Latency, throughput and memory as one run takes more samples",
        "CPU or GPU": "When a GPU helps: the time on each device as the batch grows",
        "Which GPU": "An estimate of the network’s time on GPUs that are not here",
        "Microcontroller": "Instructions, flash, RAM and stack, and whether they fit your limits",
    },
    "Details": {
        "Figures": "All that has been measured of each engine",
        "Layers": "The time that each layer takes, in one engine or in two",
        "Roofline": GLOSSARY["Roofline"],
        "Why": "What limits the engine, in sentences",
        "History": "Timings from other machines and earlier builds",
    },
}
VIEWS = [view for views in GROUPS.values() for view in views]


class ViewBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tabs = named(QTabBar(drawBase=False, expanding=False, usesScrollButtons=False), "Groups")
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 7px 2px 6px 2px; margin-right: 9px; font-weight: 600; }")
        for name, about in _ABOUT_GROUPS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(name), tooltip(about))
        self.choices = {group: Choices(views) for group, views in GROUPS.items() if len(views) > 1}
        for each in self.choices.values():
            each.chosen.connect(self.changed)
        # What a view puts at the right end.
        self.corner = row(gap=6)
        self.setLayout(row(self.tabs, 2, *self.choices.values(), None, self.corner, gap=0))
        self.setFixedHeight(32)
        self.tabs.currentChanged.connect(self._follow_group)
        self._follow_group()

    @property
    def group(self) -> str:
        return self.tabs.tabText(self.tabs.currentIndex())

    @property
    def view(self) -> str:
        return self.choices[self.group].current if self.group in self.choices else self.group

    def show_view(self, name: str) -> None:
        """A view, or a group with the view that it last had."""
        group = name if name in GROUPS else next(group for group, views in GROUPS.items() if name in views)
        if name != group:
            self.choices[group].current = name
        if group == self.group:
            self.changed.emit()
        self.tabs.setCurrentIndex(list(GROUPS).index(group))

    def turn(self, by: int) -> None:
        self.show_view(VIEWS[(VIEWS.index(self.view) + by) % len(VIEWS)])

    def _follow_group(self) -> None:
        for group, each in self.choices.items():
            each.setVisible(group == self.group)
        self.changed.emit()
