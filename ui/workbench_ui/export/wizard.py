"""The export wizard: engine, form, destination, review, and the self-test's result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from workbench import Job, WorkbenchError
from workbench.viewmodel import (
    MANIFEST_FILE,
    Engine,
    ExportReport,
    PoorEngine,
    check_destination,
    check_name,
    usual_name,
    warnings_for,
)
from workbench.viewmodel.engines import Remedy, engine_after, remedy_for, validation_of
from workbench_ui import dialogs, theme
from workbench_ui.document import Document
from workbench_ui.export.choice_pages import DestinationPage, EnginePage, FormPage
from workbench_ui.export.quality_notice import QualityNotice
from workbench_ui.export.result_pages import ResultPage, ReviewPage
from workbench_ui.pages.common.page import show_failure
from workbench_ui.widgets.controls import ElidedLabel, button, enable, label, restyle, set_help, term
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import Dialog, Grow, add_to, column, row
from workbench_ui.widgets.notice import Notice, NoticeLine

ENGINE, FORM, DESTINATION, REVIEW, RESULT = range(5)
_TITLES = ("Engine", "Form", "Destination", "Review", "Self-test")
_QUESTIONS = (
    "Which engine goes into the bundle?",
    "How will it be used? Every form also runs and tests itself from Python.",
    "Where does it go? An export never overwrites anything.",
    "The engine, form and place stay in the project, so the command line can repeat them.",
    "The self-test runs the bundle’s own code on its test vectors.",
)
_ABOUT_DEFAULTS = "Go straight to the review, with the form and the place that the next pages offer."


class ExportWizard(Dialog):
    def __init__(self, document: Document, parent: QWidget) -> None:
        super().__init__("Export a bundle", parent)
        self.resize(900, 500)
        self._document, self._last = document, document.project.recipe.export
        self._job: Job[Any] | None = None
        self._doing = ""
        first = document.preselected_among(document.workspace.engines)
        self._engine_name = first.name if first else ""
        self.quality = QualityNotice(self._apply)
        self.engine_page, self.form_page = EnginePage(self._rebuild), FormPage(usual_name(document.project.recipe))
        self.destination_page = DestinationPage(document.folder, Path(self._last.location) if self._last else None)
        self.review_page, self.result_page = ReviewPage(), ResultPage()
        self._stack = QStackedWidget()
        for page in (self.engine_page, self.form_page, self.destination_page, self.review_page, self.result_page):
            self._stack.addWidget(page)

        self.banner, self._question = Notice(), ElidedLabel(tone="muted")
        self._crumbs = [label(f"{number}  {title}") for number, title in enumerate(_TITLES, 1)]
        self.cancel_button = button("Cancel", self.reject, "quiet")
        self.verify_button = button("Verify a bundle…", self._verify, "quiet")
        set_help(self.verify_button, "Check the files of an exported bundle. This runs its own code and engine.")
        self.copy_button = copy_command_button(self._command)
        self.back_button = button("Back", lambda: self._turn_to(self.page_index - 1))
        self.skip_button = button("Use the defaults", self._skip_to_review)
        self.next_button = button("", self._go_on, "main")
        self.next_button.setDefault(True)
        heading = row(term("Export", "title"), None, *self._crumbs, gap=18)
        buttons = row(self.cancel_button, None, self.verify_button, self.copy_button, self.back_button, gap=6)
        add_to(buttons, self.skip_button, self.next_button)
        top = column(heading, NoticeLine(self.banner, self._question), gap=6)
        self.setLayout(column(top, Grow(self._stack), self.quality, buttons, gap=10, pad=theme.PAD + 4))

        self._show_project()
        self.engine_page.table.chosen.connect(self._choose)
        self.form_page.class_names_chosen.connect(self._set_class_names)
        self.destination_page.name.textChanged.connect(self._refresh)
        self.quality.anyway.toggled.connect(self._refresh)
        document.changed.connect(self._show_project)
        document.jobs.changed.connect(self._refresh)
        self._turn_to(ENGINE)

    @property
    def page_index(self) -> int:
        return self._stack.currentIndex()

    @property
    def _chosen(self) -> Engine | None:
        """None until the user selects one, if all are poor."""
        return next((each for each in self._document.workspace.engines if each.name == self._engine_name), None)

    @property
    def _engine(self) -> Engine:
        assert self._chosen is not None
        return self._chosen

    @property
    def _options(self) -> dict[str, Any]:
        return {
            "form": self.form_page.form.name,
            "name": self._name,
            "allow_poor": self.quality.anyway.isChecked(),
            "with_samples": self.review_page.with_samples.isChecked(),
        }

    @property
    def _name(self) -> str:
        return self.form_page.name.text().strip()

    def reject(self) -> None:
        if self._job is not None:
            self._job.cancel()
        super().reject()

    def _command(self) -> str:
        return self._document.command("export", self._engine.name, self.destination_page.path, **self._options)

    def _choose(self, name: str) -> None:
        self._engine_name = name
        self._document.select_engine(name)
        self._show_project()

    def _apply(self, remedy: Remedy) -> None:
        def done(result: Engine | tuple[Engine, ...]) -> None:
            now = engine_after(result, self._engine)
            self._turn_to(ENGINE)
            self._choose(now.name)
            if validation := validation_of(self._document, now):
                self._start("Validating…", validation.start())

        self._start(f"{remedy.text}…", remedy.start(), done)

    def _go_on(self) -> None:
        try:
            self._leave_page()
        except WorkbenchError as error:
            self.banner.show_error(error)

    def _skip_to_review(self) -> None:
        for index in (ENGINE, FORM, DESTINATION):
            if self.page_index == index:
                self._go_on()

    def _leave_page(self) -> None:
        engine, shown, path = self._engine, self.form_page.form, self.destination_page.path
        if self.page_index == ENGINE:
            self.form_page.offer_for(engine, self._last)
        elif self.page_index == FORM:
            check_name(self._name)
            is_repeat = self._last is not None and (self._last.engine, self._last.form) == (engine.name, shown.name)
            ending = "" if shown.name == "python" else f"-{shown.name}"
            self.destination_page.suggest(f"{self._document.stem}-{engine.name}{ending}", is_repeat=is_repeat)
        elif self.page_index == DESTINATION:
            check_destination(path)
            warnings = warnings_for(self._document.project, engine)
            self.review_page.show_plan(engine, shown, self.form_page.shown_name, path, warnings)
        elif self.page_index == REVIEW:
            job = self._document.workspace.export(engine.name, path, **self._options)
            self._start("Exporting…", job, self._show_report)
        else:
            self.accept()
            return
        self._turn_to(self.page_index + 1)

    def _show_report(self, report: ExportReport) -> None:
        self.result_page.show_report(report)

    def _rebuild(self) -> None:
        self._start("Rebuilding…", self._document.workspace.rebuild(self._engine.name))

    def _set_class_names(self, path: str | None) -> None:
        self._start("Reading the names…", self._document.workspace.set_class_names(path))

    def _verify(self) -> None:
        title = "Choose a bundle that you trust: verifying runs its code and its engine"
        if chosen := dialogs.ask_existing(self, title, f"Bundles (*.zip {MANIFEST_FILE})"):
            path = Path(chosen).parent if Path(chosen).name == MANIFEST_FILE else Path(chosen)
            job = self._document.workspace.verify(path)
            self._start("Verifying…", job, lambda found: self.result_page.show_verification(path, found))
            self._turn_to(RESULT)

    def _start(self, doing: str, job: Job[Any], on_done: Callable[[Any], object] = lambda _: None) -> None:
        """If it fails, the wizard comes back to this page with the error."""
        index = self.page_index

        def ended() -> None:
            self._job = None
            if job.error is None:
                on_done(job.result())
            else:
                self._turn_to(index)
                show_failure(self.banner, self._document, job.error, self.reject)
                if isinstance(job.error, PoorEngine):  # The notice of its quality has the reason and the choices.
                    self.banner.show_error(WorkbenchError("The engine has proved poor, so nothing was written."))
            self._refresh()

        self._stack.setFocus()  # Or Cancel would get it from the button that is about to be disabled.
        self._job, self._doing = job, doing
        self.banner.hide()
        self._document.jobs.watch(job, on_end=ended, owner=self)
        self._refresh()

    def _turn_to(self, index: int) -> None:
        self.banner.hide()
        self._stack.setCurrentIndex(index)
        self._question.setText(_QUESTIONS[index])
        for number, crumb in enumerate(self._crumbs):
            restyle(crumb, look="strong" if number == index else "", tone="" if number == index else "muted")
        self._refresh()
        first = {ENGINE: self.engine_page.table, DESTINATION: self.destination_page.name}
        first.get(index, self.next_button if self.next_button.isEnabled() else self._stack).setFocus()

    def _show_project(self) -> None:
        if self._document.is_open:
            self.engine_page.show_engines(self._document.workspace.engines)
            self.engine_page.table.follow(self._engine_name)
            self.form_page.show_class_names(self._document.project.recipe.data.class_names)
            has_data = self._document.project.recipe.data.datasets or self._document.workspace.recorded
            self.review_page.offer_samples(has_data=bool(has_data))
            self._refresh()

    def _refresh(self) -> None:
        if not self._document.is_open:
            return
        document, engine = self._document, self._chosen
        why_not, is_stale = None, engine is not None and engine.state == "stale"
        is_poor = engine is not None and engine.grade.quality == "poor"
        # An unchecked engine needs no remedy here, since the export validates it.
        remedy = remedy_for(document, engine) if engine and is_poor else None
        self.quality.show_engine(engine, remedy, self._doing if self._job else None)
        self.quality.setVisible(self.page_index in (ENGINE, REVIEW) and not is_stale)
        if self._job is not None:
            why_not, progress = self._doing, self._job.progress
            self.result_page.show_progress(self._doing, progress.message, progress.done, progress.total)
        elif self.page_index == RESULT:
            why_not = None
        elif engine is None:
            why_not = "Select an engine."
        elif is_stale:
            why_not = "This engine is stale. Rebuild it, or choose another."
        elif is_poor and self.page_index in (ENGINE, REVIEW) and not self.quality.anyway.isChecked():
            why_not = "This engine is poor. Choose another, or tick Export it anyway."
        elif self.page_index == DESTINATION and not self.destination_page.name.text().strip():
            why_not = "Give the bundle a name."
        self.engine_page.warnings.show_all(warnings_for(document.project, engine) if engine else ())
        self.engine_page.rebuild_button.setVisible(is_stale)
        self.engine_page.rebuild_button.setText("Rebuild" if self._job is None else self._doing)
        self.next_button.setText({REVIEW: "Export", RESULT: "Done"}.get(self.page_index, "Next"))
        enable(self.next_button, why_not)
        for control in (self.engine_page.rebuild_button, self.verify_button, self.back_button):
            control.setEnabled(self._job is None)
        self.verify_button.setVisible(self.page_index == ENGINE)
        self.skip_button.setVisible(self.page_index == ENGINE)
        enable(self.skip_button, why_not, _ABOUT_DEFAULTS)
        self.copy_button.setVisible(self.page_index == REVIEW)
        self.back_button.setVisible(self.page_index in (FORM, DESTINATION, REVIEW))
        self.cancel_button.setVisible(self.page_index != RESULT or self._job is not None)
