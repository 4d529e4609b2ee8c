"""How verdicts are shown, as cells and as cards: an engine's state, its grade and remedy, and an edit's evidence."""

from workbench.viewmodel import Engine, Evidence, Grade, grades
from workbench.viewmodel.engines import Remedy, engine_after, remedy_for, validation_of
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import button, enable, set_help
from workbench_ui.widgets.layout import row
from workbench_ui.widgets.messages import VerdictCard
from workbench_ui.widgets.table import Cell

_STATES = {
    "built": Cell("Built", "", "Built, and run on its device"),
    "not run": Cell("Built, not run", "warning", "It has never run: there was no device for it where it was built"),
    "stale": Cell("↻ Stale", "warning", "Its network, data, calibration or pins have changed since it was built"),
}
_VERDICTS = {"same": ("✓", "good"), "different": ("≠", "warning"), "unverified": ("?", "warning")}


def state_cell(engine: Engine) -> Cell:
    return _STATES[engine.state]


def grade_cell(grade: Grade) -> Cell:
    return Cell(grades.badge(grade), grades.tone(grade), grade.reason)


class GradeCard(VerdictCard):
    def __init__(self, grade: Grade | None = None) -> None:
        super().__init__("Quality")
        if grade is not None:
            self.show_grade(grade)

    def show_grade(self, grade: Grade) -> None:
        self.say(grades.badge(grade), grade.reason, grades.tone(grade))


def add_grade(page: Page, engine: Engine) -> None:
    """To the page's details."""
    document, card = page.document, GradeCard(engine.grade)
    if remedy := remedy_for(document, engine):
        action = button(remedy.text, lambda: start_remedy(page, engine, remedy))
        enable(action, "Wait for the job that is running, or cancel it." if page.is_busy else None, remedy.tip)
    elif engine.grade.quality == "unchecked" and engine.state != "stale" and not document.project.recipe.data.datasets:
        action = button("Add data", lambda: page.leads_to.emit("Data"))
        set_help(action, "An engine is graded by comparing it with the network on real samples.")
    elif any(each.kind == "train" and each.engine == engine.name for each in document.workspace.advice.remedies):
        action = button("Train for int8", lambda: page.leads_to.emit("Train for int8"))
        set_help(action, "Much of this engine had to stay in float. Training can get the network used to int8.")
    else:
        action = None
    if action is not None:
        card.content.addSpacing(5)
        card.content.addLayout(row(action, None))
    page.details.add(6, card)


def start_remedy(page: Page, engine: Engine, remedy: Remedy) -> None:
    """What it builds is validated next, and shown whatever its grade."""

    def show(result: Engine | tuple[Engine, ...]) -> None:
        now = engine_after(result, engine)
        page.document.select_engine(now.name)
        if now.accuracy is None and (validation := validation_of(page.document, now)):
            page.start(validation.start(), quietly=True)

    page.document.select_engine(engine.name)
    page.start(remedy.start(), show)


class EvidenceCard(VerdictCard):
    def __init__(self, evidence: Evidence | None = None) -> None:
        super().__init__("Evidence")
        if evidence is not None:
            self.show_evidence(evidence)

    def show_evidence(self, evidence: Evidence) -> None:
        mark, tone = _VERDICTS[evidence.verdict]
        self.say(f"{mark} {evidence.headline}", str(evidence), tone)
