"""The dialog that starts the search for the fastest engine within an accuracy budget."""

from typing import Any

from PySide6.QtWidgets import QCheckBox, QGridLayout, QSpinBox, QWidget

from workbench import Job
from workbench.viewmodel import DEFAULT_AGREEMENT, LARGEST_BATCH, TARGETS, Recommendation
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.pages.common.fields import BudgetFields, ThreadsField
from workbench_ui.widgets.controls import button, enable, label, set_help
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Dialog, column, form, frame, row

_ABOUT = (
    "Builds each target and precision that works here, validates and times them, "
    "and recommends the fastest within the budget. It never recommends a poor engine."
)
_DEFAULT = "99% agreement, or else good quality"
_NO_DATA = "The project has no data, so every engine will be unchecked, and int8 is left out."


class BestDialog(Dialog):
    def __init__(self, document: Document, threads: int | None, parent: QWidget) -> None:
        super().__init__("Find the best engine", parent)
        self.setFixedWidth(500)
        self._document = document
        self.budget = BudgetFields(self, "Default", _DEFAULT)
        set_help(self.budget.kind, "What an engine has to reach on the validation data.")
        self.batch = QSpinBox(minimum=0, maximum=LARGEST_BATCH)
        self.batch.setSpecialValueText("The network’s own")
        self.threads = ThreadsField(threads)
        if last := document.workspace.recommendation:
            self.batch.setValue(last.batch)
            if not last.is_default_budget:
                self.budget.show_budget(last.budget)
        self.targets = {name: QCheckBox(target.title) for name, target in TARGETS.items()}
        boxes = QGridLayout()
        boxes.setVerticalSpacing(0)
        boxes.setContentsMargins(0, 0, 0, 0)
        for index, (name, box) in enumerate(self.targets.items()):
            found = document.availability.get(name)
            enable(box, None if found is None or found.devices else f"It cannot run here. {found.missing}")
            box.setChecked(box.isEnabled())
            box.toggled.connect(self._refresh)
            boxes.addWidget(box, index // 3, index % 3)
        self._find = button("Find", self.accept, "main")
        self._find.setDefault(True)
        fields = form(
            [
                ("Budget", self.budget.kind),
                ("Limit", self.budget.limit),
                ("Batch", self.batch),
                ("Threads", self.threads),
                ("Targets", frame(boxes)),
            ]
        )
        recipe = document.project.recipe
        self._has_data = bool(recipe.data.datasets or recipe.calibration_key)
        self._caution = label(tone="warning", wrap=True)
        buttons = row(
            copy_command_button(lambda: document.command("best", **self._arguments)),
            None,
            button("Cancel", self.reject),
            self._find,
            gap=6,
        )
        heading = label("Find the best engine", "title"), label(_ABOUT, tone="muted", wrap=True)
        self.setLayout(column(*heading, 4, fields, self._caution, 4, buttons, pad=theme.PAD + 4))
        self.budget.changed.connect(self._refresh)
        self._refresh()

    def start(self) -> Job[Recommendation]:
        return self._document.workspace.best(**self._arguments)

    @property
    def _arguments(self) -> dict[str, Any]:
        return {
            "min_agreement": self.budget.min_agreement,
            "max_error": self.budget.max_error,
            "batch": self.batch.value() or None,
            "threads": self.threads.count,
            "targets": self._narrowed_to,
        }

    @property
    def _narrowed_to(self) -> list[str]:
        """Empty unless the user has left a target out."""
        is_all = all(box.isChecked() for box in self.targets.values() if box.isEnabled())
        return [] if is_all else [name for name, box in self.targets.items() if box.isChecked()]

    def _refresh(self) -> None:
        too_few = self.budget.why_samples_are_too_few(self._document.workspace.engines, DEFAULT_AGREEMENT)
        self._caution.setText(too_few if self._has_data else _NO_DATA)
        self._caution.setVisible(bool(self._caution.text()))
        self.adjustSize()
        has_target = any(box.isChecked() for box in self.targets.values())
        enable(self._find, self.budget.why_not or (None if has_target else "Tick at least one target."))
