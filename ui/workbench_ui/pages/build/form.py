"""The form for a new engine: its target, precision and batch size, with all else under Advanced."""

from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QSizePolicy, QSpinBox, QWidget

from workbench.viewmodel import FORMATS, LARGEST_BATCH, LOWER_PRECISIONS, TARGETS, Engine, Target
from workbench.viewmodel.engine_draft import (
    EngineDraft,
    can_take_bytes,
    device_choices,
    fixed_batch,
    must_defer,
    precisions_on,
    usable_target,
    why_unusable,
)
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.glossary import GLOSSARY, meaning_of
from workbench_ui.pages.build.option_fields import OptionFields
from workbench_ui.pages.common.fields import BudgetFields
from workbench_ui.widgets.advanced import Advanced
from workbench_ui.widgets.controls import ElidedLabel, enable, narrow_combo, set_help, set_items, tooltip
from workbench_ui.widgets.layout import Card, Grow, column, frame, row
from workbench_ui.widgets.notice import Notice, NoticeLine

_COLUMNS = 4
_PLAIN = "A plain engine keeps no layer in float for accuracy’s sake, so it may be poor."
_ON_THE_BOARD = "The exported bundle will build it, on the machine that it is taken to."
_PORTABLE = "For a processor unlike this one, such as a board’s or a microcontroller, set Instructions under Advanced."
_SOFTWARE = "This device is a software driver, which runs on the CPU. Its times say nothing of a GPU."
_EMULATED = "It runs here under QEMU, which gives its real outputs and counts its instructions."
_NO_BOARD = "A tool for microcontrollers is missing, so the engine will be generated and not run."
_TIP = Qt.ItemDataRole.ToolTipRole


