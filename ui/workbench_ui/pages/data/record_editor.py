"""Fields that show a record of the project, and report each edit as it is made."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal, get_args, get_origin

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from workbench.base.records import Record
from workbench_ui.widgets.controls import combo, set_help
from workbench_ui.widgets.layout import form

_TYPING_PAUSE_MS = 500
_CAPTION_WIDTH = 92


class RecordEditor(QWidget):
    edited = Signal(str, str)  # The field's name, and its value as text.

    def __init__(self, model: type[Record], names: Sequence[str]) -> None:
        super().__init__()
        self.fields: dict[str, QComboBox | QLineEdit] = {}
        for name in names:
            declared = model.model_fields[name]
            choices = get_args(declared.annotation) if get_origin(declared.annotation) is Literal else ()
            self.fields[name] = combo(choices, "", partial(self.edited.emit, name)) if choices else self._text(name)
            set_help(self.fields[name], declared.description or "")
        self._form = form((model.model_fields[name].title or name, field) for name, field in self.fields.items())
        for field in self.fields.values():  # So that two editors line up.
            self._form.labelForField(field).setMinimumWidth(_CAPTION_WIDTH)
        self.setLayout(self._form)

    def show_record(self, record: Record, hidden: Collection[str] = ()) -> None:
        """What the user is typing stays."""
        for name, field in self.fields.items():
            self._form.setRowVisible(field, name not in hidden)
            value = getattr(record, name)
            if isinstance(field, QComboBox):
                field.setCurrentText(value)
            elif not (field.hasFocus() and field.isModified()):
                field.setText(", ".join(f"{number:g}" for number in (value if isinstance(value, tuple) else [value])))

    def _text(self, name: str) -> QLineEdit:
        field, timer = QLineEdit(), QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)

        def report() -> None:
            timer.stop()
            self.edited.emit(name, field.text())

        def finish() -> None:
            if timer.isActive():
                report()
            field.setModified(False)

        field.textEdited.connect(lambda: timer.start())
        timer.timeout.connect(report)
        field.editingFinished.connect(finish)
        return field
