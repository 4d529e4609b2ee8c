"""The field that sets what timings call this machine."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QLineEdit

from workbench_resources.label import LONGEST_LABEL
from workbench_ui.document import Document
from workbench_ui.widgets.controls import button, enable, label, named, set_help
from workbench_ui.widgets.layout import Card, column, row
from workbench_ui.widgets.messages import Banner

_ABOUT = "What later timings call this computer, in all your projects. Whoever gets a project can read it."


class MachineLabel(Card):
    def __init__(self, document: Document, banner: Banner) -> None:
        super().__init__()
        self._document, self._banner = document, banner
        self._stored = ""
        self.field = named(QLineEdit(maxLength=LONGEST_LABEL), "This computer’s label")
        self.field.setPlaceholderText("The default, which gives no name away")
        set_help(self.field, _ABOUT)
        self.field.textChanged.connect(self._refresh)
        self.field.returnPressed.connect(self._store)
        self._set = button("Set the label", self._store)
        heading = row(label("Label", "strong"), self.field, self._set)
        self.setLayout(column(heading, label(_ABOUT, tone="muted", wrap=True), None, gap=6, pad=12))
        self._refresh()
        self._follow("Read this computer’s label", document.workspace.machine_label)

    def _store(self) -> None:
        if self._set.isEnabled():
            self._banner.hide()
            text = self.field.text().strip() or None
            self._follow("Set this computer’s label", partial(self._document.workspace.set_machine_label, text))

    def _follow(self, title: str, work: Callable[[], str]) -> None:
        jobs = self._document.jobs
        jobs.watch(jobs.start(title, work), self._show, self._banner.show_error, routine=True, owner=self)

    def _show(self, stored: str) -> None:
        self._stored = stored
        self.field.setText(stored)
        self._refresh()

    def _refresh(self) -> None:
        enable(self._set, "Type another label first." if self.field.text().strip() == self._stored else None)
