"""The Data page: what int8 is fitted to, what engines are judged on, and how."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLabel

from workbench import Job, Question, WorkbenchError
from workbench.viewmodel import ORIGINS, PRESETS, BadSamples, Judging, Preprocessing, Purpose, Recipe, shape_text
from workbench.viewmodel.data import ColumnChoices, can_make_up, is_table, takes_images
from workbench_ui import dialogs
from workbench_ui.document import Document
from workbench_ui.pages.common.make_up_dialog import MAKE_UP, ask_for_ranges
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.question_card import QuestionCard
from workbench_ui.pages.data.browser import Browser
from workbench_ui.pages.data.columns_dialog import ColumnsDialog
from workbench_ui.pages.data.dataset_card import DatasetCard
from workbench_ui.pages.data.record_editor import RecordEditor
from workbench_ui.widgets.advanced import Advanced
from workbench_ui.widgets.controls import (
    ElidedLabel,
    IconButton,
    button,
    label,
    named,
    restyle,
    set_help,
    term,
    tooltip,
)
from workbench_ui.widgets.layout import Grow, add_to, column, frame, row
from workbench_ui.widgets.messages import EmptyState
from workbench_ui.widgets.notice import Notice, NoticeLine
from workbench_ui.widgets.thumbnails import picture_of

_PREVIEW, _MOST_INPUTS = 104, 8
_UNUSED = {"stretch": ("crop_fraction", "padding"), "crop": ("padding",), "letterbox": ("crop_fraction",)}
_AS_IN_TRAINING = "It must be as it was in training."
_NOT_KNOWN = "Choose it as it was in training, or give labelled images, which show the preset that fits."
_NO_IMAGES = "None. This network takes numbers, which go in as they are."
_DROP_IMAGES = "Drop a folder of images here. One is enough: a part of each class is held out to judge engines on."
_DROP_NUMBERS = "Drop a table (.csv) with a row for each sample here, or an array (.npy, .npz, .mat)."
_OR_MAKE_UP = "If you have none, observations can be made up from a range for each value."


class DataPage(Page):
    asks_its_own_questions = True

    def __init__(self, document: Document) -> None:
        super().__init__(document, "Data")
        self.question = QuestionCard(offers_columns=True)
        self.question.dismissed.connect(self.refresh)
        self._asked_of: dict[str, Any] = {}  # The arguments of the `set_data` that raised the question.
        self._asked_on: Recipe | None = None
        self.question.columns_wanted.connect(self._answer_with_columns)
        self.calibration, self.validation = DatasetCard(self, "calibration"), DatasetCard(self, "validation")
        for each in (self.calibration, self.validation):
            each.previewed.connect(self._show_preview)
            each.chosen.connect(self._set_data)
            each.doubted.connect(self._ask_of_stored_data)
        self._browser: Browser | None = None
        self._make_up = button(MAKE_UP, lambda: ask_for_ranges(self))
        self._folder = button("Choose a folder…", self.calibration.choose_folder)
        self._file = button("Choose a file…", self.calibration.choose_file)
        self._empty = EmptyState("table", "", "", self._folder, self._file, self._make_up)
        add_to(self.body, row(Grow(self.calibration), Grow(self.validation)))
        add_to(self.body, Grow(self.question), Grow(self._empty))

        self.preset = named(QComboBox(placeholderText="custom"), "Preset")
        for index, (name, preset_values) in enumerate(PRESETS.items()):
            self.preset.addItem(name)
            self.preset.setItemData(index, tooltip(preset_values.in_words()), Qt.ItemDataRole.ToolTipRole)
        self.preset.textActivated.connect(self._set_preset)
        self.preprocessing = RecordEditor(Preprocessing, list(Preprocessing.model_fields))
        self.preprocessing.edited.connect(
            lambda name, text: self._edit(document.workspace.set_data(steps={name: text}))
        )
        self.picture = named(QLabel(alignment=Qt.AlignmentFlag.AlignCenter), "The first image, as it is fitted")
        self.picture.setFixedSize(_PREVIEW, _PREVIEW)
        self.values, self.problem = label(look="small", wrap=True), Notice()
        self.judging = RecordEditor(Judging, ["answers", "min_score", "overlap", "box_format"])
        self.judging.edited.connect(lambda name, text: self._edit(document.workspace.set_judging({name: text})))
        self._anchors = ElidedLabel(look="small", middle=True)
        self._no_anchors = IconButton("close", "Remove the anchors", lambda: self._set_anchors(None))
        choose = button("Anchors…", lambda: self._set_anchors(dialogs.ask_file(self, ".npy")))
        set_help(choose, "For an SSD that gives offsets: a row for each box, with its anchor's centre and size.")
        self._anchor_row = frame(row(choose, self._anchors, None, self._no_anchors, gap=6))
        self._names = ElidedLabel(look="small")
        self._no_names = IconButton("close", "Remove the class names", lambda: self._set_class_names(None))
        names = button("Class names…", self._ask_for_class_names)
        set_help(names, "A file with a name on each line, in the network's order. Labels are matched to them.")
        self._names_row = frame(row(names, self._names, None, self._no_names, gap=6))

        self.details.begin("Preprocessing")
        self._advice = label(tone="muted", wrap=True)
        preset = column(label("Preset", "small"), self.preset, self.values, None, gap=4)
        self._for_images = frame(row(self.picture, preset))
        problem = NoticeLine(self.problem, label("Each change applies at once.", "small"))
        self.advanced = Advanced(
            problem, self.preprocessing, term("Agreement", "heading"), self.judging, self._anchor_row
        )
        self.details.add(self._advice, 4, self._for_images, 4, self._names_row, 4, self.advanced)

    @property
    def browser(self) -> Browser:
        """Made apart from the rest of the page, since the two together would stall the window."""
        if self._browser is None:
            self._browser = Browser(self.document)
            self._browser.columns_wanted.connect(self._choose_columns)
            self._browser.hide()
            self.body.addWidget(self._browser, 1)
        return self._browser

    def prepare(self) -> bool:
        if super().prepare():
            return True
        is_new = self._browser is None
        self.browser.ensurePolished()
        return is_new

    def refresh(self) -> None:
        data = self.document.project.recipe.data
        if self.question.is_open and not self._asked_of and self._asked_on != self.document.project.recipe:
            self.question.dismiss()  # It was about data or a network that the project no longer has.
        has_images = data.has_images or takes_images(self.document.summary)
        may_make_up = can_make_up(self.document.summary)
        for card in (self.calibration, self.validation):
            card.refresh()
        if data.datasets or self._browser is not None:
            self.browser.refresh()
            self.browser.setVisible(bool(data.datasets) and not self.question.is_open)
        self._empty.setVisible(not data.datasets and not self.question.is_open)
        advice = _DROP_IMAGES if has_images else f"{_DROP_NUMBERS}\n{_OR_MAKE_UP * may_make_up}".strip()
        self._empty.say("No data yet", advice)
        self._empty.icon.show_icon("image-multiple-outline" if has_images else "table", "muted")
        self._folder.setVisible(has_images)
        self._file.setVisible(not has_images)
        self._make_up.setVisible(may_make_up)
        self._for_images.setVisible(has_images)
        self.preprocessing.setVisible(has_images)
        origin = ORIGINS.get(data.preprocessing_origin, _AS_IN_TRAINING) if data.knows_preprocessing else _NOT_KNOWN
        inputs = self.document.summary.inputs[:_MOST_INPUTS] if self.document.summary else ()
        shapes = "".join(f"\n{each.name}: {shape_text(each.shape)}" for each in inputs)
        self._advice.setText(origin if has_images else f"{_NO_IMAGES}\n{shapes}")
        if not self.is_busy:
            now = data.preprocessing
            self.preset.setPlaceholderText("custom" if data.knows_preprocessing else "not chosen")
            self.preset.setCurrentIndex(self.preset.findText(now.preset) if data.knows_preprocessing else -1)
            # These show once a question about the files has set them.
            unset = ["black_level", "white_level"] * (now.white_level is None)
            unset += ["transparency"] * (now.transparency == "auto")
            self.preprocessing.show_record(
                now.changed(white_level=now.white_level or 0), [*_UNUSED[now.resize], *unset]
            )
            found = (engine.accuracy.answers for engine in self.document.workspace.engines if engine.accuracy)
            has_boxes = "boxes" in (data.judging.answers, *found) or data.judging != Judging(
                answers=data.judging.answers
            )
            self.judging.show_record(data.judging, () if has_boxes else ("min_score", "overlap", "box_format"))
            self._anchor_row.setVisible(has_boxes)
        self._anchors.setText(data.judging.anchors.title if data.judging.anchors else "")
        self._no_anchors.setVisible(data.judging.anchors is not None)
        self._names.setText(", ".join(data.class_names[:10]))
        self._no_names.setVisible(bool(data.class_names))
        has_labels = any(each.labelled or each.ignores_labels for each in data.datasets.values())
        asks_for_classes = self.question.is_about("class_order")
        self._names_row.setVisible(has_images or has_labels or asks_for_classes or bool(data.class_names))
        self.advanced.show_changes(
            ["Preprocessing"] * (data.preprocessing_origin == "user" and data.preprocessing.preset == "custom")
            + ["Agreement"] * (data.judging != Judging())
        )
        self.subtitle.setText("What engines are judged on, and int8 and fp8 are fitted to. The others build without it")
        self.set_main_to_next("Precision")
        restyle(self.main_button, look="" if self.question.is_open else "main")

    def retire(self) -> None:
        super().retire()
        if self._browser is not None:
            self._browser.pages.close()
        self.validation.stepping.stop()

    def enter(self) -> None:
        if (question := self.document.question) and not self.question.is_open:
            self.ask(question)

    def ask(self, question: Question, asked_of: Mapping[str, Any] | None = None) -> None:
        """Its answer is added to `asked_of`, the arguments of the `set_data` that raised it."""
        self._asked_of, self._asked_on = dict(asked_of or {}), self.document.project.recipe
        self.banner.hide()
        self.question.ask(question, lambda choice: self._set_data(choice.added_to(self._asked_of), is_answer=True))
        self.refresh()

    def take(self, place: Path) -> None:
        """Data that was dropped on neither card goes to the first that is empty."""
        data = self.document.project.recipe.data
        if data.calibration and data.calibration.is_made_up:
            self.calibration.use(str(place))
        elif data.calibration and data.validation and not data.validation.held_out:
            self.banner.show_warning("The project has both kinds of data. Drop this on the one that it is to replace.")
        else:
            (self.validation if data.calibration else self.calibration).use(str(place))

    def _set_data(self, settings: dict[str, Any], *, is_answer: bool = False) -> None:
        """A question stays until its answer has been taken, so that a slip in it can be corrected."""

        def done(_: object) -> None:
            self.question.dismiss()
            if "calibration" in settings or "validation" in settings:
                self.browser.show_purpose("calibration" if "calibration" in settings else "validation")

        def failed(error: WorkbenchError) -> None:
            if isinstance(error, Question):
                self.ask(error, settings)
            elif isinstance(error, BadSamples):
                self.banner.offer("Skip them", lambda: self._set_data(settings | {"skip_bad": True}))

        if not is_answer:
            self.question.dismiss()
        self.start(self.document.workspace.set_data(**settings), done, failed)

    def _choose_columns(self, purpose: Purpose) -> None:
        dataset = self.document.project.recipe.data.datasets[purpose]
        given = {"calibration" if dataset.held_out else purpose: dataset.location}
        now = first.input_columns if (first := self.browser.pages.first) else ()
        self._ask_for_columns(dataset.location, now, lambda names: self._set_data(given | {"columns": names}))

    def _answer_with_columns(self) -> None:
        stored = (each.location for each in self.document.project.recipe.data.datasets.values())
        places = (self._asked_of.get("calibration"), self._asked_of.get("validation"), *stored)
        if tables := [place for place in places if place and is_table(place)]:
            asked = self.question.question
            table = max(tables, key=lambda place: asked is not None and Path(place).name in asked.problem)
            self._ask_for_columns(
                table, (), lambda names: self._set_data(self._asked_of | {"columns": names}, is_answer=True)
            )

    def _ask_for_columns(self, table: str, now: Sequence[int], use: Callable[[str], None]) -> None:
        def show(choices: ColumnChoices) -> None:
            ColumnsDialog(self, choices, now, lambda names: use(",".join(names))).open()

        self.start(self.document.workspace.table_columns(table), show)

    def _ask_of_stored_data(self, question: Question) -> None:
        self.document.note_question(question)
        if not self.question.is_open:
            self.ask(question)

    def _set_preset(self, name: str) -> None:
        if self.question.is_open and self._asked_of:
            self._set_data(self._asked_of | {"preprocess": name}, is_answer=True)
        else:
            self._edit(self.document.workspace.set_data(preprocess=name))

    def _ask_for_class_names(self) -> None:
        if path := dialogs.ask_class_names(self):
            self._set_class_names(path)

    def _set_class_names(self, path: str | None) -> None:
        """They may answer the question."""

        def retry(_: object) -> None:
            if self.question.is_open and self._asked_of:
                self._set_data(self._asked_of, is_answer=True)

        self.start(self.document.workspace.set_class_names(path), retry)

    def _edit(self, job: Job[Any]) -> None:
        """A slip in a field is shown beside it."""

        def failed(error: WorkbenchError) -> None:
            self.banner.hide()
            self.problem.show_error(error)
            self.advanced.set_open(True)

        self.start(job, lambda _: self.problem.hide(), on_error=failed)

    def _set_anchors(self, path: str | None) -> None:
        if path != "":
            self.start(self.document.workspace.set_judging({"anchors": path}))

    def _show_preview(self) -> None:
        thumbnails = (*self.calibration.preview.thumbnails, *self.validation.preview.thumbnails)
        first = next((thumbnail for thumbnail in thumbnails if thumbnail.png), None)
        self.picture.setVisible(first is not None)
        if first is None:
            self.values.setText("It applies to images. Other arrays and tables go in as they are.")
        else:
            self.picture.setPixmap(picture_of(first, _PREVIEW))
            self.values.setText("The network gets values from {:.3g} to {:.3g}.".format(*first.numbers))
