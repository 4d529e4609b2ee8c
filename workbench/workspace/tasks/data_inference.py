"""Working out from a network, and from its answers on the data, what the user has not said of that data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.data.class_names import read_class_names
from workbench.data.class_order import Labelling, OtherClasses
from workbench.data.dataset import Dataset, Purpose
from workbench.data.holdout import spread_order
from workbench.data.images import ImageInput
from workbench.data.loading import open_dataset
from workbench.data.network_hints import declared_class_names, declared_preprocessing
from workbench.data.pixel_range import PixelStatistics, pixel_statistics, transparency_choices, with_levels
from workbench.data.preprocessing import DECODING, Preprocessing
from workbench.data.preset_search import PresetScore, likely_presets, preset_question, rank_presets
from workbench.data.questions import Question
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import run_each
from workbench.measure.detectors import layout_of, listed_format
from workbench.measure.judges import ClassJudge, judge_for
from workbench.measure.judging import Judging
from workbench.network.graph import name_of, scores_of, signature_of
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.tensors import Array, Arrays
from workbench.project.recipe import Data, WorkingNetwork

_PICTURES_FOR_BOXES = 16
_NO_TOP1 = "The labels are not used, so there is no top-1."
_FOR_TOP1 = "For that, give the class names, or choose an order with `workbench data PROJECT --class-order ORDER`."


def own_class_names(network: WorkingNetwork, model: ir.Model) -> Iterator[tuple[str, ...]]:
    """Those that its file holds, or that came with a pretrained network's weights."""
    yield from declared_class_names(model)
    if network.source.location.startswith("pretrained:"):
        from workbench.network.importers.pretrained.hub import class_names_file  # Slow to import, and seldom needed.

        with suppress(InputError):
            if path := class_names_file():
                yield read_class_names(path)


