"""Every sample of the project's data, with its classes beside it. A click opens one on the Try page."""

from collections.abc import Sequence
from typing import get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar

from workbench import WorkbenchError
from workbench.base.formatting import count
from workbench.viewmodel import DatasetSample, Purpose
from workbench.viewmodel.data import ClassCount, Dataset, short_name
from workbench_ui.document import Document
from workbench_ui.glossary import GLOSSARY
from workbench_ui.pages.data.sample_pages import SamplePages
from workbench_ui.pages.data.sample_views import PictureGrid, RowTable
from workbench_ui.widgets.controls import ElidedLabel, button, named, set_help, tooltip
from workbench_ui.widgets.layout import Card, Grow, column, row
from workbench_ui.widgets.notice import Notice, NoticeLine
from workbench_ui.widgets.table import Cell, Column, Row, Table

_PURPOSES: tuple[Purpose, ...] = get_args(Purpose)
_CLASSES_WIDTH, _ALL = 220, "all"


class Browser(Card):
    columns_wanted = Signal(str)  # The purpose of a table.

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document, self._shown = document, object()
        self._dataset: Dataset | None = None
        self._counts: Sequence[ClassCount] = ()
        self.tabs = named(QTabBar(drawBase=False, expanding=False, usesScrollButtons=False), "The data to show")
        for index, purpose in enumerate(_PURPOSES):
            self.tabs.addTab(purpose.capitalize())
            self.tabs.setTabToolTip(index, tooltip(GLOSSARY[purpose.capitalize()]))
        self.tabs.currentChanged.connect(self.refresh)
        self.caption, self.notice = ElidedLabel(look="small"), Notice(can_be_dismissed=False)
        self._columns = button("Columns…", lambda: self.columns_wanted.emit(self.purpose))
        set_help(self._columns, "Choose which columns go to the network, and in which order.")
        self.classes = Table("Classes", (Column("Class", stretches=True), Column("Count", True)))
        self.classes.setFixedWidth(_CLASSES_WIDTH)
        self.classes.verticalHeader().setDefaultSectionSize(28)
        self.classes.chosen.connect(self._show_class)
        self.pages = SamplePages(document, self)
        self.grid, self.table = PictureGrid(self.pages), RowTable(self.pages)
        for view in (self.grid, self.table):
            view.chosen.connect(lambda index: document.open_in_try(DatasetSample(self.pages.purpose, index)))
        self.pages.restarted.connect(self._show_caption)
        self.pages.failed.connect(self._fail)
        heading = row(self.tabs, Grow(NoticeLine(self.notice, self.caption)), self._columns)
        heading.addStrut(32)
        self.setLayout(column(heading, Grow(row(self.classes, Grow(self.grid), Grow(self.table))), gap=6, pad=(12, 8)))

    @property
    def purpose(self) -> Purpose:
        return _PURPOSES[max(self.tabs.currentIndex(), 0)]

    def show_purpose(self, purpose: Purpose) -> None:
        self.tabs.setCurrentIndex(_PURPOSES.index(purpose))

    def refresh(self) -> None:
        document, recipe = self._document, self._document.project.recipe
        for index, purpose in enumerate(_PURPOSES):
            self.tabs.setTabEnabled(index, purpose in recipe.data.datasets or not recipe.data.datasets)
        if recipe.data.datasets and self.purpose not in recipe.data.datasets:
            self.show_purpose(next(iter(recipe.data.datasets)))
        dataset = recipe.data.datasets.get(self.purpose)
        self._dataset = dataset = None if dataset is None or dataset.is_missing or document.failure else dataset
        shown = (self.purpose, dataset, recipe.data.preprocessing, recipe.data.class_names, recipe.network.key)
        if shown == self._shown:
            return
        self._shown = shown
        self.notice.hide()
        self._columns.setVisible(dataset is not None and dataset.is_table)
        self.grid.setVisible(dataset is None or dataset.has_pictures)
        self.table.setVisible(dataset is not None and not dataset.has_pictures)
        self.classes.setVisible(dataset is not None and (dataset.labelled or dataset.ignores_labels))
        self._show_classes(())
        self._show_class(_ALL)
        if dataset is not None and not self.classes.isHidden():
            document.jobs.watch(
                document.workspace.count_classes(self.purpose),
                lambda counts: self._show_classes(counts) if shown == self._shown else None,
                routine=True,
                owner=self,
            )

    def _show_classes(self, counts: Sequence[ClassCount]) -> None:
        self._counts = counts
        cells = ((Cell(short_name(each.name), tip=each.name), f"{each.count:,}") for each in counts)
        rows = [Row(str(index), pair) for index, pair in enumerate(cells)]
        every = Row(
            _ALL, [f"All {len(rows):,} classes" if len(rows) > 1 else "All", f"{sum(each.count for each in counts):,}"]
        )
        self.classes.show_rows([every, *rows] if rows else [])
        self.classes.follow(_ALL)

    def _show_class(self, key: str) -> None:
        if self._dataset is None:
            self.pages.close()
            return
        chosen = None if key == _ALL else self._counts[int(key)]
        of_class = None if chosen is None else chosen.name if chosen.label is None else chosen.label
        self.pages.open(self.purpose, of_class, are_pictures=self._dataset.has_pictures)

    def _show_caption(self) -> None:
        if self._dataset is None or (first := self.pages.first) is None:
            self.caption.setText("" if self._dataset is None else "Reading…")
            return
        what = f"{count(first.total, 'image')}, as the network sees them" if not first.headings else ""
        cut = f", without their last {count(first.more_columns, 'column')}" * bool(first.more_columns)
        self.caption.setText(f"{what or count(first.total, 'sample')}{cut}. Click one to try it.")

    def _fail(self, error: WorkbenchError) -> None:
        self.notice.show_error(error)
