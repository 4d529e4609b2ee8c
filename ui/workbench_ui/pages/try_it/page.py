"""The Try page: what the network answers for one sample, beside what an engine answers."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from workbench import Cancelled, InputError, Question, WorkbenchError
from workbench.jobs.scheduler import WAITING_FOR_A_TIMING
from workbench.viewmodel import Choice, Sample, TypedSample, dropped, live_answers, live_charts, live_samples
from workbench.viewmodel.predictions import DeviceInUse, InputForm, NeedsRebuilding, SideBySide, Sweep, Swept, headline
from workbench_ui import dialogs, drops, theme
from workbench_ui.document import Document
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.question_card import QuestionCard
from workbench_ui.pages.try_it import next_step
from workbench_ui.pages.try_it.answer_view import AnswerView
from workbench_ui.pages.try_it.engine_choice import EngineChoice
from workbench_ui.pages.try_it.layer_view import LayerView
from workbench_ui.pages.try_it.no_answer import NoAnswer
from workbench_ui.pages.try_it.requests import Request, Requests
from workbench_ui.pages.try_it.sample_bar import SampleBar
from workbench_ui.pages.try_it.step_bar import StepBar
from workbench_ui.pages.try_it.sweep_card import SweepCard
from workbench_ui.pages.try_it.value_answer import CurvesCard
from workbench_ui.pages.try_it.value_fields import ValueFields
from workbench_ui.widgets.controls import ElidedLabel, restyle
from workbench_ui.widgets.copy_command import copy_command_icon
from workbench_ui.widgets.layout import Grow, add_to, column, frame, row

_RETRY_MS = 1000


class TryPage(Page):
    def __init__(self, document: Document) -> None:
        super().__init__(document, "Try")
        self.setAcceptDrops(True)
        self.details.hide()
        self._live, self.requests = document.workspace.live_predictor(), Requests(document.jobs, self)
        self.requests.changed.connect(self.refresh)
        self.form: InputForm | None = None
        # The sample that is wanted, with the answers to its questions, and the last one that had an answer.
        self.sample: Sample | None = None
        self._settings: dict[str, Any] = {}
        self._answered: tuple[Sample, dict[str, Any]] | None = None
        self.answer: SideBySide | None = None
        self._failure: WorkbenchError | None = None
        self._threshold: float | None = None
        self._drawn: object = None
        self._sentence, self._said = ("", False), ""

        self.beside = EngineChoice(document)
        self.beside.changed.connect(self.refresh)
        self._copy = copy_command_icon("Copy the command that gives this answer", self._command)
        self.tools.addWidget(self.beside)
        self.bar = SampleBar(document)
        self.bar.chosen.connect(self.try_sample)
        self.headline = ElidedLabel(look="strong")
        self.view = AnswerView(document)
        self.view.changed.connect(self.refresh)
        self.view.threshold_moved.connect(self._move_threshold)
        self.fields = ValueFields()
        self.fields.edited.connect(lambda: self.try_sample(TypedSample(self.fields.values, self._earlier())))
        self.steps = StepBar(self._step, self._reset)
        self.view.picked.connect(self.fields.move_values)
        self.bar.text_pasted.connect(self.fields.take_text)
        self.question = QuestionCard()
        self.question.dismissed.connect(self._go_back)
        self.question.marked.connect(self._preview)
        self.empty = NoAnswer()
        self._heading = frame(row(Grow(self.headline), self.view.tabs))
        answer = column(Grow(self.view), Grow(self.empty), gap=0)
        self.body.setSpacing(6)
        add_to(
            self.body,
            row(Grow(self.bar), self.steps, self._copy),
            self.question,
            self._heading,
            Grow(row(self.fields, Grow(answer))),
        )
        keys: dict[str, Callable[[], None]] = {
            "Ctrl+V": self.bar.paste,
            "Alt+Left": partial(self.bar.step, -1),
            "Alt+Right": partial(self.bar.step, 1),
            "Ctrl+PgUp": partial(self.view.step_tab, -1),
            "Ctrl+PgDown": partial(self.view.step_tab, 1),
        }
        for key, action in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)

    @cached_property
    def input_curves(self) -> CurvesCard:
        """For an input that has too many values for sliders."""
        curves = CurvesCard("The input", has_legend=False)
        restyle(curves, look="")
        self.fields.parts.insertWidget(3, curves, 1)
        return curves

    def enter(self) -> None:
        document = self.document
        if document.tried_sample is not None:
            sample, document.tried_sample, self.beside.left_out = document.tried_sample, None, None
            self.try_sample(sample)
            self.view.show_tab("Answer")

    def prepare(self) -> bool:
        return super().prepare() or self.view.prepare()

    def retire(self) -> None:
        super().retire()
        self.requests.close()
        self.fields.pending.stop()

    @property
    def is_in_use(self) -> bool:
        return super().is_in_use or self.requests.are_recent

    @property
    def large_parts(self) -> list[QWidget]:
        return [self.fields, self.view]

    def try_sample(self, sample: Sample) -> None:
        if not (self._answered and live_samples.are_of_one_file(sample, self._answered[0])):
            self._settings = {}
        if sample == self.sample and not isinstance(sample, TypedSample):
            self.requests.forget()  # Its file may have been mended.
        self.sample, self._failure, self.question.question = sample, None, None
        self.bar.notice.hide()
        self._ask() if self.answer is not None and self.question.isHidden() else self.refresh()

    def show_layers(self) -> None:
        self.view.show_tab("Layers")

    def take(self, paths: Sequence[Path]) -> None:
        self.bar.take_files(paths)
        self.view.show_tab("Answer")

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        paths = drops.paths_in(event)
        if dropped.are_samples(paths) or (not paths and event.mimeData().hasImage()):
            drops.accept(event)

    def dropEvent(self, event: QDropEvent) -> None:
        drops.accept(event)
        self.bar.take(event.mimeData())

    def refresh(self) -> None:
        self._ask()
        form, both, is_asking = self.form, self.answer, self.question.is_open
        self.beside.refresh()
        self._show_main_button()
        self.subtitle.setText(live_samples.setting_in_words(self.document, form))
        self.bar.setVisible(form is not None)
        shown = self._answered[0] if self._answered and both and not is_asking else self.sample
        name = live_samples.sample_in_words(both) if both and not is_asking else ""
        if form is not None:
            self.bar.show_sample(shown, both.sample.count if both else 1, name, form)
        self.steps.setVisible(bool(form and form.signature.state and both))
        if form and form.signature.state and both:
            self.steps.show_step(both, shown)
        self.fields.setVisible(form is not None and not form.takes_pictures)
        self.view.setVisible(both is not None)
        self._heading.setVisible(both is not None and not is_asking)
        self.question.setVisible(is_asking)
        self.empty.setVisible(both is None)
        if both is None or form is None:
            self._say_why_empty()
        else:
            self._show_answer(both, form)
        self._copy.setVisible(both is not None and bool(self._answered) and live_samples.has_a_command(shown, both))
        self._show_notice()
        self._ask()  # A sweep is wanted only once its card is there.

    # Asking

    def _ask(self) -> None:
        if self.isVisible() and self.document.failure is None:
            recipe = self.document.project.recipe
            form = Request("form", (recipe.network, recipe.data), self._live.form, self._take_form, self._fail)
            self.requests.follow(form, self._answer_request(), self._layer_request(), self._sweep_request())

    def _answer_request(self) -> Request | None:
        if self.form is None or (sample := self.sample) is None:
            return None
        recipe, settings = self.document.project.recipe, self._settings
        engine = None if self.question.is_open else self.beside.engine
        built = engine and (engine.name, engine.key, engine.build and engine.build.build_id, self.document.cluster)
        return Request(
            "answer",
            (recipe.network, recipe.data, built, sample, self._threshold, settings),
            partial(self._live.answer, sample, engine.name if engine else "", self._threshold, settings),
            partial(self._take_answer, sample, settings),
            self._refuse_sample,
        )

    def _layer_request(self) -> Request | None:
        if self.answer is None or not self.view.shows(LayerView) or (layer := self.view.layers.layer) is None:
            return None
        sample, view = self.answer.sample, self.view.layers
        start = partial(self._live.activations, sample, layer)
        return Request(
            "layer", (sample, layer), start, lambda found, _: view.show_activations(found), view.show_problem
        )

    def _sweep_request(self) -> Request | None:
        if (both := self.answer) is None or not self.view.shows(SweepCard):
            return None
        card = self.view.sweep
        swept = [Swept(place, *self.fields.range_of(place)) for place in card.places]
        start = partial(self._live.sweep, both.sample, swept, both.engine_name if both.engine else "")

        def show(sweep: Sweep, _: bool) -> None:
            if not self.requests.is_waiting_for("answer"):  # Drawing it would hold up that newer answer.
                self.view.show_sweep(sweep, both)

        return Request("sweep", (both, swept), start, show, card.show_problem)

    def _take_form(self, form: InputForm, is_latest: bool) -> None:
        if not is_latest:
            return
        if self.form is not None and self.form.signature != form.signature:
            self.answer = self._answered = None
        self.form, self._failure = form, None
        self.fields.show_form(form)
        self.sample = live_samples.sample_for(self.document, form, self.sample)

    def _take_answer(self, sample: Sample, settings: dict[str, Any], both: SideBySide, is_latest: bool) -> None:
        is_preview = "preprocess" in settings
        if self.form is None or (is_preview and not is_latest):
            return
        is_new = self.answer is None or self.answer.sample is not both.sample
        self.answer, self._failure, self._answered = both, None, None if is_preview else (sample, settings)
        if is_latest and not self.form.takes_pictures and is_new:
            values = live_samples.values_of(both.sample)
            if not isinstance(sample, TypedSample) or sample.values != self.fields.values:
                self.fields.show_values(values)
        if isinstance(both.engine_error, DeviceInUse):
            QTimer.singleShot(_RETRY_MS, self, self._try_again)

    def _refuse_sample(self, error: WorkbenchError) -> None:
        """The last answer stays, unless it is that very sample which no longer gets one."""
        if isinstance(error, Question):
            self.answer = None
            self.question.ask(error, self._answer_question)
        elif self._answered is not None and self._answered != (self.sample, self._settings):
            self.bar.notice.show_error(error)
            self.sample, self._settings = self._answered
        elif isinstance(error, InputError) and self.answer is None and not isinstance(self.sample, TypedSample):
            self.bar.notice.show_error(error)
            self.sample = None
        else:
            self.answer, self._answered, self._failure = None, None, error

    def _fail(self, error: WorkbenchError) -> None:
        self.form, self.answer, self._answered, self._failure = None, None, None, error

    def _try_again(self) -> None:
        self._failure = None
        self.requests.forget()
        self.refresh()

    # The user's choices

    def _earlier(self) -> tuple[tuple[float, ...], ...]:
        """The steps before the present one, from which changed values go on."""
        if isinstance(self.sample, TypedSample):
            return self.sample.earlier
        return live_samples.earlier_values(self.answer.sample if self.answer else None)

    def _step(self) -> None:
        if isinstance(self.sample, TypedSample):
            self.try_sample(TypedSample(self.sample.values, (*self.sample.earlier, self.sample.values)))
        else:
            self.bar.step(1)

    def _reset(self) -> None:
        if isinstance(self.sample, TypedSample):
            self.try_sample(TypedSample(self.sample.values))
        elif self.answer is not None:
            self.bar.step(-self.answer.sample.step)

    def _answer_question(self, choice: Choice) -> None:
        """What holds for the network goes into the project. What holds for one file does not."""
        self.question.question = None
        self.setFocus()  # Or the window's first button would get it.
        if choice.settings.keys() & {"preprocess", "box_format"}:
            self.start(self.document.workspace.set_data(**choice.settings), self._end_preview, self._end_preview)
        else:
            self._settings = choice.added_to(self._settings)
            self._try_again()

    def _preview(self, choice: Choice) -> None:
        """The answer under a preprocessing is drawn before the user settles on it."""
        if "preprocess" in choice.settings:
            self._settings = choice.added_to(self._settings)
            self._ask()

    def _end_preview(self, _: object) -> None:
        self._settings = {name: value for name, value in self._settings.items() if name != "preprocess"}

    def _go_back(self) -> None:
        self.answer, (self.sample, self._settings) = None, self._answered or (None, {})
        self.requests.forget()
        self.setFocus()
        self.refresh()

    def _move_threshold(self, threshold: float) -> None:
        self._threshold = threshold
        self._ask()

    def _command(self) -> str:
        words = self._answered and self.answer and live_samples.predict_command(*self._answered, self.answer)
        return self.document.command_line(words) if words else ""

    def _choose_class_names(self) -> None:
        if path := dialogs.ask_class_names(self):
            self.start(self.document.workspace.set_class_names(path))

    # Drawing

    def _show_main_button(self) -> None:
        engine = self.beside.engine
        if engine and self.answer and isinstance(self.answer.engine_error, NeedsRebuilding):
            step = next_step.rebuild_step(self, engine, self._try_again)
        else:
            step = next_step.repair_step(self) or next_step.usual_step(self, self.form, self._ranges)
        why_not = "Wait for its job to end." if self.is_busy else self.document.missing_files
        why_not = "Answer the question first." if self.question.is_open else why_not
        self.set_main(step.title, step.take, why_not, step.command)

    def _ranges(self) -> list[tuple[float, float]]:
        return list(map(self.fields.range_of, range(len(self.form.sliders) if self.form else 0)))

    def _show_answer(self, both: SideBySide, form: InputForm) -> None:
        drawn = both, self.view.tab, theme.colours(), self.document.selection, id(self.document.summary)
        if drawn != self._drawn:
            self._drawn, self._sentence = drawn, headline(both)
            self.view.show_answer(both, form)
            if self.view.shows(SweepCard) and self.requests.is_idle:
                self.view.sweep.draw()
            if self._threshold is None and both.threshold is not None:
                self.view.picture.place_threshold(both.threshold)
            if not (form.takes_pictures or form.sliders):
                self.input_curves.show_sequences(live_charts.input_sequences(both.sample))
        if "input_curves" in vars(self):
            self.input_curves.setVisible(not form.sliders)
        is_outdated = self.requests.slow is not None and self.requests.is_waiting_for("form", "answer")
        self.headline.setText("Working out the new answer…" if is_outdated else self._sentence[0])
        restyle(self.headline, tone="muted" if is_outdated else "warning" if self._sentence[1] else "")

    def _say_why_empty(self) -> None:
        failure, form = self.document.failure or self._failure, self.form
        if self.question.is_open and self.requests.is_idle:
            self.empty.show_waiting("Choose above to see the answer")
        elif failure is None and form is not None and self.sample is None:
            choose = next_step.Step(self.bar.choose.text(), self.bar.ask_for_file)
            self.empty.invite(choose, takes_pictures=form.takes_pictures)
        elif failure is None or self.is_busy:
            self.empty.show_waiting("Loading the network…" if form is None else "Running the network…")
        elif not isinstance(failure, Cancelled) and (repair := next_step.repair_step(self)):
            self.empty.show_blockers(self.document, repair)
        else:
            self.empty.show_failure(failure, self._try_again)

    def _show_notice(self) -> None:
        """Each is shown once, so that it stays dismissed, and it goes when it no longer holds."""
        both, form, slow = self.answer, self.form, self.requests.slow
        is_held_up = slow is not None and slow.progress.message == WAITING_FOR_A_TIMING
        warning = live_answers.warning_about(both, form, self.beside.engine) if both and form else ""
        lacks_names = both is not None and not self.question.is_open and live_answers.lacks_class_names(both)
        note = "The answer waits until the timing has ended, so as not to disturb it." * is_held_up
        text = note or warning or "The classes have no names yet." * lacks_names
        if text == self._said:
            return
        if self.banner.text == self._said:
            self.banner.hide()
        self._said = text
        if text:
            self.banner.show_warning(text) if text == warning else self.banner.show_note(text)
            if not (note or warning):
                self.banner.offer("Choose a file of names…", self._choose_class_names)
