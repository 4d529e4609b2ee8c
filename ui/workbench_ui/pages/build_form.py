"""The settings of a new engine."""

from itertools import compress
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFrame, QGridLayout, QLineEdit, QSizePolicy, QSpinBox, QWidget

from workbench.jobs.devices import ANY, LOCAL, split_device
from workbench.network.signature import Signature
from workbench.precision.settings import LOWER_PRECISIONS
from workbench.targets.registry import TARGETS
from workbench.targets.spec import Target
from workbench.workspace.operations.build import LARGEST_BATCH, default_name
from workbench.workspace.status import Engine
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.page_states import UNREADABLE
from workbench_ui.pages.budget_fields import BudgetFields
from workbench_ui.terms import TERMS, meaning_of
from workbench_ui.widgets.basics import ElidedLabel, column, enable, explain, frame, label, restyle, row, tooltip
from workbench_ui.widgets.disclosure import Disclosure
from workbench_ui.widgets.options_form import OptionFields

_COLUMNS = 4
_PLAIN = "A plain engine keeps no layer in float for accuracy’s sake, so it may be poor."


class BuildForm(QFrame):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._precision_followed = ""
        self.setProperty("look", "card")
        self.target, self.precision, self.device = QComboBox(), QComboBox(), QComboBox()
        self.target.addItems([target.title for target in TARGETS.values()])
        for index, target in enumerate(TARGETS.values()):
            self.target.setItemData(index, tooltip(target.summary), Qt.ItemDataRole.ToolTipRole)
        self.batch, self.name = QSpinBox(minimum=1, maximum=LARGEST_BATCH), QLineEdit()
        self.device.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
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
        last_line = row(self._remark, column(None, self.advanced, gap=0))
        last_line.setStretch(0, 1)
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
        """Why these settings cannot be built, if that is known beforehand."""
        document, target = self._document, self.chosen
        found = document.machine.get(target.name)
        if document.failure:
            return UNREADABLE
        if document.findings.get(target.name):
            return f"The network has blockers for {target.title}. Mend them on the Repair page."
        if found is not None and not found.can_build and not self._is_left_to_bundle:
            instead = " Or tick Build on the board." * bool(target.deferring_option)
            return f"{found.missing} The Devices list says how to get what is missing.{instead}"
        chosen = [device for device in found.devices if device.id == self.device.currentData()] if found else []
        for device in chosen if not self._is_left_to_bundle else ():
            for precision, reason in device.cannot_run.items():
                if precision == self.precision.currentText():
                    return f"The {device.name} cannot run it: {reason}"
        if self.precision.currentText() == "int8" and document.project.recipe.calibration_key is None:
            return "int8 needs calibration data. Add it on the Data page."
        if self.budget.is_set and self.precision.currentText() not in LOWER_PRECISIONS:
            return "A budget searches from a lower precision upward. Choose int8, fp16 or bf16."
        return self.budget.why_not

    @property
    def _is_left_to_bundle(self) -> bool:
        return bool(self._options[self.chosen.name].changed_values().get(self.chosen.deferring_option))

    @property
    def _why_not_plain(self) -> str | None:
        if self.precision.currentText() not in LOWER_PRECISIONS:
            return "Only a build in int8, fp16 or bf16 keeps layers in float."
        return "A budget decides which layers stay in float." if self.budget.is_set else None

    @property
    def engine_in_the_way(self) -> Engine | None:
        """One of the same name and another target, precision or batch, which the new one would replace."""
        name = self.name.text().strip() or self.name.placeholderText()
        kind = self.chosen.name, self.precision.currentText(), self.batch.value()
        specs = self._document.project.recipe.engines
        others = (spec.name == name and (spec.target, spec.precision, spec.batch) != kind for spec in specs)
        return next(compress(self._document.workspace.engines, others), None)

    @property
    def order(self) -> dict[str, Any]:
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
            "plain": self.plain.isChecked() and not self._why_not_plain,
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
            fixed = Signature(inputs=summary.inputs, outputs=summary.outputs).fixed_batch
            self.batch.setValue(fixed or self.batch.value())
            enable(
                self.batch, f"The network fixes it at {fixed}." if fixed else None, "How many samples one run takes."
            )
        self._show_devices()
        self.name.setPlaceholderText(
            default_name(
                self.chosen.name,
                self.precision.currentText(),
                self.batch.value(),
                self.device.currentData(),
                has_budget=self.budget.is_set,
            )
        )
        enable(self.plain, self._why_not_plain, TERMS["Plain"])
        found, caution = document.machine.get(self.chosen.name), ""
        if self._is_left_to_bundle:
            caution = "The exported bundle will build it, on the machine that it is taken to."
        elif found and not found.devices:
            caution = "No device here can run it, so the engine will be built and not run."
        elif "instructions" in self.chosen.options.model_fields and "instructions" not in self.order["options"]:
            caution = "For a processor unlike this one, such as a board’s, set Instructions to portable."
        warning = (
            self.why_not
            or _PLAIN * self.order["plain"]
            or self.budget.why_samples_are_too_few(document.workspace.engines)
        )
        self._remark.setText(warning or f"{self.chosen.summary} {caution}")
        restyle(self._remark, tone="warning" if warning else "muted")

    def _follow_budget(self) -> None:
        if self.budget.is_set and self.precision.currentText() not in LOWER_PRECISIONS:
            self.precision.setCurrentText("int8")
        self.changed.emit()

    def _show_devices(self) -> None:
        document = self._document
        found = document.machine.get(self.chosen.name)
        devices = {f"{device.id} · {device.name}": device.id for device in found.devices} if found else {}
        if any(split_device(device)[1] for device in devices.values()):
            devices = {"Any of the cluster": ANY} | devices
        elif len(devices) > 1 and not document.cluster:
            devices |= {"Any that is free": ANY}
        # With no device, one that can only be built is built here, whether or not there is a cluster.
        shown = devices or {"None here": f"@{LOCAL}" if document.cluster else ""}
        if [(self.device.itemText(i), self.device.itemData(i)) for i in range(self.device.count())] != [*shown.items()]:
            with QSignalBlocker(self.device):
                kept = self.device.currentData()
                self.device.clear()
                for text, device in shown.items():
                    self.device.addItem(text, device)
                self.device.setCurrentIndex(max(self.device.findData(kept), 0))
            self.device.view().setMinimumWidth(self.device.view().sizeHintForColumn(0) + 24)
        why_not = None if devices else found.missing if found else "Still looking."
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
        explain(field, meaning_of(title))
    caption.setToolTip(tooltip(meaning_of(title)) or field.toolTip() or caption.toolTip())
    return frame(column(caption, field, gap=3))
