"""One line that leads the Overview with its answer. A click selects the engine that it is about."""

from collections.abc import Sequence

from workbench.base.formatting import count
from workbench.viewmodel import Engine, Subject
from workbench_ui.document import Document
from workbench_ui.widgets.controls import ElidedLabel, IconLabel, Tile, label, restyle, set_help
from workbench_ui.widgets.layout import row


class Verdict(Tile):
    def __init__(self, document: Document, name: str) -> None:
        self._icon, self._name, self._words = IconLabel("alert"), label(look="strong"), ElidedLabel(tone="muted")
        super().__init__(name, row(self._icon, self._name, self._words, None, gap=8, pad=(12, 8)))
        self._engine = ""
        self.clicked.connect(lambda: document.select_engine(self._engine))

    def show_recommendation(self, subject: Subject) -> None:
        found, engine = subject.recommendation, subject.recommended
        poor = {each.name for each in subject.engines if each.grade.quality == "poor"}
        self.setVisible(found is not None and found.engine not in poor)
        if found is None or found.engine in poor:
            return
        budget, warnings = f"the budget of {found.budget}.", " ".join(found.warnings)
        if found.samples_needed:
            budget += f" A lower precision needs {found.samples_needed:,} samples to meet it."
        if engine is None:
            words = f"meets {budget} The closest is {found.engine}. {warnings}"
            self._say(found.engine, "alert", "warning", "No engine", words)
            return
        words = f"is {engine.grade.quality}, and is the fastest within {budget} {warnings}"
        if engine.grade.is_ticked:
            self._say(engine.name, "trophy-outline", "warning" if warnings else "good", engine.name, words)
        else:
            self._say(engine.name, "help-circle-outline", "muted", engine.name, words)

    def show_poor(self, engines: Sequence[Engine]) -> None:
        poor = [engine for engine in engines if engine.grade.quality == "poor"]
        self.setVisible(bool(poor))
        if poor:
            first, others = poor[0], len(poor) - 1
            also = f" {count(others, 'other engine')} {'is' if others == 1 else 'are'} poor too." * bool(others)
            self._say(first.name, "close-circle", "bad", first.name, f"is poor. {first.grade.reason}{also}")

    def _say(self, engine: str, icon: str, tone: str, subject: str, words: str) -> None:
        self._engine = engine
        self._icon.show_icon(icon, tone)
        self._name.setText(subject)
        restyle(self._name, tone=tone)
        self._words.setText(words.strip())
        set_help(self, f"{subject} {words}".strip())
