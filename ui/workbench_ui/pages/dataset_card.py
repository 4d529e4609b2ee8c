"""One of the project's two datasets, with its first samples."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QDragEnterEvent, QDragLeaveEvent, QDropEvent
from PySide6.QtWidgets import QFrame

from workbench import WorkbenchError
from workbench.data.dataset import Preview, Purpose
from workbench.workspace.steps.data import BadSamples
from workbench_ui import dialogs, drops
from workbench_ui.pages.page import Page
from workbench_ui.steps import UNREADABLE
from workbench_ui.widgets.basics import ElidedLabel, IconButton, button, column, explain, label, restyle, row, term
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.thumbnails import Thumbnails

_ADVICE: dict[Purpose, str] = {
    "calibration": "int8 needs this. About a hundred typical inputs are enough, and they need no labels.",
    "validation": "Engines are compared with the fp32 network on this. Without any data, random inputs serve.",
}
_ONLY_CALIBRATION = "Without it, engines are judged on the calibration data, which flatters int8. Labels add top-1."
_DROP_IMAGES = "Drop a folder of images here, or an array (.npy, .npz, .mat)."
_DROP_NUMBERS = "Drop a table (.csv) with a row for each sample here, or an array (.npy, .npz, .mat)."
_MISSING = "It is no longer there. If it has moved, use Relink files in the menu. Or choose other data."
_FOLDERS = (
    "Images at any depth, or a .npy, .npz or .mat file for each sample. For top-1, add a labels.csv with a file name "
    "and a class on each row, or keep a folder per class."
)
_FILES = (
    "A CSV or TSV table with a row for each sample, an .npy file, or an .npz or .mat with an array named after each "
    "input. A column or an array named labels gives the classes."
)


class DatasetCard(QFrame):
    previewed = Signal()

    def __init__(self, page: Page, purpose: Purpose) -> None:
        super().__init__()
        self._page, self._purpose = page, purpose
        self._shown: object = None
        self.preview = Preview()
        self.setProperty("look", "card")
        self.setAcceptDrops(True)
        self.summary, self._place = label(), ElidedLabel(look="small", middle=True)
        self.warnings = label(tone="warning", wrap=True)
        folder, file = button("Folder…", self._choose_folder), button("File…", self._choose_file)
        explain(folder, _FOLDERS)
        explain(file, _FILES)
        self._remove = IconButton("close", f"Remove the {purpose} data", self._remove_data)
        self._empty = EmptyState("table", look="")
        self.samples = Thumbnails(f"The first {purpose} samples", 72)
        title = term(purpose.capitalize(), "strong")
        heading = row(title, self.summary, self._place, None, folder, file, self._remove, gap=8)
        self.setLayout(column(heading, self.warnings, self._empty, self.samples, gap=8, pad=12))

    def refresh(self, *, takes_images: bool) -> None:
        document = self._page.document
        recipe = document.project.recipe
        dataset = recipe.data.datasets.get(self._purpose)
        self._empty.setVisible(dataset is None)
        advice = _ONLY_CALIBRATION if recipe.data.calibration else _ADVICE[self._purpose]
        self._empty.say(f"No {self._purpose} data", f"{advice}\n{_DROP_IMAGES if takes_images else _DROP_NUMBERS}")
        self._empty.icon.show_icon("image-multiple-outline" if takes_images else "table", "muted")
        for widget in (self.samples, self._remove):
            widget.setVisible(dataset is not None)
        self.summary.setText(str(dataset or ""))
        explain(
            self.summary, " ".join(f"{item.name} {item.fault}." for item in dataset.skipped[:10]) if dataset else ""
        )
        self._place.setText(dataset.location if dataset else "")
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
                lambda error: self._show(Preview(warnings=(str(error),))) if shown == self._shown else None,
                routine=True,
            )

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Networks and projects are left to the window."""
        paths = drops.paths_in(event)
        if any(drops.is_data(path) or path.suffix.lower() == ".mat" for path in paths):
            drops.accept(event)
            restyle(self, tone="accent")

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        restyle(self, tone="")

    def dropEvent(self, event: QDropEvent) -> None:
        restyle(self, tone="")
        drops.accept(event)
        try:
            self.use(str(drops.the_one(drops.paths_in(event))))
        except WorkbenchError as error:
            self._page.banner.show_error(error)

    def _choose_folder(self) -> None:
        self.use(dialogs.ask_folder(self, f"Choose the folder of {self._purpose} samples"))

    def _choose_file(self) -> None:
        self.use(dialogs.ask_samples(self, f"Choose the file of {self._purpose} samples"))

    def use(self, place: str, *, skip_bad: bool = False) -> None:
        """A folder that holds folders named calibration and validation gives both."""

        def offer(error: WorkbenchError) -> None:
            if isinstance(error, BadSamples):
                self._page.banner.offer("Skip them", lambda: self.use(place, skip_bad=True))

        if place:
            calibration, validation = (place, None) if self._purpose == "calibration" else (None, place)
            if all((Path(place) / name).is_dir() for name in _ADVICE):
                calibration, validation = (str(Path(place) / name) for name in _ADVICE)
            workspace = self._page.document.workspace
            self._page.start(
                workspace.set_data(calibration=calibration, validation=validation, skip_bad=skip_bad), on_error=offer
            )

    def _remove_data(self) -> None:
        self._page.document.workspace.remove_data(self._purpose)

    def _show(self, preview: Preview) -> None:
        self.preview = preview
        self.samples.show_samples(preview.thumbnails)
        self.warnings.setText("\n".join(preview.warnings))
        self.warnings.setVisible(bool(preview.warnings))
        self.previewed.emit()
