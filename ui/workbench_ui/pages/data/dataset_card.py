"""One of the project's two datasets, with its first samples."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QDragEnterEvent, QDragLeaveEvent, QDropEvent

from workbench import Question, WorkbenchError
from workbench.viewmodel import Preview, Purpose, dropped, separation_in_words
from workbench.viewmodel.state import UNREADABLE
from workbench_ui import dialogs, drops
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import ElidedLabel, IconButton, button, label, restyle, set_help, term
from workbench_ui.widgets.layout import Card, column, frame, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.thumbnails import Thumbnails

_ADVICE: dict[Purpose, str] = {
    "calibration": "int8 needs this. About a hundred typical inputs are enough, and they need no labels.",
    "validation": "Engines are judged on this. Without it, a part of the calibration data is held out for that.",
}
_ONLY_CALIBRATION = "Without it, engines are judged on the calibration data, which flatters int8. Labels add top-1."
_DROP_IMAGES = "Drop a folder of images here, or an array (.npy, .npz, .mat)."
_DROP_NUMBERS = "Drop a table (.csv) with a row for each sample here, or an array (.npy, .npz, .mat)."
_MISSING = "It is no longer there. If it has moved, use Relink files in the menu. Or choose other data."
_KINDS = "Arrays and tables (*.npy *.npz *.mat *.csv *.tsv *.txt)"
_FOLDERS = (
    "Images at any depth, or a .npy, .npz or .mat file for each sample. For top-1, add a labels.csv with a file name "
    "and a class on each row, or keep a folder per class."
)
_FILES = (
    "A CSV or TSV table with a row for each sample, an .npy file, or an .npz or .mat with an array named after each "
    "input. A column or an array named labels gives the classes."
)


class DatasetCard(Card):
    previewed = Signal()
    chosen = Signal(object)  # The arguments of `set_data`.
    doubted = Signal(object)  # A Question about the data that the project has.

    def __init__(self, page: Page, purpose: Purpose) -> None:
        super().__init__()
        self._page, self._purpose = page, purpose
        self._shown: object = None
        self.preview = Preview()
        self.setAcceptDrops(True)
        self.summary, self._place = label(), ElidedLabel(look="small", middle=True)
        self.warnings = label(tone="warning", wrap=True)
        folder, file = button("Folder…", self._choose_folder), button("File…", self._choose_file)
        set_help(folder, _FOLDERS)
        set_help(file, _FILES)
        self._remove = IconButton(
            "close", f"Remove the {purpose} data", lambda: page.document.workspace.remove_data(purpose)
        )
        self._empty = EmptyState("table", look="")
        self.samples = Thumbnails(f"The first {purpose} samples", 72)
        self._how_many = ElidedLabel(look="small")
        title = term(purpose.capitalize(), "strong")
        heading = row(title, self.summary, self._place, None, folder, file, self._remove, gap=8)
        self._content = frame(column(self.warnings, self._empty, self.samples, self._how_many, gap=8))
        self.setLayout(column(heading, self._content, gap=8, pad=12))

    def refresh(self, *, takes_images: bool, is_folded: bool) -> None:
        """A card that `is_folded` shows only its heading, and leaves the room to a question."""
        document = self._page.document
        recipe = document.project.recipe
        dataset = recipe.data.datasets.get(self._purpose)
        self._content.setVisible(not is_folded)
        self._empty.setVisible(dataset is None)
        advice = _ONLY_CALIBRATION if recipe.data.calibration else _ADVICE[self._purpose]
        is_held_out = dataset is not None and dataset.held_out
        self._empty.say(f"No {self._purpose} data", f"{advice}\n{_DROP_IMAGES if takes_images else _DROP_NUMBERS}")
        self._empty.icon.show_icon("image-multiple-outline" if takes_images else "table", "muted")
        self.samples.setVisible(dataset is not None)
        self._remove.setVisible(dataset is not None and not is_held_out)
        self.summary.setText(str(dataset or ""))
        set_help(
            self.summary, " ".join(f"{item.name} {item.fault}." for item in dataset.skipped[:10]) if dataset else ""
        )
        self._place.setText("held out of the calibration data" if is_held_out else dataset.location if dataset else "")
        why_not = _MISSING if dataset and dataset.is_missing else UNREADABLE if dataset and document.failure else ""
        shown = (dataset, recipe.data.calibration, recipe.data.preprocessing, recipe.network.key, why_not)
        if shown != self._shown:
            self._shown = shown
            if dataset is None or why_not:
                self._show(Preview(warnings=(why_not,) if why_not else ()))
                return
            document.jobs.watch(
                document.workspace.preview_data(self._purpose),
                lambda preview: self._show(preview) if shown == self._shown else None,
                lambda error: self._fail(error) if shown == self._shown else None,
                routine=True,
            )

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Networks and projects are left to the window."""
        if any(map(dropped.may_be_data, drops.paths_in(event))):
            drops.accept(event)
            restyle(self, tone="accent")

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        restyle(self, tone="")

    def dropEvent(self, event: QDropEvent) -> None:
        restyle(self, tone="")
        drops.accept(event)
        try:
            self.use(str(dropped.only_path(drops.paths_in(event))))
        except WorkbenchError as error:
            self._page.banner.show_error(error)

    def _choose_folder(self) -> None:
        self.use(dialogs.ask_folder(self, f"Choose the folder of {self._purpose} samples"))

    def _choose_file(self) -> None:
        self.use(dialogs.ask_existing(self, f"Choose the file of {self._purpose} samples", _KINDS))

    def use(self, place: str) -> None:
        """A folder that holds folders named calibration and validation gives both."""
        if place and all((Path(place) / name).is_dir() for name in _ADVICE):
            self.chosen.emit({name: str(Path(place) / name) for name in _ADVICE})
        elif place:
            self.chosen.emit({self._purpose: place})

    def _fail(self, error: WorkbenchError) -> None:
        self._show(Preview(warnings=(error.problem if isinstance(error, Question) else str(error),)))
        if isinstance(error, Question):
            self.doubted.emit(error)

    def _show(self, preview: Preview) -> None:
        self.preview, data = preview, self._page.document.project.recipe.data
        dataset, shown = data.datasets.get(self._purpose), len(preview.thumbnails)
        remarks = [f"Showing {shown} of {dataset.count:,}."] if dataset and 0 < shown < dataset.count else []
        if any(preview.headings):
            remarks.append(f"Columns: {', '.join(preview.headings[:50])}.")
        if self._purpose == "validation" and dataset and not dataset.held_out:
            remarks.append(separation_in_words(data.calibration, dataset))
        self._how_many.setText(" ".join(remarks).strip())
        self._how_many.setVisible(any(remarks))
        self.samples.show_samples(preview.thumbnails)
        self.warnings.setText("\n".join(preview.warnings))
        self.warnings.setVisible(bool(preview.warnings))
        self.previewed.emit()
