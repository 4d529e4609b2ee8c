"""What a network is compared with, and on which data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from workbench.base.formatting import count
from workbench.viewmodel import PRESETS, TARGETS
from workbench.viewmodel.comparing import SAME
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.pages.common.fields import ThreadsField
from workbench_ui.widgets.advanced import Advanced
from workbench_ui.widgets.controls import narrow_combo, set_help, set_items
from workbench_ui.widgets.layout import column, form

_ASK = "\0ask"
_DEFAULTS = {"target": "ort-cpu", "precision": "fp32"}
_SAMPLE_FILES = "Samples (*.npy *.npz *.mat *.csv *.tsv *.txt)"


class _PlaceField(QComboBox):
    """Its usual choice, the file or folder that the user has picked, and the ways to pick one."""

    changed = Signal()

    def __init__(self, usual: str | None, askers: dict[str, Callable[[], str]]) -> None:
        super().__init__(minimumContentsLength=12, placeholderText="Choose…")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._usual, self._askers, self._picked = usual, askers, ""
        self.activated.connect(self._take)
        self.show_place(None)

    def show_place(self, place: str | None) -> None:
        self.place, self._picked = place, place or self._picked
        self.clear()
        if self._usual is not None:
            self.addItem(self._usual, "")
        if self._picked:
            self.addItem(Path(self._picked).name, self._picked)
        for text in self._askers:
            self.addItem(text, _ASK)
        self.setCurrentIndex(self.findData(place or ""))

    def ask(self) -> None:
        """In the last of its ways."""
        self._take(self.count() - 1)

    def _take(self, index: int) -> None:
        place = self.itemData(index)
        self.show_place((self._askers[self.itemText(index)]() or self.place) if place == _ASK else place or None)
        self.changed.emit()


class CompareForm(QWidget):
    changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        recipe = document.project.recipe
        self._is_trained = bool(recipe.network.stages)
        self.other = _PlaceField(
            "The network before training" if self._is_trained else None,
            {"A project or a network’s file…": lambda: dialogs.ask_project_or_network(self)},
        )
        dataset, used = recipe.data.for_measuring
        self.data = _PlaceField(
            f"This project’s {used} data" if dataset else "The other project’s, or random inputs",
            {
                "A folder…": lambda: dialogs.ask_folder(self, "Choose the samples"),
                "A file…": lambda: dialogs.ask_existing(self, "Choose the samples", _SAMPLE_FILES),
            },
        )
        self.class_names = _PlaceField("Its own", {"A file…": lambda: dialogs.ask_class_names(self)})
        self.preprocess, self.target = narrow_combo("Its preprocessing"), narrow_combo("Target")
        self.precision, self.threads = narrow_combo("Precision"), ThreadsField()
        presets = {"Its own": "", "The same as this project’s": SAME} | {name: name for name in PRESETS}
        set_items(self.preprocess, presets, "")
        set_help(self.preprocess, "How the other network takes its pictures, if neither its file nor the labels say.")
        set_help(self.class_names, "The names of the other network’s classes, in the order of its scores.")
        found = document.availability
        able = {each.title: name for name, each in TARGETS.items() if name not in found or found[name].devices}
        set_items(self.target, able, "ort-cpu")
        self._list_precisions()
        self.target.activated.connect(self._list_precisions)
        for field in (self.other, self.data, self.class_names):
            field.changed.connect(self._note_change)
        for combo in (self.preprocess, self.target, self.precision):
            combo.activated.connect(self._note_change)
        self.threads.valueChanged.connect(self._note_change)
        rare = [("Its class names", self.class_names), ("Target", self.target), ("Precision", self.precision)]
        self.advanced = Advanced(form([*rare, ("Threads", self.threads)]))
        usual: list[tuple[str, QWidget]] = [("Compare with", self.other), ("On", self.data)]
        fields = form([*usual, ("Its preprocessing", self.preprocess)])
        self.setLayout(column(fields, self.advanced, gap=6))
        self._fields, self._has_pictures = fields, dataset is None or dataset.has_pictures
        self._note_change()

    @property
    def why_not(self) -> str | None:
        return None if self.other.place or self._is_trained else "Choose a project or a network to compare with."

    @property
    def arguments(self) -> dict[str, Any]:
        """Of the workspace's `compare`, without those at their defaults."""
        given = {
            "other": self.other.place,
            "data": self.data.place,
            "preprocess": self.preprocess.currentData(),
            "class_names": self.class_names.place,
            "target": self.target.currentData(),
            "precision": self.precision.currentData(),
            "threads": self.threads.count,
        }
        return {name: value for name, value in given.items() if value and value != _DEFAULTS.get(name)}

    def show_arguments(self, arguments: dict[str, Any]) -> None:
        given = _DEFAULTS | arguments
        for name in ("other", "data", "class_names"):
            getattr(self, name).show_place(given.get(name))
        self.preprocess.setCurrentIndex(self.preprocess.findData(given.get("preprocess", "")))
        self.target.setCurrentIndex(max(self.target.findData(given["target"]), 0))
        self._list_precisions()
        self.precision.setCurrentIndex(max(self.precision.findData(given["precision"]), 0))
        self.threads.setValue(arguments.get("threads", 0))
        self._note_change()

    def _list_precisions(self) -> None:
        target = TARGETS[self.target.currentData() or _DEFAULTS["target"]]
        set_items(self.precision, {each: each for each in target.precisions}, self.precision.currentData() or "fp32")

    def _note_change(self) -> None:
        arguments = self.arguments
        self._fields.setRowVisible(self.preprocess, self._has_pictures or "data" in arguments)
        changes = [arguments[name] for name in ("target", "precision") if name in arguments]
        changes += ["class names"] * ("class_names" in arguments)
        self.advanced.show_changes(changes + [count(self.threads.value(), "thread")] * ("threads" in arguments))
        self.changed.emit()
