"""The weights of one layer: statistics and a histogram of the whole, and a picture or the values of a part."""

from math import prod

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QSpinBox, QStackedWidget, QTabBar, QTableView, QWidget

from workbench import Job
from workbench.viewmodel import LayerInfo
from workbench.viewmodel.command_lines import command
from workbench.viewmodel.viewing import WeightView, weight_facts
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.pages.common.viewers.weight_plots import WeightHistogram, WeightPicture, WeightValues
from workbench_ui.widgets.controls import ElidedLabel, button, label, named, narrow_combo, set_items
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Dialog, Grow, card, clear, column, frame, row
from workbench_ui.widgets.notice import Notice, NoticeLine

_TYPING_PAUSE_MS = 200


class WeightsDialog(Dialog):
    def __init__(self, document: Document, layer: LayerInfo, parent: QWidget) -> None:
        super().__init__("Weights", parent)
        self._document, self._layer = document, layer.name
        self._reading: Job[WeightView] | None = None
        self.view: WeightView | None = None
        sizes = {each.tensor.name: prod(int(size or 1) for size in each.tensor.shape or ()) for each in layer.weights}
        self.weight = narrow_combo("Weight", 24)
        set_items(self.weight, {name: name for name in sizes}, max(sizes, key=sizes.__getitem__))
        self.weight.activated.connect(self._choose_weight)
        self._facts, self.histogram, self.notice = column(gap=6), WeightHistogram(), Notice()
        self.picture, self._caption = WeightPicture(), label(look="small", wrap=True)
        self.values, self._model = named(QTableView(showGrid=False), "Values of the weight"), WeightValues(self)
        self.values.setModel(self._model)
        self.values.setTabKeyNavigation(False)
        self.values.horizontalHeader().setDefaultSectionSize(104)
        self.values.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        pages, self.tabs = QStackedWidget(), named(QTabBar(drawBase=False, expanding=False), "View of the weight")
        for title, page in (("Picture", frame(column(Grow(self.picture), self._caption))), ("Values", self.values)):
            self.tabs.addTab(title)
            pages.addWidget(page)
        self.tabs.currentChanged.connect(pages.setCurrentIndex)
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._read)
        self.first_row, self.first_column = (self._start_field(word) for word in ("row", "column"))
        subtitle = ElidedLabel(" · ".join(filter(None, (layer.op, layer.detail))), tone="muted")
        side = frame(column(self.weight, self._facts, 6, label("Histogram", "heading"), self.histogram, None))
        side.setFixedWidth(250)
        shown = column(row(self.tabs, None, self.first_row, self.first_column, gap=6), Grow(card(pages, pad=10)), gap=6)
        buttons = copy_command_icon("Copy the command", self._command), button("Close", self.reject)
        heading = column(
            row(Grow(ElidedLabel(layer.name, "title", middle=True)), *buttons, gap=4),
            NoticeLine(self.notice, subtitle),
            gap=0,
        )
        self.setLayout(column(heading, Grow(row(side, Grow(shown), gap=20)), gap=6, pad=theme.PAD))
        self.resize(1040, 600)
        self.weight.setFocus()
        self._read()

    def _start_field(self, word: str) -> QSpinBox:
        field = named(QSpinBox(prefix=f"From {word} ", maximum=0), f"First {word}")
        field.setMinimumWidth(170)
        field.valueChanged.connect(lambda: self._pause.start())
        return field

    def _choose_weight(self) -> None:
        for field in (self.first_row, self.first_column):
            with QSignalBlocker(field):
                field.setValue(0)
        self._show(None)
        self._read()

    def _read(self) -> None:
        if self._reading is not None and self._reading.state == "waiting":
            self._reading.cancel()
        start = {"row": self.first_row.value(), "column": self.first_column.value()}
        job = self._reading = self._document.workspace.weights(self._layer, self.weight.currentData(), **start)

        def done(view: WeightView) -> None:
            if job is self._reading:
                self._show(view)

        self.notice.hide()
        if self.view is None:
            self._caption.setText("Reading the weight…")
        self._document.jobs.watch(job, done, self.notice.show_error, routine=True, owner=self)

    def _show(self, view: WeightView | None) -> None:
        self.view = view
        clear(self._facts)
        for name, value in weight_facts(view) if view else ():
            self._facts.addLayout(row(label(name, tone="muted"), None, label(value, selectable=True)))
        self.histogram.show_statistics(view.statistics if view else None)
        self.picture.show_view(view)
        self._model.show_view(view)
        if view is not None:
            self._caption.setText(view.caption + " Green is NaN or infinite." * bool(view.statistics.non_finite))
            for field, size in zip((self.first_row, self.first_column), view.table_size, strict=True):
                field.setMaximum(size - 1)
                field.setSingleStep(16 if size > 32 else 1)
                field.setEnabled(size > 1)

    def _command(self) -> str:
        start = {"row": self.first_row.value() or None, "column": self.first_column.value() or None}
        return self._document.command_line(command("weights", self._layer, weight=self.weight.currentData(), **start))
