"""Showing why a job failed. A question about the data leads to the page where it is answered."""

from collections.abc import Callable

from workbench import Question, WorkbenchError
from workbench_ui.document import Document
from workbench_ui.widgets.messages import Banner


def show_failure(
    banner: Banner, document: Document, error: WorkbenchError, leave: Callable[[], object] = lambda: None
) -> None:
    """`leave` closes the dialog that holds the banner."""
    if not isinstance(error, Question):
        banner.show_error(error)
        return

    def answer() -> None:
        leave()
        document.question_chosen.emit()

    document.note_question(error)
    banner.show_question(error.problem)
    banner.offer("Answer on the Data page", answer)
