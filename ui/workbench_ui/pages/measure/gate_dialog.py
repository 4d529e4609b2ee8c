"""Saving a baseline, and checking the project against one, as `workbench gate` does in CI."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QDialog, QDoubleSpinBox, QWidget

from workbench import Job
from workbench.base.formatting import count
from workbench.viewmodel import DEFAULT_LATENCY_TOLERANCE, Baseline, Check, GateReport, Grade
from workbench.viewmodel.command_lines import COMMANDS
from workbench.viewmodel.saving import gate_checks_for, replace_file
from workbench_ui import dialogs, theme
from workbench_ui.document import Document
from workbench_ui.pages.common.fields import ThreadsField
from workbench_ui.pages.common.page import show_failure
from workbench_ui.widgets.controls import button, enable, label, named, restyle, set_help
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Grow, card, column, frame, row
from workbench_ui.widgets.messages import Banner, EmptyState
from workbench_ui.widgets.table import Cell, Column, Row, Table

_OUTCOMES = {
    "failed": Cell("✕ Failed", "bad"),
    "skipped": Cell("– Skipped", "warning"),
    "passed": Cell("✓ Passed", "good"),
}
_COLUMNS = (
    *(Column("Result"), Column("Subject"), Column("Check")),
    *(Column("Baseline", True), Column("Now", True), Column("Detail", stretches=True)),
)
_ADVICE = (
    "Save a baseline while the engines are good. A check against it fails if accuracy, latency or memory has "
    "become worse beyond the noise, or if an edit is unverified. Neither changes the project."
)


class GateDialog(QDialog):
    """It keeps its last checks when it is closed, and a job goes on without it."""

    def __init__(self, document: Document, threads: int | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Gate")
        self.resize(940, 540)
        self._document = document
        self._path: Path | None = None
        self._job: Job[Any] | None = None
        self._report: GateReport | None = None
        self._checked_by: dict[str, Any] = {}
        self.banner, self.table = Banner(), Table("Checks", _COLUMNS)
        self.table.chosen.connect(lambda _: self._refresh())
        self._headline, self._detail = label(look="strong", wrap=True), label(tone="muted", wrap=True)
        self._save = button("Save a baseline…", self._save_baseline)
        self._check = button("Check against a baseline…", self._start_check, "main")
        self._write = button("Save the checks…", self._save_checks)
        self._stop = button("Stop", lambda: self._job.cancel() if self._job else None)
        self._filled = frame(column(self._headline, card(self.table, pad=5), self._detail))
        self._empty = EmptyState("check-decagram-outline")
        self.tolerance = named(QDoubleSpinBox(maximum=1000, decimals=1, suffix="%"), "Latency tolerance")
        self.tolerance.setValue(DEFAULT_LATENCY_TOLERANCE)
        set_help(self.tolerance, "How much slower than the baseline an engine may be, beyond the noise.")
        self.strict = QCheckBox("Strict")
        set_help(self.strict, "A check that cannot be made fails, and is not skipped.")
        self.threads = ThreadsField(threads)
        set_help(self.threads, "For engines on the CPU. A check times each engine on the threads of its baseline.")
        copy_saving = copy_command_icon("Copy the command that saves a baseline", self._saving_command)
        copy_checking = copy_command_icon("Copy the command that checks", self._checking_command)
        saving = row(label("Threads"), self.threads, None, self._save, copy_saving, gap=6)
        rules = label("Latency tolerance"), self.tolerance, 6, self.strict
        tools = row(card(saving, pad=8), card(row(*rules, None, self._check, copy_checking, gap=6), pad=8))
        footer = row(None, self._stop, self._write, button("Close", self.accept), gap=6)
        middle = self.banner, Grow(self._filled), Grow(self._empty)
        layout = column(label("Gate", "title"), tools, *middle, footer, pad=theme.PAD)
        self.setLayout(column(frame(layout, "page")))
        self._check.setFocus()
        document.jobs.changed.connect(self._refresh)
        self._refresh()

    def _saving_command(self) -> str:
        return self._document.command(
            "save_baseline", self._suggestion.with_suffix(".json"), threads=self.threads.count
        )

    def _checking_command(self) -> str:
        return self._document.command("gate", self._suggestion, **self._rules)

    @property
    def _rules(self) -> dict[str, Any]:
        """Those that are not the usual ones."""
        tolerance = self.tolerance.value()
        rules = {} if tolerance == DEFAULT_LATENCY_TOLERANCE else {"latency_tolerance": tolerance}
        return rules | ({"strict": True} if self.strict.isChecked() else {})

    @property
    def _suggestion(self) -> Path:
        return self._path or self._document.suggested_path("-baseline.json")

    def _save_baseline(self) -> None:
        def done(saved: Baseline) -> None:
            engines = count(sum(bool(engine.latency) for engine in saved.engines), "engine")
            self.banner.show_success(f"Wrote {self._suggestion.name}, with {engines}.")

        if path := dialogs.ask_name(
            self, "Save a baseline", self._suggestion.with_suffix(".json"), "Baselines (*.json)"
        ):
            self._follow(self._document.workspace.save_baseline(path, threads=self.threads.count), path, done)

    def _start_check(self) -> None:
        start = self._suggestion if self._suggestion.exists() else self._suggestion.parent
        if path := dialogs.ask_existing(self, "Choose a baseline", "Baselines and projects (*.json *.wbproj)", start):
            self._checked_by = self._rules
            self._follow(self._document.workspace.gate(path, **self._rules), Path(path), self._show_report)

    def _follow(self, job: Job[Any], path: Path, on_done: Callable[[Any], None]) -> None:
        def done(result: object) -> None:
            self._path = path
            on_done(result)

        def ended() -> None:
            self._job = None
            if job.warnings and job.state == "done":
                self.banner.show_warning("\n".join(dict.fromkeys(job.warnings)))
            if not self.isVisible() and job.state != "cancelled":
                self.open()

        self.setFocus()  # Or a button that is about to be disabled would hand it to the next.
        self._job, self._report = job, None
        self.banner.hide()
        failed = partial(show_failure, self.banner, self._document, leave=self.accept)
        self._document.jobs.watch(job, done, failed, on_end=ended)
        self._refresh()

    def _show_report(self, report: GateReport) -> None:
        self._report = report
        checks = sorted(enumerate(report.checks), key=lambda each: list(_OUTCOMES).index(each[1].outcome))
        graded = {engine.name: engine.grade for engine in self._document.workspace.engines}
        rows = [
            Row(
                str(index), [_outcome_cell(each, graded), each.subject, each.kind, each.baseline, each.now, each.detail]
            )
            for index, each in checks
        ]
        self.table.show_rows(rows)
        self.table.follow(rows[0].key if rows else None)
        self._headline.setText(report.headline)
        are_right = all(grade.is_ticked for grade in graded.values())
        restyle(self._headline, tone="bad" if not report.passed else "good" if are_right else "")

    def _save_checks(self) -> None:
        suggestion = self._document.suggested_path("-gate.md")
        path = dialogs.ask_name(self, "Save the checks", suggestion, "Markdown (*.md);;JUnit (*.xml)")
        if path and self._report:
            jobs, (option, content) = self._document.jobs, gate_checks_for(path, self._report)
            save = partial(replace_file, path, content, self._document.project.recipe, self._suggestion)
            job = jobs.start("Save the checks", save)
            self._document.transcript.note(COMMANDS["gate"](self._path, **self._checked_by, **{option: path}), job)
            jobs.watch(job, lambda _: self.banner.show_success(f"Wrote {path.name}."), self.banner.show_error)

    def _refresh(self) -> None:
        job, report, key = self._job, self._report, self.table.current_key
        for each in (self._save, self._check):
            enable(each, "The engines are being measured." if job else None)
        enable(self._write, None if report else "Check against a baseline first.", "As Markdown or JUnit XML.")
        self._stop.setVisible(job is not None)
        self._filled.setVisible(report is not None)
        self._empty.setVisible(report is None)
        self._empty.say(*((f"{job.title}…", job.progress.message) if job else ("No checks yet", _ADVICE)))
        self._detail.setText(str(report.checks[int(key)]) if report and key else "")


def _outcome_cell(check: Check, graded: Mapping[str, Grade]) -> Cell:
    """An engine that is no worse than its baseline need not be right."""
    grade = graded.get(check.subject)
    if check.outcome != "passed" or grade is None or grade.is_ticked:
        return _OUTCOMES[check.outcome]
    return Cell(f"Passed, but {grade.quality}", "bad" if grade.quality == "poor" else "muted", grade.reason)
