"""The chosen engine's grade, and for a poor one its remedy and the consent that exporting it takes."""

from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox

from workbench.viewmodel import Engine
from workbench.viewmodel.engines import Remedy
from workbench_ui.pages.common.verdicts import GradeCard
from workbench_ui.widgets.controls import button, enable, set_help
from workbench_ui.widgets.layout import frame, row


class QualityNotice(GradeCard):
    def __init__(self, on_remedy: Callable[[Remedy], object]) -> None:
        super().__init__()
        self.anyway = QCheckBox("Export it anyway")
        set_help(self.anyway, "The bundle will say that its engine is poor. This holds for this export alone.")
        self._remedy: Remedy | None = None
        self._remedy_button = button("", lambda: on_remedy(self._remedy) if self._remedy else None)
        self._choices = frame(row(self._remedy_button, self.anyway, None, gap=14, pad=(0, 2)))
        self.content.addWidget(self._choices)
        self._shown: object = None

    def show_engine(self, engine: Engine | None, remedy: Remedy | None, busy: str | None) -> None:
        """With no engine, none could be preselected. `busy` says what the wizard is waiting for."""
        if engine is None:
            self.say("Every engine is poor", "Select one to see why, and what can be done about it.", "bad")
        else:
            self.show_grade(engine.grade)
        if (shown := engine and (engine.name, engine.key, engine.grade)) != self._shown:
            self._shown = shown
            self.anyway.setChecked(False)
        is_poor = engine is not None and engine.grade.quality == "poor"
        self._remedy = remedy
        self._choices.setVisible(is_poor or remedy is not None)
        self.anyway.setVisible(is_poor)
        self._remedy_button.setVisible(remedy is not None)
        if remedy is not None:
            self._remedy_button.setText(remedy.text)
            enable(self._remedy_button, busy, remedy.tip)
