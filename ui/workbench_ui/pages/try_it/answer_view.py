"""The answer in one sentence, and under it the answer drawn, all its values, or a layer's activations."""

from functools import cached_property
from itertools import islice
from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar, QWidget

from workbench.viewmodel import live_answers, live_charts
from workbench.viewmodel.predictions import InputForm, SideBySide, Sweep, value_labels
from workbench_ui.document import Document
from workbench_ui.pages.try_it.layer_view import LayerView
from workbench_ui.pages.try_it.picture_answer import PictureAnswer
from workbench_ui.pages.try_it.sweep_card import SweepCard
from workbench_ui.pages.try_it.value_answer import BarsCard, CurvesCard, TableCard
from workbench_ui.widgets.controls import named, tooltip
from workbench_ui.widgets.layout import column

Part = TypeVar("Part", bound=QWidget)
_TABS = {
    "Answer": "The answer, drawn.",
    "Values": "Each value of each output.",
    "Layers": "What each layer of the network gives for this sample.",
}


class AnswerView(QWidget):
    """Each part is made when it is first needed."""

    # Another sweep or layer may be wanted now.
    changed = Signal()
    threshold_moved = Signal(float)
    picked = Signal(object)

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.tabs = named(QTabBar(drawBase=False, expanding=False), "Tabs")
        for title, meaning in _TABS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(title), tooltip(meaning))
        self.tabs.currentChanged.connect(self.changed)
        self._parts: dict[QWidget, int] = {}
        self._shown: list[QWidget] = []
        self._layout = column()
        self.setLayout(self._layout)

    @cached_property
    def picture(self) -> PictureAnswer:
        part = self._added(PictureAnswer(), 0, 1)
        part.threshold_moved.connect(self.threshold_moved)
        return part

    @cached_property
    def bars(self) -> BarsCard:
        return self._added(BarsCard(), 1, 0)

    @cached_property
    def sweep(self) -> SweepCard:
        part = self._added(SweepCard(), 2, 1)
        part.changed.connect(self.changed)
        part.picked.connect(self.picked)
        return part

    @cached_property
    def curves(self) -> CurvesCard:
        return self._added(CurvesCard("The output"), 3, 1)

    @cached_property
    def table(self) -> TableCard:
        return self._added(TableCard(), 4, 1)

    @cached_property
    def layers(self) -> LayerView:
        return self._added(LayerView(self._document), 5, 1)

    @property
    def tab(self) -> str:
        return self.tabs.tabText(self.tabs.currentIndex())

    def prepare(self) -> bool:
        """Make one more of the parts that a first answer would wait for. False once there is none left."""
        if name := next((name for name in ("sweep", "bars", "picture") if name not in vars(self)), None):
            getattr(self, name).ensurePolished()
        return name is not None

    def show_tab(self, title: str) -> None:
        self.tabs.setCurrentIndex(list(_TABS).index(title))

    def step_tab(self, by: int) -> None:
        self.tabs.setCurrentIndex((self.tabs.currentIndex() + by) % self.tabs.count())

    def shows(self, kind: type[QWidget]) -> bool:
        return any(isinstance(part, kind) for part in self._shown)

    def show_answer(self, both: SideBySide, form: InputForm) -> None:
        shown: list[QWidget] = []
        if self.tab == "Layers":
            shown.append(self.layers)
            self.layers.refresh()
        elif self.tab == "Answer":
            shown = self._draw(both, form)
        if not shown:
            shown.append(self.table)
            self.table.show_answer(both)
        self._shown = shown
        for part in sorted(self._parts, key=shown.__contains__):  # Hiding comes first, or the window would grow.
            part.setVisible(part in shown)

    def show_sweep(self, sweep: Sweep, both: SideBySide) -> None:
        self.sweep.show_sweep(sweep, both)
        if self.shows(BarsCard):
            self.bars.widen_to(sweep, both)

    def _draw(self, both: SideBySide, form: InputForm) -> list[QWidget]:
        shown: list[QWidget] = []
        size = sum(array.size for array in both.network.outputs.values())
        if live_answers.is_drawn_on_a_picture(both) or both.network.kind == "classes":
            shown.append(self.picture)
            self.picture.show_answer(both)
        elif live_answers.has_few_values(both) and not live_charts.is_one_sequence(both):
            shown.append(self.bars)
            self.bars.show_answer(both)
        elif series := live_charts.output_sequences(both):
            shown.append(self.curves)
            self.curves.show_sequences(series, both.engine_name)
            return shown
        if shown and form.sliders and size <= live_answers.MOST_SWEPT and live_answers.are_numbers(both):
            shown.append(self.sweep)
            self.sweep.offer(form.sliders, list(islice(value_labels(both.network.outputs), size)))
        elif shown and isinstance(shown[0], BarsCard):
            shown.append(self.table)
            self.table.show_answer(both)
        return shown

    def _added(self, part: Part, rank: int, share: int) -> Part:
        part.hide()
        self._layout.insertWidget(sum(other < rank for other in self._parts.values()), part, share)
        self._parts[part] = rank
        return part
