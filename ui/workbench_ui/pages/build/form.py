"""The form for a new engine: its target, precision, batch size, device, budget and options."""

from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QSizePolicy, QSpinBox, QWidget

from workbench.viewmodel import DEFAULT_LOWER, LARGEST_BATCH, LOWER_PRECISIONS, TARGETS, Engine, Target
from workbench.viewmodel.engine_draft import EngineDraft, device_choices, fixed_batch
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.glossary import GLOSSARY, meaning_of
from workbench_ui.pages.build.option_fields import OptionFields
from workbench_ui.pages.common.fields import BudgetFields
from workbench_ui.widgets.controls import (
    Disclosure,
    ElidedLabel,
    enable,
    label,
    narrow_combo,
    restyle,
    set_help,
    set_items,
    tooltip,
)
from workbench_ui.widgets.layout import Card, Grow, column, frame, row

_COLUMNS = 4
_PLAIN = "A plain engine keeps no layer in float for accuracy’s sake, so it may be poor."


class BuildForm(Card):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._precision_followed = ""
        self.target, self.precision, self.device = QComboBox(), QComboBox(), narrow_combo("Device")
        self.target.addItems([target.title for target in TARGETS.values()])
        for index, target in enumerate(TARGETS.values()):
            self.target.setItemData(index, tooltip(target.summary), Qt.ItemDataRole.ToolTipRole)
        self.batch, self.name = QSpinBox(minimum=1, maximum=LARGEST_BATCH), QLineEdit()
        self._remark = label(tone="muted", wrap=True)
        self.budget = BudgetFields(self)
        grid = self._grid = QGridLayout()
        grid.setSpacing(theme.GAP)
        common: dict[str, QWidget] = {
            "Target": self.target,
            "Precision": self.precision,
            "Batch": self.batch,
            "Name": self.name,
            "Device": self.device,
            "Accuracy budget": self.budget.kind,
            "Limit": self.budget.limit,
        }
        for index, field in enumerate(common.items()):
            grid.addWidget(_captioned(*field), *divmod(index, _COLUMNS))
            grid.setColumnStretch(index % _COLUMNS, 1)
        # By target, once it has been chosen.
        self._options: dict[str, OptionFields] = {}
        self._option_boxes: dict[str, list[QWidget]] = {}
        self._first_option = len(common)
        self.plain = QCheckBox("Plain: keep no layer in float for accuracy’s sake")
        self.advanced = Disclosure("Advanced", self.plain)
        last_line = row(Grow(self._remark), column(None, self.advanced, gap=0))
        self.setLayout(column(label("New engine", "strong"), grid, last_line, self.plain, pad=14))
        self.plain.toggled.connect(self.changed)
        self._show_target()
        self.target.currentIndexChanged.connect(self._show_target)
        self.precision.currentIndexChanged.connect(self.changed)
        self.batch.valueChanged.connect(self.changed)
        self.budget.changed.connect(self._follow_budget)
        self.device.currentIndexChanged.connect(self.changed)

    @property
    def chosen(self) -> Target:
        return list(TARGETS.values())[self.target.currentIndex()]

    @property
    def why_not(self) -> str | None:
        return self._draft.why_not or self.budget.why_not

    @property
    def _draft(self) -> EngineDraft:
        choices = self.precision.currentText(), self.batch.value(), self.device.currentData()
        return EngineDraft(self._document, self.chosen, *choices, self.budget.is_set, self._is_left_to_bundle)

    @property
    def _is_left_to_bundle(self) -> bool:
        return bool(self._options[self.chosen.name].changed_values().get(self.chosen.deferring_option))

    @property
    def engine_in_the_way(self) -> Engine | None:
        return self._draft.engine_in_the_way(self.name.text().strip())

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the workspace's `build`."""
        return {
            "target": self.chosen.name,
            "precision": self.precision.currentText(),
            "name": self.name.text().strip() or None,
            "batch": self.batch.value() if self.batch.isEnabled() else None,
            "device": None if self._is_left_to_bundle else self.device.currentData(),
            "options": self._options[self.chosen.name].changed_values(),
            "min_agreement": self.budget.min_agreement,
            "max_error": self.budget.max_error,
            "plain": self.plain.isChecked() and not self._draft.why_not_plain,
        }

    def refresh(self) -> None:
        document = self._document
        if document.precision != self._precision_followed:
            self._precision_followed = document.precision
            if document.precision not in self.chosen.precisions:
                self.target.setCurrentText(
                    next(t.title for t in TARGETS.values() if document.precision in t.precisions)
                )
            self.precision.setCurrentText(document.precision)
        if (summary := document.summary) is not None:
            fixed = fixed_batch(summary)
            self.batch.setValue(fixed or self.batch.value())
            enable(
                self.batch, f"The network fixes it at {fixed}." if fixed else None, "How many samples one run takes."
            )
        self._show_devices()
        self.name.setPlaceholderText(self._draft.default_name)
        enable(self.plain, self._draft.why_not_plain, GLOSSARY["Plain"])
        found, caution = document.availability.get(self.chosen.name), ""
        if self._is_left_to_bundle:
            caution = "The exported bundle will build it, on the machine that it is taken to."
        elif found and not found.devices:
            caution = "No device here can run it, so the engine will be built and not run."
        elif "instructions" in self.chosen.options.model_fields and "instructions" not in self.arguments["options"]:
            caution = "For a processor unlike this one, such as a board’s, set Instructions to portable."
        warning = (
            self.why_not
            or _PLAIN * self.arguments["plain"]
            or self.budget.why_samples_are_too_few(document.workspace.engines)
        )
        self._remark.setText(warning or f"{self.chosen.summary} {caution}")
        restyle(self._remark, tone="warning" if warning else "muted")

    def _follow_budget(self) -> None:
        if self.budget.is_set and self.precision.currentText() not in LOWER_PRECISIONS:
            self.precision.setCurrentText(DEFAULT_LOWER)
        self.changed.emit()

    def _show_devices(self) -> None:
        devices, why_not = device_choices(self._document, self.chosen)
        set_items(self.device, devices, self.device.currentData())
        enable(self.device, "The board chooses it." if self._is_left_to_bundle else why_not)

    def _show_target(self) -> None:
        kept = self.precision.currentText()
        if self.chosen.name not in self._options:
            fields = self._options[self.chosen.name] = OptionFields(self.chosen.options)
            fields.on_switch(self.changed.emit)
            self._option_boxes[self.chosen.name] = [_captioned(*field) for field in fields.titled()]
        with QSignalBlocker(self.precision):
            self.precision.clear()
            self.precision.addItems(self.chosen.precisions)
            self.precision.setCurrentText(kept)
        for name, boxes in self._option_boxes.items():
            for index, box in enumerate(boxes, self._first_option):
                # Hidden boxes leave the grid, which would otherwise drop the gap under their row.
                self._grid.removeWidget(box)
                box.setParent(self)
                if name == self.chosen.name:
                    self._grid.addWidget(box, *divmod(index, _COLUMNS))
                box.setVisible(name == self.chosen.name)
        self.changed.emit()


def _captioned(title: str, field: QWidget) -> QWidget:
    field.setAccessibleName(title)
    field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    caption = ElidedLabel(title, "small")
    if not field.toolTip():
        set_help(field, meaning_of(title))
    caption.setToolTip(tooltip(meaning_of(title)) or field.toolTip() or caption.toolTip())
    return frame(column(caption, field, gap=3))
