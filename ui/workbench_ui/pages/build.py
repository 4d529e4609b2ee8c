"""The Build page: new engines, and those that the project has."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QSizePolicy

from workbench import WorkbenchError
from workbench.base import formatting
from workbench.precision.settings import notes_on
from workbench.targets.registry import TARGETS
from workbench.targets.spec import Blocked
from workbench.workspace.operations.budget import BudgetMissed
from workbench.workspace.operations.guard import is_guarded
from workbench.workspace.report.facts import kept_in_float
from workbench.workspace.status import Engine
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.pages.build_form import BuildForm
from workbench_ui.pages.engines import engine_caption, grade_cell, order_of, ran_in, size_text, state_cell, target_title
from workbench_ui.pages.grade_card import add_grade, start_remedy
from workbench_ui.pages.page import Page
from workbench_ui.pages.remedies import remedy_for, validation_of
from workbench_ui.widgets.basics import button, card, enable, explain, row
from workbench_ui.widgets.command import copy_command_button
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.options_form import in_words
from workbench_ui.widgets.table import Cell, Column, Row, Table


class BuildPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Build")
        self.form = BuildForm(document)
        self.form.changed.connect(self.refresh)
        self.table = Table(
            "Engines",
            [
                Column("Engine", stretches=True),
                Column("Quality"),
                Column("Target"),
                Column("Runs in", tip="The arithmetic that the built engine really uses"),
                Column("Batch", True),
                Column("Size", True),
                Column("State"),
            ],
        )
        self.table.chosen.connect(document.select_engine)
        self._engines = card(self.table, pad=5)
        self._empty = EmptyState(
            "hammer-wrench", "No engines yet", "Choose a target above, and press Build. Build several to compare them."
        )
        self._empty.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)  # The form comes first.
        self.rebuild_button = button("Rebuild stale", lambda: self.start(document.workspace.rebuild()))
        self._next = button("Next: Measure", lambda: self.leads_to.emit("Measure"))
        self.import_button = button("Import results…", self._import)
        explain(self.import_button, "Add what `python run.py --measure` found in an exported bundle")
        self.tools.addWidget(self.import_button)
        self.tools.addWidget(self.rebuild_button)
        self.tools.addWidget(self._next)
        self.body.addWidget(self.form)
        self.body.addWidget(self._engines, 1)
        self.body.addWidget(self._empty, 1)

    def refresh(self) -> None:
        engines, engine = self.document.workspace.engines, self.document.engine
        stale = sum(each.state == "stale" for each in engines)
        self.form.refresh()
        self.set_main("Build", self._build, self.form.why_not, lambda: self.document.command("build", **self._order))
        self.subtitle.setText(
            formatting.count(len(engines), "engine") + (f", {stale} stale" if stale else "") if engines else ""
        )
        self.rebuild_button.setVisible(stale > 0)
        enable(self.rebuild_button, "A build is running." if self.is_busy else None)
        self._next.setVisible(len(engines) > stale)
        self.import_button.setVisible(bool(engines))
        self._engines.setVisible(bool(engines))
        self._empty.setVisible(not engines)
        self.table.show_rows([_row(index, each) for index, each in enumerate(engines)])
        self.table.follow(engine.name if engine else None)
        if self.details_are_outdated(engine, self.is_busy, engine and remedy_for(self.document, engine) is None):
            self._show_details(engine)

    @property
    def _order(self) -> dict[str, Any]:
        return self.form.order | {"force": self.form.engine_in_the_way is not None}

    def _build(self) -> None:
        target, order = self.form.chosen.name, self._order
        if other := self.form.engine_in_the_way:
            question = f"The project already has an engine named {other.name} ({engine_caption(other)}).\nReplace it?"
            if not dialogs.agrees(self, question):
                return
        self.document.note_refused(target, ())  # Other settings may get past what the last build refused.
        self.start(self.document.workspace.build(**order), self._show_built, partial(self._offer, target))

    def _show_built(self, engine: Engine) -> None:
        """The guard has tried a lower precision on the CPU, and the grade has to come from the engine itself."""
        self.document.suggest_engine(engine.name)
        if is_guarded(engine.spec) and (validation := validation_of(self.document, engine)):
            self.follow(validation.start(), lambda validated: self._warn_if_poor(validated[0]))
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
            facts = [
                ("Runs in", ran_in(engine)),
                ("Device", engine.spec.device),
                ("Ran on", engine.ran_on or "Not run"),
                ("Size", size_text(engine)),
                ("Built", built),
            ]
            self.details.facts("Engine", facts)
            if engine.build.search:
                self.details.text("Budget", *engine.build.search.sentences)
                if raised := engine.build.search.raised:
                    self.details.text("Layers that the search raised", *notes_on(raised))
            if kept := kept_in_float(engine):
                self.details.text("Layers kept in float", *kept)
            if notes := [note for note in engine.build.outcome.all_notes if note not in kept]:
                self.details.text("Notes", *notes)
        if known := TARGETS.get(engine.spec.target):
            self.details.facts("Options", in_words(known.options, engine.spec.options))
        remove = button("Remove", lambda: self.document.workspace.remove_engine(engine.name))
        copy = copy_command_button(lambda: self.document.command("build", **order_of(engine)))
        rebuild = button("Rebuild", lambda: self.start(self.document.workspace.rebuild(engine.name, force=True)))
        self.details.add(12, row(rebuild, remove, None, gap=6), row(copy, None))


def _row(index: int, engine: Engine) -> Row:
    name = Cell(engine.name, dot=index)
    return Row(
        engine.name,
        [
            name,
            grade_cell(engine.grade),
            target_title(engine),
            ran_in(engine),
            str(engine.spec.batch),
            size_text(engine),
            state_cell(engine),
        ],
    )
