"""The pages of the export wizard on which the user chooses: engine, form and destination."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QGridLayout, QLineEdit, QSizePolicy, QWidget

from workbench.base import formatting
from workbench.viewmodel import FORMS, TARGETS, Engine, ExportChoices, Form, facts, is_archive, why_not
from workbench.viewmodel.engines import target_title
from workbench.viewmodel.usage import why_not_on_microcontroller
from workbench_ui import dialogs
from workbench_ui.export.result_pages import Warnings
from workbench_ui.pages.common.verdicts import grade_cell, state_cell
from workbench_ui.widgets.controls import (
    ElidedLabel,
    IconButton,
    IconLabel,
    Tile,
    button,
    combo,
    enable,
    label,
    named,
    restyle,
    set_help,
)
from workbench_ui.widgets.layout import Grow, card, column, form, frame, row
from workbench_ui.widgets.table import Cell, Column, Row, Table

_NAMED_BY_ENGINE = "The engine’s C name, which is set on the Build page"
_NOT_PLAIN_C = "It needs the engine’s runtime. The target C needs none."
_ICONS = {
    "python": "language-python",
    "library": "language-cpp",
    "mex": "function-variant",
    "triton": "server",
    "java": "language-java",
}


class EnginePage(QWidget):
    def __init__(self, rebuild: Callable[[], object]) -> None:
        super().__init__()
        closeness = "Its agreement with the fp32 network, its cosine, or its worst error as a share of the range"
        numbers = [Column("Median time", True), Column("Against fp32", True, closeness)]
        names = [Column("Engine", stretches=True), Column("Quality"), Column("Target")]
        self.table = Table("Engines to export", [*names, *numbers, Column("State")])
        self.warnings, self.rebuild_button = Warnings(), button("Rebuild", rebuild)
        below = row(Grow(self.warnings), self.rebuild_button)
        table = card(self.table, pad=5)
        table.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setLayout(column(table, below))

    def show_engines(self, engines: Sequence[Engine]) -> None:
        def cells(index: int, engine: Engine) -> list[Cell | str]:
            return [
                Cell(engine.name, dot=index),
                grade_cell(engine.grade),
                f"{target_title(engine)}, {engine.spec.precision}",
                formatting.duration(engine.latency.p50_ms) if engine.latency else formatting.ABSENT,
                _closeness(engine),
                state_cell(engine),
            ]

        self.table.show_rows([Row(engine.name, cells(index, engine)) for index, engine in enumerate(engines)])


def _closeness(engine: Engine) -> str:
    if (accuracy := engine.accuracy) is None:
        return formatting.ABSENT
    if accuracy.agreement is None and (cosine := facts.least_cosine(accuracy)) is not None:
        return f"cosine {facts.cosine_text(cosine)}"
    if accuracy.agreement is None:
        return f"{facts.range_text(facts.error_of_range(accuracy))} worst error"
    return f"{formatting.agreement(accuracy.agreement)} agreement"


class FormTile(Tile):
    def __init__(self, shown: Form) -> None:
        self.form, self._title = shown, label(shown.title, "strong")
        self._icon, self._words = IconLabel(_ICONS[shown.name], "accent", 24), label(look="small", wrap=True)
        self._words.setAlignment(Qt.AlignmentFlag.AlignTop)
        words = column(self._title, Grow(self._words), gap=3)
        super().__init__(shown.title, row(column(self._icon, None), Grow(words), gap=12, pad=(14, 12)))
        self.setCheckable(True)
        self.setAutoDefault(False)

    def offer(self, reason: str, remark: str = "") -> None:
        """With a reason, it cannot be chosen."""
        enable(self, reason, self.form.summary)
        self._words.setText(reason or f"{self.form.summary} {remark}".strip())
        self._icon.show_icon("cancel" if reason else _ICONS[self.form.name], "muted" if reason else "accent")
        restyle(self._title, tone="muted" if reason else "")


class FormPage(QWidget):
    # A file, or None to go back to the network's own.
    class_names_chosen = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tiles = {key: FormTile(each) for key, each in FORMS.items()}
        self._engine = self._c_name = ""
        self._group, grid = QButtonGroup(self), QGridLayout()
        grid.setSpacing(10)
        for index, tile in enumerate(self.tiles.values()):
            self._group.addButton(tile)
            tile.toggled.connect(self._say_what_is_named)
            grid.addWidget(tile, *divmod(index, 2), 1, 2 - index % 2 if index == len(FORMS) - 1 else 1)
            grid.setColumnStretch(index % 2, 1)
        self.name, self._named = named(QLineEdit(name), "Name"), ElidedLabel(look="small")
        self._fixed_name = named(QLineEdit(), "Name")
        enable(self._fixed_name, _NAMED_BY_ENGINE)
        for field in (self.name, self._fixed_name):
            field.setFixedWidth(260)
        self._names = ElidedLabel(look="small")
        self._no_names = IconButton("close", "Remove the class names", lambda: self.class_names_chosen.emit(None))
        choose = button("Choose a file…", self._ask_for_names)
        set_help(choose, "A text file with a name on each line, a table of numbers and names, or JSON")
        self._fields = form(
            [
                ("Name", frame(row(self.name, self._fixed_name, self._named, None))),
                ("Class names", frame(row(choose, self._names, self._no_names, None))),
            ]
        )
        self.setLayout(column(grid, 2, self._fields, None))
        self.tiles["python"].setChecked(True)

    @property
    def form(self) -> Form:
        return next(tile.form for tile in self.tiles.values() if tile.isChecked())

    @property
    def shown_name(self) -> str:
        return (self._fixed_name if self.name.isHidden() else self.name).text().strip()

    def offer_for(self, engine: Engine, last: ExportChoices | None) -> None:
        """It starts as the engine was last exported. Otherwise generated code starts as a library."""
        assert engine.build is not None
        target, sized = TARGETS.get(engine.spec.target), engine.build.signature_at(engine.spec.batch)
        generates_code = target is not None and target.generates_code
        for name, tile in self.tiles.items():
            remark = _NOT_PLAIN_C if name == "library" and not generates_code else ""
            refusal = why_not_on_microcontroller(tile.form.name, engine.spec)
            tile.offer(refusal or why_not(tile.form.name, engine.spec.target, sized), remark)
        if engine.name != self._engine:
            self._engine = engine.name
            usual = "library" if generates_code else "python"
            self.tiles[last.form if last and last.engine == engine.name else usual].setChecked(True)
        if not self.tiles[self.form.name].isEnabled():
            self.tiles["python"].setChecked(True)
        self._c_name = str(engine.spec.options.get("c_name", "")) if generates_code else ""
        gives_values = engine.accuracy is not None and engine.accuracy.answers in ("values", "embeddings")
        self._fields.setRowVisible(1, not gives_values or not self._no_names.isHidden())
        self._say_what_is_named(True)

    def show_class_names(self, names: Sequence[str]) -> None:
        listed = f"{formatting.count(len(names), 'name')}: {', '.join(names[:3])}{', …' * (len(names) > 3)}"
        self._names.setText(listed if names else "Optional. Otherwise from the network or its data, if they have any")
        self._no_names.setVisible(bool(names))

    def _say_what_is_named(self, is_checked: bool) -> None:
        if is_checked:
            is_set = self.form.name == "library" and bool(self._c_name)
            self._fixed_name.setText(self._c_name)
            self._fixed_name.setVisible(is_set)
            self.name.setVisible(not is_set)
            self._named.setText(_NAMED_BY_ENGINE if is_set else f"What {self.form.names} is called")

    def _ask_for_names(self) -> None:
        if path := dialogs.ask_class_names(self):
            self.class_names_chosen.emit(path)


class DestinationPage(QWidget):
    def __init__(self, folder: Path, last: Path | None) -> None:
        super().__init__()
        self._last = last
        self.folder = named(QLineEdit(str(last.parent if last else folder)), "Folder")
        self.name, self._whole = QLineEdit(), ElidedLabel(look="small", middle=True)
        self.kind = combo(["A folder", "A zip file"])
        self.kind.setCurrentIndex(int(last is not None and is_archive(last)))
        for changed in (self.name.textChanged, self.folder.textChanged, self.kind.currentIndexChanged):
            changed.connect(lambda _: self._whole.setText(f"Writes {self.path}"))
        place = frame(row(self.folder, button("Browse…", self._browse), gap=6))
        fields = form([("Name", self.name), ("In", place), ("As", self.kind), ("", self._whole)])
        self.setLayout(column(fields, None))

    @property
    def path(self) -> Path:
        name = self.name.text().strip().removesuffix(".zip") + (".zip" if self.kind.currentIndex() else "")
        return self._folder / name

    @property
    def _folder(self) -> Path:
        return Path(os.path.expanduser(self.folder.text().strip()))  # noqa: PTH111 - it takes an unknown ~user

    def suggest(self, name: str, *, is_repeat: bool) -> None:
        """Offer a name that is free, unless the user has typed one."""
        if not self.name.isModified():
            stem = self._last.name.removesuffix(".zip") if self._last and is_repeat else re.sub(r"[^\w.-]+", "-", name)
            names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            folder = self._folder
            free = (each for each in names if not any(os.path.lexists(folder / f"{each}{end}") for end in ("", ".zip")))
            self.name.setText(next(free))

    def _browse(self) -> None:
        if folder := dialogs.ask_folder(self, "Choose where the bundle goes", Path(self.folder.text())):
            self.folder.setText(folder)
