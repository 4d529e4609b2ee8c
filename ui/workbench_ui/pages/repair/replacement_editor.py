"""Choosing a replacement for one layer, with its evidence before it is applied."""

from collections.abc import Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from workbench import Job, WorkbenchError
from workbench.base import formatting
from workbench.viewmodel import Evidence, Offer, OfferedSetting
from workbench_ui import dialogs
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import EvidenceCard
from workbench_ui.widgets.controls import IconButton, button, combo, enable, label, named, set_help, term
from workbench_ui.widgets.copy_command import copy_command_button
from workbench_ui.widgets.layout import clear, column, form, frame, row

_TYPING_PAUSE_MS = 400


class ReplacementEditor(QWidget):
    proposed = Signal(str)  # What the layer would become. Empty while that is not known.

    def __init__(self, page: Page, layer: str, offers: Sequence[Offer]) -> None:
        super().__init__()
        self._page, self._layer, self._offers = page, layer, offers
        self._fields: dict[str, QLineEdit | QComboBox] = {}
        self._attempt = 0
        self._trial: Job[Evidence] | None = None
        self.choice = combo([offer.title for offer in offers])
        self.choice.currentIndexChanged.connect(self._show_fields)
        self._form, self._summary = column(gap=6), label(look="small", wrap=True)
        self.all_of_kind = QCheckBox()
        self.all_of_kind.clicked.connect(self._compare)
        self.evidence = EvidenceCard()
        self.apply_button = button("Apply", self._apply)
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._compare)
        buttons = row(self.apply_button, copy_command_button(self._command), None, gap=4)
        settings = form([("With", self.choice)]), self._form, self._summary, self.all_of_kind
        self.setLayout(column(*settings, 10, term("Evidence", "heading"), self.evidence, 4, buttons, gap=6))
        self._show_fields()

    @property
    def offer(self) -> Offer:
        return self._offers[self.choice.currentIndex()]

    def take_focus(self) -> None:
        """In the first field that waits for an answer, or else in the choice of replacement."""
        empty = (field for field in self._fields.values() if isinstance(field, QLineEdit) and not field.text())
        next(empty, self.choice).setFocus()

    def _settings(self) -> dict[str, str]:
        """Only what the user has changed, so that the rest goes on being read from the layer."""
        texts = {
            name: field.text().strip() if isinstance(field, QLineEdit) else field.currentText()
            for name, field in self._fields.items()
        }
        return {each.name: texts[each.name] for each in self.offer.settings if texts[each.name] not in ("", each.value)}

    def _show_fields(self) -> None:
        offer = self.offer
        clear(self._form)
        self._fields = {}
        self._form.addLayout(form([(setting.title, self._field_for(setting)) for setting in offer.settings]))
        source = self._page.document.project.recipe.network.source.title
        self._summary.setText(f"Read from {source}" if offer.is_automatic and offer.settings else offer.summary)
        self.all_of_kind.setText(f"Also the {formatting.count(offer.others, 'other')} of its kind")
        self.all_of_kind.setVisible(offer.others > 0)
        self.all_of_kind.setChecked(offer.others > 0 and offer.is_automatic and not offer.settings)
        self._compare()

    def _field_for(self, setting: OfferedSetting) -> QWidget:
        if setting.choices:
            choice = self._fields[setting.name] = combo(setting.choices)
            choice.setCurrentIndex(choice.findText(setting.value))
            choice.activated.connect(self._compare)
            set_help(choice, setting.description)
            return choice
        field = self._fields[setting.name] = named(QLineEdit(maxLength=2**24), setting.title)
        field.setText(setting.value)
        field.setCursorPosition(0)
        field.textChanged.connect(self._wait_for_pause)
        set_help(field, setting.description)
        if setting.name != "file":
            return field

        def browse() -> None:
            field.setText(dialogs.ask_file(self, self.offer.file_suffix) or field.text())

        return frame(row(field, IconButton("folder-open-outline", "Choose the file", browse), gap=2))

    def _wait_for_pause(self) -> None:
        self._attempt += 1
        enable(self.apply_button, "The outputs are being compared.")
        self._pause.start()

    def _compare(self) -> None:
        attempt = self._attempt = self._attempt + 1
        self.proposed.emit("")
        if self._trial is not None and self._trial.state == "waiting":
            self._trial.cancel()
        if self.offer.needs_settings and not self._settings():
            self.evidence.say("Waiting for settings", self.offer.settings[0].description)
            enable(self.apply_button, "Fill in the settings first.")
            return

        def compared(evidence: Evidence) -> None:
            if attempt == self._attempt:
                self.evidence.show_evidence(evidence)
                self.proposed.emit(evidence.becomes)
                enable(self.apply_button, None)

        def refused(error: WorkbenchError) -> None:
            if attempt == self._attempt:
                self.evidence.say("✕ Does not fit", str(error), "bad")
                enable(self.apply_button, error.problem)

        self.evidence.say("Comparing…", "The outputs before and after the replacement.")
        enable(self.apply_button, "The outputs are being compared.")
        self._trial = self._replace(preview=True)
        self._page.document.jobs.watch(self._trial, compared, refused, routine=True, owner=self)

    def _replace(self, *, preview: bool) -> Job[Evidence]:
        return self._page.document.workspace.replace(
            self._layer, self.offer.name, self._settings(), all_of_kind=self.all_of_kind.isChecked(), preview=preview
        )

    def _apply(self) -> None:
        if not self._page.is_busy:
            self._page.start(self._replace(preview=False))

    def _command(self) -> str:
        return self._page.document.command(
            "replace", self._layer, self.offer.name, self._settings(), all_of_kind=self.all_of_kind.isChecked()
        )
