"""The bar along the bottom: the running job with its progress and cancel, the log, and the commands so far."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QProgressBar, QPushButton

from workbench import Question
from workbench_ui.document import Document
from workbench_ui.widgets.controls import ElidedLabel, button, label, named, set_help
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import column, row

_LOG_DELAY_MS, _LOG_LINES = 150, 2000
_NO_COMMANDS = "Whatever you do to the project is listed here, as the command line that does the same."


class JobsBar(QFrame):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document, self._jobs = document, document.jobs
        self.setProperty("look", "bottom")
        self.message, self._remark = ElidedLabel(), label(tone="muted")
        self.bar = named(QProgressBar(textVisible=False), "Progress")
        self.bar.setFixedWidth(200)
        self.cancel_button = button("Cancel", self._cancel)
        self.log_button, self.log = self._add_panel("Log", "What each job has reported. Ctrl+L")
        self.commands_button, self.commands = self._add_panel(
            "Commands", "All that you have done, as command lines. Ctrl+K"
        )
        self.commands.setPlaceholderText(_NO_COMMANDS)
        self._copy = copy_command_icon("Copy the commands", lambda: "\n".join(document.script))
        self._copy.hide()
        self._log_timer = QTimer(self, singleShot=True, interval=_LOG_DELAY_MS)
        self._log_timer.timeout.connect(self._fill_panel)
        buttons = row(self._copy, self.commands_button, self.log_button, self.cancel_button, gap=4)
        line = row(label("Jobs", tone="muted"), self.message, self.bar, self._remark, None, buttons)
        self.setLayout(column(line, self.log, self.commands, gap=4, pad=(16, 5)))
        document.jobs.changed.connect(self.refresh)
        document.changed.connect(self.refresh)
        self.refresh()

    @property
    def panel(self) -> str:
        """The name of the one that is open, or nothing."""
        return next((each.text() for each in (self.log_button, self.commands_button) if each.isChecked()), "")

    def show_panel(self, name: str) -> None:
        for switch, text in ((self.log_button, self.log), (self.commands_button, self.commands)):
            switch.setChecked(switch.text() == name)
            text.setVisible(switch.text() == name)
        self._copy.setVisible(self.commands_button.isChecked())
        self._fill_panel()

    def toggle_panel(self, name: str) -> None:
        self.show_panel("" if self.panel == name else name)

    def refresh(self) -> None:
        active, last = self._jobs.active, self._jobs.last
        for widget in (self.bar, self.cancel_button, self._remark):
            widget.setVisible(bool(active))
        if active:
            job, progress = active[0], active[0].progress
            self.message.setText(f"{job.title} · {progress.message}")
            self.bar.setRange(0, progress.total)
            self.bar.setValue(progress.done)
            left = job.seconds_left
            remarks = [f"{left:.0f} s left"] if left and left >= 1 else []
            self._remark.setText(" · ".join(remarks + ([f"{len(active) - 1} more"] if len(active) > 1 else [])))
        elif last:
            self.message.setText(
                f"{last.title} · {'needs an answer' if isinstance(last.error, Question) else last.state}"
            )
        else:
            self.message.setText("None running")
        if self.panel and not self._log_timer.isActive():
            self._log_timer.start()

    def _add_panel(self, name: str, about: str) -> tuple[QPushButton, QPlainTextEdit]:
        switch, text = button(name, look="quiet"), named(QPlainTextEdit(readOnly=True), name)
        switch.setCheckable(True)
        switch.clicked.connect(lambda is_on: self.show_panel(name if is_on else ""))
        set_help(switch, about)
        text.hide()
        text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        text.setFixedHeight(130)
        text.setTabChangesFocus(True)
        return switch, text

    def _cancel(self) -> None:
        if active := self._jobs.active:
            active[0].cancel()

    def _fill_panel(self) -> None:
        if self.log_button.isChecked():
            _show_lines(self.log, self._log_lines()[-_LOG_LINES:])
        elif self.commands_button.isChecked():
            _show_lines(self.commands, self._document.script)

    def _log_lines(self) -> list[str]:
        lines = []
        for job in self._jobs.history:
            lines += [f"{job.title}: {job.state}", *(f"    {line}" for line in job.log[-_LOG_LINES:])]
            lines += [f"    {line}" for line in str(job.error).splitlines()] if job.state == "failed" else []
        return lines


def _show_lines(panel: QPlainTextEdit, lines: list[str]) -> None:
    """It follows the end, unless the user has scrolled back."""
    if (text := "\n".join(lines)) != panel.toPlainText():
        scroll = panel.verticalScrollBar()
        place = None if scroll.value() == scroll.maximum() else scroll.value()
        panel.setPlainText(text)
        scroll.setValue(scroll.maximum() if place is None else place)
