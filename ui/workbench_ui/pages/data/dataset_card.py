"""One of the project's two datasets: what it is, and the ways to choose another."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QTimer, Signal
from PySide6.QtWidgets import QSpinBox

from workbench import Question, WorkbenchError
from workbench.viewmodel import Preview, Purpose, separation_in_words
from workbench.viewmodel.data import Dataset, can_make_up, ranges_in_words
from workbench.viewmodel.state import UNREADABLE
from workbench_ui.pages.common.data_card import DataCard
from workbench_ui.pages.common.make_up_dialog import ask_for_ranges
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import ElidedLabel, IconButton, button, named, restyle, set_help, term
from workbench_ui.widgets.layout import Grow, column, row
from workbench_ui.widgets.notice import Notice, NoticeLine

_ADVICE: dict[Purpose, str] = {
    "calibration": "About a hundred typical inputs. Only int8 and fp8 need them.",
    "validation": "Optional. Without it, a part of the other is held out.",
}
_ONLY_CALIBRATION = "Engines are judged on the calibration data, which flatters int8."
_MISSING = "It is no longer there. If it has moved, use Relink files in the menu. Or choose other data."
_FOLDERS = (
    "Images at any depth, or a .npy, .npz or .mat file for each sample. For top-1, add a labels.csv with a file name "
    "and a class on each row, or keep a folder per class."
)
_FILES = (
    "A CSV or TSV table with a row for each sample, an .npy file, or an .npz or .mat with an array named after each "
    "input. A column or an array named labels gives the classes."
)
_STEPPING_PAUSE_MS = 400


class DatasetCard(DataCard):
    previewed = Signal()
    chosen = Signal(object)  # The arguments of `set_data`.
    doubted = Signal(object)  # A Question about the data that the project has.

    def __init__(self, page: Page, purpose: Purpose) -> None:
        super().__init__(purpose, _FOLDERS, _FILES)
        self._page, self._purpose = page, purpose
        self._shown: object = None
        self.preview = Preview()
        self.failed.connect(page.banner.show_error)
        self.summary, self._place = ElidedLabel(), ElidedLabel(look="small", middle=True)
        self.warnings = Notice(can_be_dismissed=False)
        self._make_up = button("Make up…", lambda: ask_for_ranges(page))
        set_help(self._make_up, "Make up observations from a range for each value.")
        self.share = named(QSpinBox(minimum=1, maximum=99, prefix="Hold out ", suffix="%"), "Share held out")
        self.share.setKeyboardTracking(False)
        self.share.setSingleStep(5)
        set_help(self.share, "The share of the calibration data that engines are judged on. Each class gives as much.")
        self.stepping = QTimer(self, singleShot=True, interval=_STEPPING_PAUSE_MS)
        self.stepping.timeout.connect(lambda: self.chosen.emit({"hold_out": self.share.value() / 100}))
        self.share.valueChanged.connect(lambda: self.stepping.start())
        self._remove = IconButton(
            "close", f"Remove the {purpose} data", lambda: page.document.workspace.remove_data(purpose)
        )
        heading = row(term(purpose.capitalize(), "strong"), Grow(self.summary), self._remove, gap=8)
        heading.addStrut(30)
        buttons = row(self.folder_button, self.file_button, self._make_up, self.share, None, gap=6)
        self.setLayout(column(heading, NoticeLine(self.warnings, self._place), 4, buttons, 4, gap=0, pad=(12, 6)))

    def refresh(self) -> None:
        document = self._page.document
        recipe = document.project.recipe
        dataset, calibration = recipe.data.datasets.get(self._purpose), recipe.data.calibration
        is_held_out = dataset is not None and dataset.held_out
        self._remove.setVisible(dataset is not None and not is_held_out)
        self._make_up.setVisible(self._purpose == "calibration" and can_make_up(document.summary))
        self._make_up.setText("Ranges…" if dataset and dataset.is_made_up else "Make up…")
        self.share.setVisible(is_held_out)
        if dataset and is_held_out and calibration and not (self._page.is_busy or self.stepping.isActive()):
            percent = round(100 * (calibration.share_held_out or dataset.count / (dataset.count + calibration.count)))
            if percent != self.share.value():
                with QSignalBlocker(self.share):
                    self.share.setValue(percent)
        self.summary.setText(str(dataset or "none"))
        restyle(self.summary, tone="" if dataset else "muted")
        if dataset and dataset.skipped:
            set_help(self.summary, " ".join(f"{item.name} {item.fault}." for item in dataset.skipped[:10]))
        self._place.setText(self._origin_of(dataset, calibration))
        why_not = _MISSING if dataset and dataset.is_missing else UNREADABLE if dataset and document.failure else ""
        shown = (dataset, calibration, recipe.data.preprocessing, recipe.network.key, why_not)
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
                owner=self,
            )

    def use(self, place: str) -> None:
        """A folder that holds folders named calibration and validation gives both."""
        if all((Path(place) / name).is_dir() for name in _ADVICE):
            self.chosen.emit({name: str(Path(place) / name) for name in _ADVICE})
        else:
            self.chosen.emit({self._purpose: place})

    def _origin_of(self, dataset: Dataset | None, calibration: Dataset | None) -> str:
        if dataset is None:
            return _ONLY_CALIBRATION if calibration else _ADVICE[self._purpose]
        if dataset.held_out:
            return "Held out of the calibration data" + ", from each class" * dataset.labelled
        return f"From {ranges_in_words(dataset)}" if dataset.is_made_up else dataset.location

    def _fail(self, error: WorkbenchError) -> None:
        self._show(Preview(warnings=(error.problem if isinstance(error, Question) else str(error),)))
        if isinstance(error, Question):
            self.doubted.emit(error)

    def _show(self, preview: Preview) -> None:
        self.preview, data = preview, self._page.document.project.recipe.data
        dataset, warnings = data.datasets.get(self._purpose), list(preview.warnings)
        if dataset and dataset.held_out and data.calibration:  # The other card says what holds for both.
            warnings = [warning for warning in warnings if warning not in data.calibration.notes]
        elif dataset and self._purpose == "validation":
            warnings += filter(None, [separation_in_words(data.calibration, dataset)])
        if dataset and (text := "\n".join(warnings)):
            self.warnings.show_warning(text.replace(dataset.location, Path(dataset.location).name))
            if self._page.banner.text == text:  # It has been said once.
                self._page.banner.hide()
        else:
            self.warnings.hide()
        self.previewed.emit()