class BuildForm(Card):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.chosen: Target = TARGETS[document.target]
        self.target, self.precision, self.device = QComboBox(), QComboBox(), narrow_combo("Device")
        for name, target in TARGETS.items():
            self.target.addItem(target.title, name)
        self.batch, self.name = QSpinBox(minimum=1, maximum=LARGEST_BATCH), QLineEdit()
        self.budget, self.plain = BudgetFields(self), QCheckBox("Plain: keep no layer in float for accuracy’s sake")
        set_help(self.plain, GLOSSARY["Plain"])
        self.byte_input = QCheckBox("Byte input: take pictures as uint8, and normalize them in the engine")
        set_help(self.byte_input, GLOSSARY["Byte input"])
        self.notice, self._summary = Notice(can_be_dismissed=False), ElidedLabel(tone="muted")
        rare = {
            "Name": self.name,
            "Device": self.device,
            "Accuracy budget": self.budget.kind,
            "Limit": self.budget.limit,
        }
        self._boxes = {field: _captioned(title, field) for title, field in rare.items()}
        self._options: dict[str, OptionFields] = {}  # By target, once it has been chosen.
        self._placed: list[QWidget] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(theme.GAP)
        for index in range(_COLUMNS):
            self._grid.setColumnStretch(index, 1)
        self.advanced = Advanced(self._grid, self.byte_input, self.plain)
        common = (("Target", self.target, 2), ("Precision", self.precision, 1), ("Batch", self.batch, 1))
        fields = row(*(Grow(_captioned(title, field), share) for title, field, share in common))
        self.setLayout(column(fields, NoticeLine(self.notice, self._summary), self.advanced, gap=8, pad=14))
        self.target.currentIndexChanged.connect(self._choose)
        self.precision.currentIndexChanged.connect(self._choose)
        for signal in (self.plain.toggled, self.batch.valueChanged, self.device.currentIndexChanged):
            signal.connect(self.changed)
        self.byte_input.toggled.connect(self.changed)
        self.name.textChanged.connect(self.changed)
        self.budget.changed.connect(self.changed)

    @property
    def why_not(self) -> str | None:
        return self.draft.why_not or (self.budget.why_not if self._has_budget else None)

    @property
    def draft(self) -> EngineDraft:
        choices = self.precision.currentText(), self.batch.value(), self.device.currentData()
        return EngineDraft(
            self._document, self.chosen, *choices, self._has_budget, self._is_left_to_bundle, self._takes_bytes
        )

    @property
    def engine_in_the_way(self) -> Engine | None:
        return self.draft.engine_in_the_way(self.name.text().strip())

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the workspace's `build`. What is hidden has no part in them."""
        return {
            "target": self.chosen.name,
            "precision": self.precision.currentText(),
            "name": self.name.text().strip() or None,
            "batch": self.batch.value() if self.batch.isEnabled() else None,
            "device": None if self._is_left_to_bundle else self.device.currentData(),
            "options": self._option_values,
            "min_agreement": self.budget.min_agreement if self._has_budget else None,
            "max_error": self.budget.max_error if self._has_budget else None,
            "plain": self._is_plain,
            "byte_input": self._takes_bytes,
        }

    @property
    def _is_lower(self) -> bool:
        return self.precision.currentText() in LOWER_PRECISIONS

    @property
    def _has_budget(self) -> bool:
        return self._is_lower and self.budget.is_set

    @property
    def _is_plain(self) -> bool:
        return self._is_lower and not self._has_budget and self.plain.isChecked()

    @property
    def _takes_bytes(self) -> bool:
        return self.byte_input.isChecked() and can_take_bytes(self._document)

    @property
    def _option_values(self) -> dict[str, object]:
        forced = {self.chosen.deferring_option: True} if must_defer(self._document, self.chosen) else {}
        values = self._options[self.chosen.name].changed_values()
        return {name: value for name, value in values.items() if self.chosen.applies(name, values)} | forced

    @property
    def _is_left_to_bundle(self) -> bool:
        return bool(self._option_values.get(self.chosen.deferring_option))

    def refresh(self) -> None:
        document = self._document
        self._show_targets()
        devices = device_choices(document, self.chosen)
        set_items(self.device, devices, self.device.currentData())
        offered = precisions_on(document, self.chosen, "" if self._is_left_to_bundle else self.device.currentData())
        set_items(self.precision, {name: name for name in offered}, document.precision)
        for index, name in enumerate(offered):
            self.precision.setItemData(index, tooltip(FORMATS[name].description), _TIP)
        if (summary := document.summary) is not None:
            fixed = fixed_batch(summary)
            self.batch.setValue(fixed or self.batch.value())
            enable(self.batch, f"The network fixes it at {fixed}." if fixed else None, GLOSSARY["Batch"])
        self.name.setPlaceholderText(self.draft.default_name)
        self._show_rare_fields(has_devices=len(devices) > 1 and not self._is_left_to_bundle)
        self._summary.setText(self.chosen.summary)
        self._show_notice()

    def _choose(self) -> None:
        """A precision that the new target lacks gives way to its first."""
        target = TARGETS[self.target.currentData()]
        precision = next((each for each in target.precisions if each == self.precision.currentText()), None)
        self._document.choose_precision(precision or target.precisions[0], target.name)
        self.changed.emit()

    def _show_targets(self) -> None:
        document, model = self._document, self.target.model()
        assert isinstance(model, QStandardItemModel)
        for index, target in enumerate(TARGETS.values()):
            why_not, item = why_unusable(document, target), model.item(index)
            item.setEnabled(not why_not)
            item.setText(target.title + " (not available here)" * bool(why_not))
            item.setToolTip(tooltip(why_not or target.summary))
        self.chosen = usable_target(document)
        with QSignalBlocker(self.target):
            self.target.setCurrentIndex(self.target.findData(self.chosen.name))
        if self.chosen.name not in self._options:
            fields = self._options[self.chosen.name] = OptionFields(self.chosen.options)
            fields.on_edit(self.changed.emit)
            self._boxes |= {field: _captioned(title, field) for title, field in fields.titled().values()}

    def _show_rare_fields(self, *, has_devices: bool) -> None:
        """Only those that can apply to this target and precision."""
        options = self._options[self.chosen.name]
        titled = {
            name: each for name, each in options.titled().items() if self.chosen.applies(name, self._option_values)
        }
        if must_defer(self._document, self.chosen):
            del titled[self.chosen.deferring_option]
        fields: list[QWidget] = [self.name, *[self.device] * has_devices, *(field for _, field in titled.values())]
        fields += [self.budget.kind] * self._is_lower + [self.budget.limit] * self._has_budget
        if (boxes := [self._boxes[field] for field in fields]) != self._placed:
            for box in self._placed:
                self._grid.removeWidget(box)
                if box not in boxes:
                    box.hide()
            for index, box in enumerate(boxes):
                self._grid.addWidget(box, *divmod(index, _COLUMNS))
                box.show()
            self._placed = boxes
        self.plain.setVisible(self._is_lower and not self._has_budget)
        self.byte_input.setVisible(can_take_bytes(self._document))
        changes = ["Name"] * bool(self.name.text().strip()) + ["Device"] * (
            has_devices and self.device.currentIndex() > 0
        )
        changes += [titled[name][0] for name in options.changed_values() if name in titled]
        changes += ["Accuracy budget"] * self._has_budget + ["Byte input"] * self._takes_bytes
        self.advanced.show_changes(changes + ["Plain"] * self._is_plain)

    def _show_notice(self) -> None:
        document, found = self._document, self._document.availability.get(self.chosen.name)
        too_few = self.budget.why_samples_are_too_few(document.workspace.engines) if self._has_budget else ""
        if warning := self.why_not or _PLAIN * self._is_plain or too_few:
            self.notice.show_warning(warning)
        elif self._is_left_to_bundle:
            self.notice.show_note(_ON_THE_BOARD, found.missing if found and not found.can_build else "")
        elif (
            found
            and (tools := found.microcontrollers)
            and self.chosen.adapted(self.chosen, self._option_values).is_emulated
        ):
            self.notice.show_note(_NO_BOARD if tools.missing else _EMULATED, f"{tools.missing} {tools.fix}".strip())
        elif found and not found.devices:
            self.notice.show_note("Nothing here can run it, so the engine will be built and not run.", found.missing)
        elif found and any(x.is_software and x.id == self.device.currentData() for x in found.devices):
            self.notice.show_note(_SOFTWARE)
        elif "instructions" in self.chosen.options.model_fields and "instructions" not in self._option_values:
            self.notice.show_note(_PORTABLE)
        else:
            self.notice.hide()


def _captioned(title: str, field: QWidget) -> QWidget:
    field.setAccessibleName(title)
    field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    caption = ElidedLabel(title, "small")
    if not field.toolTip():
        set_help(field, meaning_of(title))
    caption.setToolTip(tooltip(meaning_of(title)) or field.toolTip() or caption.toolTip())
    return frame(column(caption, field, gap=3))
