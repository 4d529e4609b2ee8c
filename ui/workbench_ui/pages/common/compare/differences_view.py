"""A confusion matrix or a plot of values, beside the samples that it is about."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from workbench.viewmodel.comparing import Aspect, Differences
from workbench_ui.charts.card import ChartCard
from workbench_ui.pages.common.choices import Choices
from workbench_ui.pages.common.compare.pictures import Pictures
from workbench_ui.pages.common.compare.sample_list import SampleList
from workbench_ui.widgets.confusion import ConfusionMatrix
from workbench_ui.widgets.controls import ElidedLabel, button, label
from workbench_ui.widgets.layout import Grow, column, frame, row

_NOTHING: dict[Aspect, str] = {
    "answers": "No answer changed.",
    "labels": "Every answer is right.",
    "values": "Every value is the same.",
    "drift": "No sample differs.",
}


class DifferencesView(QWidget):
    opened = Signal(int)  # The index of the sample that the user wants to try.

    def __init__(self, chart: ChartCard, pictures: Pictures, against: str) -> None:
        """`against` is the text of the button for the two sets of answers. Place `chooser` above the view."""
        super().__init__()
        self._differences: Differences | None = None
        self._has_pictures = False
        self._aspects: dict[str, Aspect] = {against: "answers", "Against the labels": "labels", "Values": "values"}
        tips = ("Where the answers differ", "Where the answers are wrong", "How far the values are apart")
        self._aspects["Drift"] = "drift"
        self.chooser = Choices(dict(zip(self._aspects, (*tips, "How the error goes along a sequence"), strict=True)))
        self._wanted: Aspect | None = None
        self.chooser.chosen.connect(self._choose)
        self.matrix, self.chart, self.samples = ConfusionMatrix(), chart, SampleList("Samples", pictures)
        self.matrix.cell_chosen.connect(lambda *_: self._list_samples())
        chart.sample_picked.connect(self.opened)
        self.samples.chosen.connect(self.opened)
        self.title, self.caption = ElidedLabel(look="strong"), ElidedLabel(look="small")
        self._back = button("Back", self._leave_cell, "link")
        self._nothing = label(tone="muted", wrap=True)
        self._nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        heading = row(Grow(column(self.title, self.caption, gap=0)), self._back, pad=(4, 0))
        listed = frame(column(heading, Grow(self.samples), Grow(self._nothing), gap=4, pad=8), "card")
        for each in (self.matrix, chart, listed):
            each.setSizePolicy(each.sizePolicy().Policy.Ignored, each.sizePolicy().Policy.Ignored)
        self.setLayout(row(Grow(self.matrix), Grow(chart), Grow(listed)))

    @property
    def aspect(self) -> Aspect:
        return self._aspects[self.chooser.current]

    def show_differences(self, differences: Differences, *, has_pictures: bool, engine: str = "") -> None:
        """They must have at least one aspect. `engine` is what the chart's command names."""
        if differences is not self._differences:
            is_new = differences != self._differences
            self._differences, self._has_pictures = differences, has_pictures
            if is_new:
                self._arrange()
        self.chart.show_chart(differences.chart_of(self.aspect), engines=[engine])

    def _choose(self) -> None:
        assert self._differences is not None
        self._wanted = self.aspect
        self._arrange()
        self.chart.show_chart(self._differences.chart_of(self.aspect), engines=self.chart.engines)

    def _arrange(self) -> None:
        differences = self._differences
        assert differences is not None
        aspect = self._wanted if self._wanted in differences.aspects else differences.aspects[0]
        for text, each in self._aspects.items():
            self.chooser.buttons[text].setVisible(each in differences.aspects and len(differences.aspects) > 1)
            if each == aspect:
                self.chooser.current = text
        counts, (first, second) = differences.counts(self.aspect), differences.sides
        self.matrix.setVisible(bool(counts))
        self.matrix.clear_choice()
        unit = "pixel" if differences.answers == "pixels" else "sample"
        rows = "Label" if aspect == "labels" else first
        self.matrix.show_counts(counts, differences.names, rows=rows, columns=second, unit=unit)
        self._list_samples()

    def _leave_cell(self) -> None:
        self.matrix.clear_choice()
        self._list_samples()

    def _list_samples(self) -> None:
        differences, aspect = self._differences, self.aspect
        assert differences is not None
        cell = self.matrix.chosen_cell if differences.answers == "classes" else None
        shown, (title, caption) = differences.shown(aspect, cell), differences.caption(aspect, cell)
        self.title.setText(title)
        self.caption.setText(caption)
        self._back.setVisible(cell is not None)
        are_tiles = aspect == "answers" and differences.answers != "classes"
        self.samples.show_samples(shown, has_pictures=self._has_pictures, are_tiles=are_tiles)
        self.samples.setVisible(bool(shown))
        self._nothing.setVisible(not shown)
        hint = " Choose a cell to see its samples." * (differences.answers == "classes" and not self.matrix.isHidden())
        self._nothing.setText("No sample of this cell is listed." if cell else _NOTHING[aspect] + hint)
