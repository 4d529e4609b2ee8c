"""The Build page: new engines, and those that the project has."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QSizePolicy

from workbench import WorkbenchError
from workbench.base import formatting
from workbench.viewmodel import TARGETS, Blocked, BudgetMissed, Engine, facts, notes_on
from workbench.viewmodel.data import can_make_up
from workbench.viewmodel.engines import (
    build_arguments,
    engine_caption,
    ran_in,
    remedy_for,
    size_text,
    target_title,
    validation_after_build,
)
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.pages.build.form import BuildForm
from workbench_ui.pages.build.option_fields import in_words
from workbench_ui.pages.common.make_up_dialog import MAKE_UP, ask_for_ranges
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import add_grade, grade_cell, start_remedy, state_cell
from workbench_ui.widgets.controls import button, enable, set_help
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Grow, add_to, card, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table

_COLUMNS = (
    *(Column("Engine", stretches=True), Column("Quality"), Column("Target"), Column("Runs in")),
    *(Column("Batch", True), Column("Size", True), Column("State")),
)


class BuildPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Build")
        self.form = BuildForm(document)
        self.form.changed.connect(self.refresh)
        self.table = Table("Engines", _COLUMNS)
        self.table.chosen.connect(document.select_engine)
        self._engines = card(self.table, pad=5)
        self._empty = EmptyState(
            "hammer-wrench", "No engines yet", "Choose a target above, and press Build. Build several to compare them."
        )
        self._empty.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)  # The form comes first.
        self.rebuild_button = button("Rebuild stale", lambda: self.start(document.workspace.rebuild()))
        self._next = button("Next: Measure", lambda: self.leads_to.emit("Measure"))
        self.import_button = button("Import results…", self._import, "quiet")
        set_help(self.import_button, "Add what `python run.py --measure` found in an exported bundle")
        add_to(self.tools, self.import_button, self.rebuild_button, self._next)
        add_to(self.body, self.form, Grow(self._engines), Grow(self._empty))

    def refresh(self) -> None:
        engines, engine = self.document.workspace.engines, self.document.engine
        stale = sum(each.state == "stale" for each in engines)
        self.form.refresh()
        self._offer_way_out()
        self.set_main(
            "Build", self._build, self.form.why_not, lambda: self.document.command("build", **self._arguments)
        )
        counted = formatting.count(len(engines), "engine") + f", {stale} stale" * bool(stale)
        self.subtitle.setText(counted if engines else "Choose what runs the network, and in which precision")
        self.rebuild_button.setVisible(stale > 0)
        enable(self.rebuild_button, "A build is running." if self.is_busy else None)
        self._next.setVisible(len(engines) > stale)
        self.import_button.setVisible(bool(engines) and self.document.project.recipe.export is not None)
        self._engines.setVisible(bool(engines))
        self._empty.setVisible(not engines)
        self.table.show_rows([_row(index, each) for index, each in enumerate(engines)])
        self.table.follow(engine.name if engine else None)
        if self.details_are_outdated(engine, self.is_busy, engine and remedy_for(self.document, engine) is None):
            self._show_details(engine)

    def _offer_way_out(self) -> None:
        """Of what keeps the main button from being pressed."""
        document, notice = self.document, self.form.notice
        if document.failure:
            return
        if document.findings.get(self.form.chosen.name):
            notice.offer("Repair them", lambda: self.leads_to.emit("Repair"))
        elif self.form.draft.needs_data and can_make_up(document.summary):
            notice.show_warning(self.form.why_not or "", "Add yours on the Data page, or make some up.")
            notice.offer(MAKE_UP, lambda: ask_for_ranges(self))
        elif self.form.draft.needs_data:
            notice.offer("Add data", lambda: self.leads_to.emit("Data"))

    @property
    def _arguments(self) -> dict[str, Any]:
        return self.form.arguments | {"force": self.form.engine_in_the_way is not None}

    def _build(self) -> None:
        target, arguments = self.form.chosen.name, self._arguments
        if other := self.form.engine_in_the_way:
            question = f"The project already has an engine named {other.name} ({engine_caption(other)}).\nReplace it?"
            if not dialogs.agrees(self, question):
                return
        self.document.note_refused(target, ())  # Other settings may get past what the last build refused.
        self.start(self.document.workspace.build(**arguments), self._show_built, partial(self._offer, target))

    def _show_built(self, engine: Engine) -> None:
        self.document.suggest_engine(engine.name)
        if validation := validation_after_build(self.document, engine):
            self.start(validation.start(), lambda validated: self._warn_if_poor(validated[0]), quietly=True)
        else:
            self._warn_if_poor(engine)

    def _warn_if_poor(self, engine: Engine) -> None:
        if engine.grade.quality == "poor":
            self.banner.show_error(WorkbenchError(f"{engine.name} is poor. {engine.grade.reason}"))
            if remedy := remedy_for(self.document, engine):
                self.banner.offer(remedy.text, partial(start_remedy, self, engine, remedy))

    def _offer(self, target: str, error: WorkbenchError) -> None:
        if isinstance(error, Blocked):
            self.document.note_refused(target, error.findings)
            self.banner.offer("Show on the Repair page", lambda: self.leads_to.emit("Repair"))
        if isinstance(error, BudgetMissed) and error.report.samples_needed:
            self.banner.offer("Add validation data", lambda: self.leads_to.emit("Data"))
        elif isinstance(error, BudgetMissed) and (closest := error.report.closest):

            def build() -> None:
                self.form.budget.show_budget(closest)
                self.form.advanced.set_open(True)
                self._build()

            self.banner.offer("Build the closest", build)

    def _import(self) -> None:
        if path := dialogs.ask_file(self, ".json"):
            job = self.document.workspace.import_results(path)
            self.start(job, lambda engine: self.document.suggest_engine(engine.name))

    def _show_details(self, engine: Engine | None) -> None:
        if engine is None:
            self.details.begin(
                "Engines", "An engine is the network made ready for one target, precision and batch size."
            )
            for target in TARGETS.values():
                self.details.text(target.title, target.summary)
            return
        self.details.begin(engine.name, engine_caption(engine))
        add_grade(self, engine)
        if engine.build is None:
            self.details.text("Stale", f"{state_cell(engine).tip}. Rebuild it to use it.")
        else:
            built = engine.build.time.astimezone().strftime("%d %b %Y, %H:%M")
            pairs = [
                ("Runs in", ran_in(engine)),
                ("Device", engine.spec.device),
                ("Ran on", engine.ran_on or "Not run"),
                ("Size", size_text(engine)),
                ("Built", built),
            ]
            self.details.facts("Engine", pairs)
            if engine.build.search:
                self.details.text("Budget", *engine.build.search.sentences)
                if raised := engine.build.search.raised:
                    self.details.text("Layers that the budget keeps in a higher precision", *notes_on(raised))
            if kept := facts.kept_in_float(engine):
                self.details.text("Layers kept in float", *kept)
            if notes := [note for note in engine.build.outcome.all_notes if note not in kept]:
                self.details.text("Notes", *notes)
        if known := TARGETS.get(engine.spec.target):
            options = {
                key: each for key, each in engine.spec.options.items() if known.applies(key, engine.spec.options)
            }
            self.details.facts("Options", in_words(known.options, options))
        remove = button("Remove", lambda: self.document.workspace.remove_engine(engine.name))
        copy = copy_command_icon("Copy as command", lambda: self.document.command("build", **build_arguments(engine)))
        rebuild = button("Rebuild", lambda: self.start(self.document.workspace.rebuild(engine.name, force=True)))
        self.details.add(12, row(rebuild, remove, copy, None, gap=6))


def _row(index: int, engine: Engine) -> Row:
    names = Cell(engine.name, dot=index), grade_cell(engine.grade), target_title(engine), ran_in(engine)
    return Row(engine.name, [*names, str(engine.spec.batch), size_text(engine), state_cell(engine)])
