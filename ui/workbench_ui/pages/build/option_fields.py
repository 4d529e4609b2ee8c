"""Form fields for a target's options, generated from the pydantic model that declares them."""

from collections.abc import Callable, Mapping
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QWidget

from workbench.base.records import Record
from workbench_ui.widgets.controls import combo, set_help


class OptionFields:
    def __init__(self, model: type[Record]) -> None:
        self._model = model
        self._widgets = {name: _widget_for(field) for name, field in model.model_fields.items()}

    def titled(self) -> dict[str, tuple[str, QWidget]]:
        return {name: (self._model.model_fields[name].title or name, widget) for name, widget in self._widgets.items()}

    def on_edit(self, listener: Callable[[], object]) -> None:
        for widget in self._widgets.values():
            if isinstance(widget, QCheckBox):
                widget.toggled.connect(lambda _: listener())
            elif isinstance(widget, QComboBox):
                widget.currentIndexChanged.connect(lambda _: listener())
            elif isinstance(widget, QSpinBox | QLineEdit):
                widget.textChanged.connect(lambda _: listener())

    def changed_values(self) -> dict[str, object]:
        """Those that differ from their defaults."""
        values = {name: _value_of(widget) for name, widget in self._widgets.items()}
        return {name: value for name, value in values.items() if value != self._model.model_fields[name].default}


def in_words(model: type[Record], values: Mapping[str, object]) -> list[tuple[str, str]]:
    """Under the captions of the form, and as its fields show them."""
    pairs = []
    for name, field in model.model_fields.items():
        value = values.get(name, "")
        if isinstance(value, bool):
            value = "Yes" if value else "No"
        elif value == 0 == field.default:
            value = "Automatic"
        if value != "":
            pairs.append((field.title or name, str(value)))
    return pairs


def _widget_for(field: FieldInfo) -> QWidget:
    widget: QWidget
    if field.annotation is bool:
        widget = box = QCheckBox()
        box.setChecked(field.default)
    elif field.annotation is int:
        most = next((limit.le for limit in field.metadata if hasattr(limit, "le")), 2**31 - 1)
        # An option whose default is 0 leaves the choice to the target.
        widget = number = QSpinBox(maximum=most, value=field.default)
        number.setSpecialValueText("Automatic" * (field.default == 0))
    elif get_origin(field.annotation) is Literal:
        widget = combo(get_args(field.annotation), field.default)
    else:
        widget = QLineEdit(str(field.default), placeholderText=next(iter(field.examples or ()), ""))
    set_help(widget, field.description or "")
    return widget


def _value_of(widget: QWidget) -> object:
    if isinstance(widget, QCheckBox):
        return widget.isChecked()
    if isinstance(widget, QSpinBox):
        return widget.value()
    if isinstance(widget, QComboBox):
        return widget.currentText()
    assert isinstance(widget, QLineEdit)
    return widget.text().strip()
