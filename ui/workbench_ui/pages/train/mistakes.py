"""What a run got wrong on its held-out samples. A click on a sample opens it in Try."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench.base.formatting import count
from workbench.viewmodel import Thumbnail
from workbench.viewmodel.training import TrainingRun, class_title, mistake_caption, sample_to_try
from workbench_ui.document import Document
from workbench_ui.widgets.confusion import ConfusionMatrix
from workbench_ui.widgets.controls import ElidedLabel, button
from workbench_ui.widgets.layout import Grow, card, column, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.thumbnails import Thumbnails

_TRY = "Click one to try it."


class Mistakes(QWidget):
    """The worst mistakes beside the confusion matrix, whose cells show their samples in the same place."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._run: TrainingRun | None = None
        self._asked: object = None
        self._drawn: object = None
        self._shown: Sequence[tuple[int, Thumbnail]] = ()
        self.matrix, self.samples = ConfusionMatrix(), Thumbnails("Held-out samples", 114)
        self.title, self._caption = ElidedLabel(look="strong"), ElidedLabel(look="small")
        self._back = button("Show the worst", self._show_worst, "link")
        self._empty = EmptyState("check-circle", look="")
        heading = row(Grow(column(self.title, self._caption, gap=1)), self._back)
        gallery = card(heading, Grow(self.samples), Grow(self._empty), gap=6, pad=10)
        self.setLayout(row(Grow(self.matrix, 4), Grow(gallery, 5)))
        self.matrix.cell_chosen.connect(self._show_cell)
        self.samples.chosen.connect(self._try)

    def show_run(self, run: TrainingRun) -> None:
        shown = run, self._document.project.recipe.data.datasets  # The samples may have been relinked.
        if shown == self._drawn:
            return
        self._run, self._drawn = run, shown
        self.matrix.setVisible(bool(run.confusion))
        counts = {(cell.label, cell.answer): cell.count for cell in run.confusion}
        rows = "Float network" if run.metric == "agreement" else "Label"
        self.matrix.show_counts(counts, run.classes, rows=rows, unit="pixel" if run.task == "masks" else "sample")
        self._show_worst()

    def _try(self, place: int) -> None:
        assert self._run is not None
        self._document.open_in_try(sample_to_try(self._document, self._run, self._shown[place][0]))

    def _show_worst(self) -> None:
        run = self._run
        assert run is not None
        self.matrix.clear_choice()
        self._back.hide()
        self.title.setText("The worst mistakes")
        captions = [(each.index, mistake_caption(run, each), each.label) for each in run.mistakes]
        self._load(captions, "No mistakes", "The network gets every held-out sample right.")

    def _show_cell(self, label: int, answer: int) -> None:
        run = self._run
        assert run is not None
        cell = next((cell for cell in run.confusion if (cell.label, cell.answer) == (label, answer)), None)
        wanted, given = class_title(run, label), class_title(run, answer)
        amount = count(cell.count if cell else 0, "pixel" if run.task == "masks" else "sample")
        self._back.show()
        self.title.setText(f"{amount} of {wanted}, " + ("right" if label == answer else f"taken for {given}"))
        self._load([(index, "", None) for index in (cell.samples if cell else ())], "None", "This cell is empty.")

    def _load(self, wanted: Sequence[tuple[int, str, int | None]], *if_none: str) -> None:
        """Each sample is its index, a remark, and its label."""
        run = self._run
        assert run is not None
        asked = self._asked = object()

        def show(found: Sequence[Thumbnail]) -> None:
            if asked is self._asked:
                self._shown = [(index, each) for each, (index, _, _) in zip(found, wanted, strict=True)]
                self._caption.setText(_TRY)
                self.samples.show_samples(
                    [
                        each.changed(remark=remark, label=label, class_name=class_title(run, label or 0))
                        for each, (_, remark, label) in zip(found, wanted, strict=True)
                    ]
                )

        def say(icon: str, title: str, advice: str) -> None:
            if asked is self._asked:
                self._empty.icon.show_icon(icon, "muted")
                self._empty.say(title, advice)
                self._empty.show()
                self.samples.hide()
                self._caption.setText("")

        self.samples.clear()
        if not wanted:
            say("check-circle", *if_none)
            return
        self._empty.hide()
        self.samples.show()
        self._caption.setText("Reading the samples…")
        self._document.jobs.watch(
            self._document.workspace.training_samples(run.number, [index for index, _, _ in wanted]),
            show,
            lambda error: say("alert-circle", "The samples cannot be shown", str(error)),
            routine=True,
            owner=self,
        )