class DataInference:
    """Each `with_` method gives the data with one more thing decided, or raises a Question."""

    def __init__(self, network: WorkingNetwork, model: ir.Model, reporter: Reporter) -> None:
        self._network, self._model, self._reporter = network, model, reporter
        self._signature = signature_of(model)
        self._opened: dict[tuple[str, Preprocessing], Samples] = {}
        self._answers: dict[tuple[Samples, int], int] = {}

    def with_preprocessing(self, data: Data, new: Sequence[Purpose], *, is_known: bool, knows_levels: bool) -> Data:
        if (image := ImageInput.of(self._signature, data.preprocessing)) is None:
            return data
        has_pictures = any(data.datasets[purpose].has_pictures for purpose in new)
        if not is_known and (has_pictures or not new) and (declared := declared_preprocessing(self._model)) is not None:
            kept = {name: getattr(data.preprocessing, name) for name in (*DECODING, "layout")}
            data, is_known = data.changed(preprocessing=declared.changed(**kept), preprocessing_origin="network"), True
        if not has_pictures:
            return data
        # The validation data first, whose labels matter more.
        sets = [each for each in reversed(data.datasets.values()) if each.has_pictures and not each.is_missing]
        pixels = pixel_statistics((self._samples(each, data.preprocessing) for each in sets), self._reporter)
        data = data.changed(preprocessing=with_levels(data.preprocessing, pixels, is_told=knows_levels))
        if pixels.transparent and data.preprocessing.transparency == "auto":
            raise self._transparency_question(data, sets, pixels)
        if is_known:
            return data
        example = self._example(self._samples(sets[0], data.preprocessing))
        names = likely_presets(image.picture, finds_boxes=example is not None and layout_of(example, None) is not None)
        presets = {name: data.preprocessing.with_preset(name) for name in names}
        fits: list[PresetScore] = []
        for dataset in sets:
            if (fits := self._ranked(data, dataset, presets) or fits) and fits[0].fits:
                return data.changed(preprocessing=presets[fits[0].name], preprocessing_origin="labels")
        raise preset_question(names, fits)

    def with_labels(self, data: Data, purposes: Sequence[Purpose], *, may_ask: bool) -> Data:
        """Labels are asked about only in validation data, since calibration needs none."""
        matched = dict(data.datasets)
        for purpose in purposes:
            dataset, validation = matched[purpose], data.validation
            if dataset.is_missing or not (dataset.labelled or dataset.ignores_labels):
                continue
            is_judged = purpose == "validation" or validation is None or validation.held_out
            notes = tuple(note for note in dataset.notes if _NO_TOP1 not in note)
            dataset = dataset.changed(labelled=False, ignores_labels=True, class_numbers={}, notes=notes)
            try:
                if dataset.class_order != "ignore":
                    numbers = self._class_numbers(data, dataset, may_run=is_judged or dataset.class_order == "answers")
                    dataset = dataset.changed(labelled=True, ignores_labels=False, class_numbers=numbers)
            except (OtherClasses, Question) as doubt:
                # In a table, a column of words may only name the rows.
                are_row_names = dataset.is_table and self._samples(dataset, data.preprocessing).label_words
                if isinstance(doubt, Question) and may_ask and purpose == "validation" and not are_row_names:
                    raise
                note = f"{doubt.problem} {_NO_TOP1}" + f" {_FOR_TOP1}" * isinstance(doubt, Question)
                dataset = dataset.changed(notes=(*notes, note) if is_judged else notes)
            matched[purpose] = dataset
        return data.changed(**{str(purpose): dataset for purpose, dataset in matched.items()})

    def with_box_format(self, data: Data) -> Data:
        dataset, judging = data.for_measuring[0], data.judging
        if dataset is None or dataset.is_missing or judging.box_format != "auto":
            return data
        takes_pictures = ImageInput.of(self._signature) is not None
        may_list = len(self._signature.outputs) > 2 or any(
            6 in (each.shape or (6,)) for each in self._signature.outputs
        )
        if not may_list or not (judging.answers == "boxes" or (judging.answers == "auto" and takes_pictures)):
            return data
        samples = self._samples(dataset, data.preprocessing)
        example = self._example(samples)
        if example is None or (layout := layout_of(example, None)) is None or not layout.is_suppressed:
            return data
        examples = [
            self._outputs(samples, index) for index in spread_order(samples.count)[:_PICTURES_FOR_BOXES].tolist()
        ]
        return data.changed(judging=judging.changed(box_format=listed_format(layout, examples, self._model)))

    def _class_numbers(self, data: Data, dataset: Dataset, *, may_run: bool) -> dict[str, int]:
        """Empty where the labels have their numbers already."""
        if (labelling := self._labelling(data, dataset)) is None:
            return {}
        samples = labelling.samples
        can_run = may_run and self._example(samples) is not None
        numbers = labelling.numbering(dataset.class_order, partial(self._best_classes, samples) if can_run else None)
        usual = {word: number for number, word in samples.label_words.items()}
        return {} if numbers == (usual or {label: int(label) for label in numbers}) else numbers

    def _labelling(self, data: Data, dataset: Dataset) -> Labelling | None:
        """None if it has no labels, or the network no classes."""
        samples, output = self._samples(dataset, data.preprocessing), name_of(scores_of(self._model.graph))
        if samples.labels is None:
            return None
        if (example := self._example(samples)) is None:
            shape = next(each.shape for each in self._signature.outputs if each.name == output) or (None,)
            if len(sizes := [size for size in shape if isinstance(size, int) and size > 1]) > 1:
                return None
            classes = sizes[0] if sizes else None
        else:
            judging = Judging(answers=data.judging.answers, box_format="corners")
            if not isinstance(judge_for(self._model, example, judging, has_labels=True, has_budget=False), ClassJudge):
                return None
            scores = example[output]
            classes = None if scores.size == 1 and scores.dtype.kind != "f" else max(scores.size, 2)
        known = (data.class_names,) if data.class_names else own_class_names(self._network, self._model)
        names = next((names for names in known if classes in (None, len(names))), ())
        return Labelling(samples, dataset.location, classes or len(names) or None, names)

    def _ranked(self, data: Data, dataset: Dataset, options: dict[str, Preprocessing]) -> list[PresetScore]:
        """Empty where labels cannot tell the options apart."""
        labelling = None if dataset.class_order == "ignore" else self._labelling(data, dataset)
        if labelling is None or self._example(labelling.samples) is None:
            return []
        return rank_presets(
            list(options),
            labelling,
            lambda name, indices: self._best_classes(self._samples(dataset, options[name]), indices),
        )

    def _transparency_question(self, data: Data, sets: Sequence[Dataset], pixels: PixelStatistics) -> Question:
        choices = {choice.settings["steps"]["transparency"]: choice for choice in transparency_choices(pixels)}
        fits = self._ranked(data, sets[0], {way: data.preprocessing.changed(transparency=way) for way in choices})
        return Question.of(
            "What is behind the pictures?",
            f"The transparency of {pixels.transparent} is part of the picture, and the network takes none.",
            [choices[fit.name] for fit in fits] if fits and fits[0].fits else list(choices.values()),
        )

    def _samples(self, dataset: Dataset, preprocessing: Preprocessing) -> Samples:
        """All the usable ones, with their labels as they are written."""
        if (key := (dataset.location, preprocessing)) not in self._opened:
            whole = dataset.whole.changed(labelled=True, class_numbers={})
            self._opened[key] = open_dataset(whole, self._signature, preprocessing)
        return self._opened[key]

    @cached_property
    def _reference(self) -> Reference | None:
        try:
            return Reference(self._model, optimized=True)
        except CannotEvaluate:
            return None

    def _example(self, samples: Samples) -> Arrays | None:
        """None while the network cannot be run, as before its repair."""
        try:
            return None if self._reference is None else self._outputs(samples, 0)
        except CannotEvaluate:
            return None

    def _outputs(self, samples: Samples, index: int) -> Arrays:
        assert self._reference is not None
        rows = samples.read(index, index + 1)
        return run_each(self._signature, self._reference.run, rows, self._signature.fixed_batch or 1)[0]

    def _best_classes(self, samples: Samples, indices: Sequence[int]) -> Array:
        judge = ClassJudge(name_of(scores_of(self._model.graph)))
        for done, index in enumerate(indices):
            if (samples, index) not in self._answers:
                self._reporter.progress("Trying the network on the labelled samples", done, len(indices))
                self._answers[samples, index] = int(judge.ranking(self._outputs(samples, index))[0])
        return np.array([self._answers[samples, index] for index in indices])
