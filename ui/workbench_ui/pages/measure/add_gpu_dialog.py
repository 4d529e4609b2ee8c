"""Adding a GPU to the user's table."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench import WorkbenchError
from workbench.viewmodel import RATED, Gpu
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.widgets.controls import button, label, set_help
from workbench_ui.widgets.layout import Dialog, column, form, row
from workbench_ui.widgets.messages import Banner


class AddGpuDialog(Dialog):
    added = Signal(str)

    def __init__(self, document: Document, parent: QWidget) -> None:
        super().__init__("Add a GPU", parent)
        self._document, self._is_adding = document, False
        self.setMinimumWidth(660)
        self.fields = {
            name: QLineEdit(placeholderText="" if field.is_required() else "Optional")
            for name, field in Gpu.model_fields.items()
        }
        for name, field in Gpu.model_fields.items():
            set_help(self.fields[name], field.description or "")
        titled = {name: (Gpu.model_fields[name].title or name, field) for name, field in self.fields.items()}
        rates = [titled.pop(name) for name in RATED]
        self.banner = Banner()
        self.add_button = button("Add", self._add, "main")
        self.add_button.setDefault(True)
        advice = (
            "Give dense rates: halve a figure that is “with sparsity”. Leave out a precision that the GPU does not "
            "have. The name of a GPU in the table changes that one."
        )
        heading = label("Add a GPU", "title"), label(advice, tone="muted", wrap=True)
        fields = row(form(titled.values()), column(form(rates), None, gap=0), gap=24)
        buttons = row(None, button("Cancel", self.reject), self.add_button)
        self.setLayout(column(*heading, fields, self.banner, buttons, pad=theme.PAD))

    def reject(self) -> None:
        if not self._is_adding:
            super().reject()

    def _add(self) -> None:
        if self._is_adding:
            return
        figures = {name: text for name, field in self.fields.items() if (text := field.text().strip())}
        jobs, add = self._document.jobs, partial(self._document.workspace.add_gpu, figures.pop("name", ""), figures)
        self._is_adding = True
        jobs.watch(jobs.start("Add a GPU", add), self._take, self._refuse)

    def _take(self, gpu: Gpu) -> None:
        self.added.emit(gpu.name)
        self.accept()

    def _refuse(self, error: WorkbenchError) -> None:
        self._is_adding = False
        self.banner.show_error(error)
