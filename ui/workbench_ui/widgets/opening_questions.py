"""Asking what another framework's file needs before it can be opened: the user's trust, and its inputs' shapes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtWidgets import QLineEdit, QWidget

from workbench import WorkbenchError
from workbench.viewmodel import NeedsShapes, NeedsTrust, parse_shape
from workbench_ui import theme
from workbench_ui.widgets.controls import button, label
from workbench_ui.widgets.layout import Dialog, column, form, row

_WIDTH = 460
_RISK = (
    "Loading this kind of file can run any code that its author put in it, with your rights on this computer. "
    "Open it only if you made it, or trust whoever did."
)
_ONCE = "It is loaded this once, and converted to ONNX. Opening the project later loads nothing from it."
_HOW = "Write each size, with commas between. A word, such as batch, leaves a size open, and 1:512 is a range."


@dataclass(frozen=True)
class Answers:
    trust: bool = False
    shapes: dict[str, tuple[int | str, ...]] = field(default_factory=dict)


class TrustDialog(Dialog):
    def __init__(self, parent: QWidget, path: Path) -> None:
        super().__init__("Trust this file?", parent)
        cancel = button("Cancel", self.reject)
        self.trust = button("Trust and open", self.accept)
        words = label(f"Do you trust {path.name}?", "title", wrap=True), label(_RISK, wrap=True)
        buttons = row(None, cancel, self.trust)
        self.setLayout(column(*words, label(_ONCE, tone="muted", wrap=True), 6, buttons, pad=theme.PAD))
        self.setFixedSize(_WIDTH, self.heightForWidth(_WIDTH))
        cancel.setDefault(True)
        cancel.setFocus()


class ShapesDialog(Dialog):
    def __init__(self, parent: QWidget, path: Path, question: NeedsShapes) -> None:
        super().__init__("The shapes of the inputs", parent)
        self.shapes: dict[str, tuple[int | str, ...]] = {}
        self.fields = {name: QLineEdit(text) for name, text in question.inputs.items()}
        for each in self.fields.values():
            each.setPlaceholderText("batch,3,224,224")
        self._hint = label(_HOW, tone="muted", wrap=True)
        self.go = button("Open", self._take, "main")
        self.go.setDefault(True)
        problem = label(question.problem.replace(str(path), path.name), wrap=True)
        buttons = row(None, button("Cancel", self.reject), self.go)
        self.setLayout(column(problem, form(self.fields.items()), self._hint, None, buttons, pad=theme.PAD))
        self.resize(_WIDTH, self.heightForWidth(_WIDTH))

    def _take(self) -> None:
        for name, each in self.fields.items():
            try:
                self.shapes[name] = parse_shape(each.text())
            except WorkbenchError as error:
                self._hint.setText(f"{error.problem} {_HOW}")
                each.setFocus()
                each.selectAll()
                return
        self.accept()


def asked(
    parent: QWidget, location: str, error: WorkbenchError, given: Answers, again: Callable[[Answers], object]
) -> bool:
    """If the error is a question, ask it, and call `again` once it is answered. False for any other error."""
    if isinstance(error, NeedsTrust):
        trust = TrustDialog(parent, Path(location))
        trust.accepted.connect(lambda: again(replace(given, trust=True)))
        trust.open()
    elif isinstance(error, NeedsShapes):
        shapes = ShapesDialog(parent, Path(location), error)
        shapes.accepted.connect(lambda: again(replace(given, shapes=shapes.shapes)))
        shapes.open()
    return isinstance(error, NeedsTrust | NeedsShapes)
