"""Choosing the device that trains, or several that train together."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from workbench import InputError
from workbench.viewmodel.training_devices import device_choices, parse_devices
from workbench_ui import theme
from workbench_ui.document import Document
from workbench_ui.widgets.controls import button, enable, label, set_help, set_items
from workbench_ui.widgets.layout import Dialog, Grow, ScrollArea, column, row

_AUTOMATIC, _SOME = "Automatic", "Several…"


class DevicePicker(QComboBox):
    """`devices` is empty for Automatic. `changed` is emitted only for the user's choices."""

    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.devices: tuple[str, ...] = ()
        self.setAccessibleName("Devices")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        set_help(self, "Automatic takes the first GPU, or else the CPU. Several devices share out each batch.")
        self.activated.connect(self._choose)
        document.changed.connect(self._refresh)
        self._refresh()

    def show_devices(self, devices: tuple[str, ...]) -> None:
        self.devices = devices
        self._refresh()

    def _refresh(self) -> None:
        choices, chosen = {_AUTOMATIC: "", **device_choices(self._document.machines)}, ",".join(self.devices)
        if chosen not in choices.values():
            choices[", ".join(self.devices)] = chosen
        if len(self._single_devices) > 2:
            choices[_SOME] = _SOME
        set_items(self, choices, chosen)

    @property
    def _single_devices(self) -> dict[str, str]:
        return {title: name for title, name in device_choices(self._document.machines).items() if "," not in name}

    def _choose(self) -> None:
        if self.currentData() != _SOME:
            self._take(tuple(filter(None, self.currentData().split(","))))
            return
        self._refresh()
        dialog = _SeveralDevices(self._single_devices, self.devices, self)
        dialog.accepted.connect(lambda: self._take(dialog.devices))
        dialog.open()

    def _take(self, devices: tuple[str, ...]) -> None:
        self.show_devices(devices)
        self.changed.emit()


class _SeveralDevices(Dialog):
    def __init__(self, choices: dict[str, str], chosen: tuple[str, ...], parent: QWidget) -> None:
        super().__init__("Train on several devices", parent)
        self.setMinimumWidth(440)
        self._boxes = {name: QCheckBox(title.replace("&", "&&")) for title, name in choices.items()}
        for name, box in self._boxes.items():
            box.setChecked(name in chosen)
            box.toggled.connect(self._check)
        self._use = button("Use these", self.accept, "main")
        self._use.setDefault(True)
        about = label(
            "Each device takes an equal share of a batch, so the slowest sets the pace.", tone="muted", wrap=True
        )
        boxes = ScrollArea("Devices", column(*self._boxes.values(), None, gap=2))
        buttons = row(None, button("Cancel", self.reject), self._use)
        self.setLayout(column(label(self.windowTitle(), "title"), about, Grow(boxes), buttons, pad=theme.PAD))
        self._check()

    @property
    def devices(self) -> tuple[str, ...]:
        return tuple(name for name, box in self._boxes.items() if box.isChecked())

    def _check(self) -> None:
        try:
            enable(self._use, None if parse_devices(self.devices) else "Tick at least one device.")
        except InputError as error:
            enable(self._use, str(error))
