"""Setting an input's shape: as text, and for each axis that varies as the two ends of a range."""

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QLineEdit

from workbench import WorkbenchError
from workbench.base import formatting
from workbench.viewmodel import TensorInfo, parse_shape
from workbench.viewmodel.shapes import RangedAxis, editable_shape, ranged_axes, with_range
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import ElidedLabel, button, label, named, set_help
from workbench_ui.widgets.layout import Part, row

_HOW = (
    "A number fixes an axis, a range such as 1:512 bounds it, and a word leaves it open. "
    "Generated code needs a number or a range for every axis but the batch."
)
_END_WIDTH = 62


def add_shape_editor(page: Page, tensor: TensorInfo) -> None:
    field = named(QLineEdit(editable_shape(tensor)), "Shape")
    # Axes of one name have one size, as a transformer's tokens and its mask do.
    is_named = any(isinstance(size, str) for size in (tensor.shape or ())[1:])
    inputs = page.document.summary.inputs if page.document.summary and is_named else ()
    alike = [other.name for other in inputs if other.shape == tensor.shape and other.name != tensor.name]
    together = QCheckBox(f"Also the {formatting.count(len(alike), 'other input')} of this shape")
    together.setChecked(True)
    set_help(together, ", ".join(alike))

    def apply() -> None:
        names = [tensor.name, *(alike if together.isChecked() else ())]
        try:
            page.start(page.document.workspace.set_shapes(dict.fromkeys(names, parse_shape(field.text()))))
        except WorkbenchError as error:
            page.banner.show_error(error)

    field.returnPressed.connect(apply)
    ranges = [part for axis in ranged_axes(tensor) for part in _range_fields(axis, field)]
    parts: list[Part] = [row(field, button("Set", apply), gap=6), *ranges, *[together] * bool(alike)]
    page.details.section("Set the shape", *parts, *[4] * bool(ranges), label(_HOW, "small", wrap=True))


def _range_fields(axis: RangedAxis, shape: QLineEdit) -> list[Part]:
    """They write into the field of the whole shape, and follow what is typed there."""
    ends = [named(QLineEdit(placeholderText=word), f"{axis.name}, {word}") for word in ("from", "to")]

    def write() -> None:
        shape.setText(with_range(shape.text(), axis, ends[0].text(), ends[1].text()))

    def read(text: str) -> None:
        for field, end in zip(ends, axis.ends_in(text), strict=True):
            field.setText(end)

    for field in ends:
        field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,9}"), field))
        field.setFixedWidth(_END_WIDTH)
        field.textEdited.connect(lambda _: write())
        field.returnPressed.connect(shape.returnPressed)
    shape.textEdited.connect(read)
    read(shape.text())
    fields = row(ElidedLabel(axis.name, tone="muted", middle=True), None, ends[0], label("–"), ends[1], gap=4)
    return [fields, *([label(axis.note, "small", wrap=True)] if axis.note else [])]
