"""What stands in the answer's place while there is none, with the way on."""

from collections.abc import Callable

from workbench import WorkbenchError
from workbench.base.formatting import count
from workbench_ui.document import Document
from workbench_ui.pages.try_it.next_step import Step
from workbench_ui.widgets.controls import button
from workbench_ui.widgets.messages import EmptyState


class NoAnswer(EmptyState):
    def __init__(self) -> None:
        way_on = button("", lambda: self._take())
        super().__init__("timer-sand", "", "", way_on)
        self._way_on = way_on
        self._take: Callable[[], object] = lambda: None

    def show_waiting(self, title: str) -> None:
        self._show("timer-sand", title, "", None)

    def show_failure(self, error: WorkbenchError, retry: Callable[[], object]) -> None:
        self._show("alert-circle-outline", "There is no answer", str(error), Step("Try again", retry))

    def show_blockers(self, document: Document, repair: Step) -> None:
        first, *others = document.findings_for("ort-cpu")
        more = f" and {count(len(others), 'other')}" if others else ""
        remedy = "Repair all makes the replacements that are exact." if first.is_automatic else first.reason
        advice = f"'{first.layer}' ({first.op}){more} {'keep' if others else 'keeps'} it from running. {remedy}"
        self._show("wrench-outline", "The network needs a repair first", advice, repair)

    def invite(self, choose: Step, *, takes_pictures: bool) -> None:
        if takes_pictures:
            self._show("image-plus-outline", "Drop a picture here", "Or paste one with Ctrl+V.", choose)
        else:
            self._show("table-arrow-down", "Drop a table or a file of arrays here", "Or type the values.", choose)

    def _show(self, icon: str, title: str, advice: str, step: Step | None) -> None:
        self.say(title, advice)
        self.icon.show_icon(icon, "muted")
        self._way_on.setVisible(step is not None)
        if step is not None:
            self._way_on.setText(step.title)
            self._take = step.take
