"""Validation: running engines and the fp32 network on the same samples, and accumulating how far they differ.

`judges.py` says whether two answers agree, `output_errors.py` sums the errors of the values, and `quality.py` turns the
resulting `Accuracy` into a grade.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.measure.by_size import ErrorsBySize
from workbench.measure.confidence import interval_of
from workbench.measure.detail import Detail
from workbench.measure.detail_collectors import MOST_CHANGED, AnswerCollector, ValueCollector
from workbench.measure.drift import DriftCollector
from workbench.measure.embeddings import unmasked
from workbench.measure.judges import MANY_SCORES, ClassJudge, Judge, Verdict, judge_for
from workbench.measure.judging import Judging
from workbench.measure.output_errors import ErrorSums
from workbench.measure.results import Accuracy, BoxCounts, ChangedSample, DataUsed, OutputError
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import Reference
from workbench.network.reference.stepping import Stepper
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays
from workbench.targets.backend import Runner

_FEWEST_TOPS, _GROSS_ERROR = 10, 50  # The error is a percentage of a range.
_SUSPECT_TOP1, _SUSPECT_OVER_CHANCE = 20, 1.25
_ENOUGH_TO_SUSPECT, _SUSPECT_SHARE, _SUSPECT_SHARE_OF_TWO = 20, 0.8, 0.95


@dataclass(frozen=True)
class Candidate:
    runner: Runner
    batch: int


@dataclass(frozen=True)
class Evaluation:
    """The samples that engines are compared on, and how."""

    samples: Samples
    data: DataUsed
    judging: Judging = field(default_factory=Judging)
    # A budget of agreement says that the network has answers, as labels do.
    expects_classes: bool = False
    has_class_names: bool = False

    def judge(self, network: ir.Model, example: Arrays) -> Judge:
        has_labels = self.samples.labels is not None or self.has_class_names
        return judge_for(network, example, self.judging, has_labels=has_labels, has_budget=self.expects_classes)


def measure_accuracy(
    network: ir.Model, candidates: Sequence[Candidate], evaluation: Evaluation, reporter: Reporter
) -> list[Accuracy]:
    """One pass over the samples serves all the engines."""
    signature, reference, samples = signature_of(network), Reference(network), evaluation.samples
    stepper = Stepper(signature, reference.run)
    accumulators: list[AccuracyAccumulator] = []
    sizes = [ErrorsBySize(signature) for _ in candidates]
    for start, chunk in samples.chunks(max(8, *(candidate.batch for candidate in candidates))):
        reporter.progress("Comparing with fp32", start, samples.count)
        expected = run_in_order(signature, stepper, samples, start, chunk, signature.fixed_batch or 1)
        if not accumulators:
            judge = evaluation.judge(network, expected[0])
            accumulators = [AccuracyAccumulator(judge, evaluation) for _ in candidates]
        for candidate, accumulator, by_size in zip(candidates, accumulators, sizes, strict=True):
            actual = run_in_order(signature, candidate.runner, samples, start, chunk, candidate.batch)
            by_size.add(chunk, expected, actual)
            for index, pair in enumerate(zip(expected, actual, strict=True), start):
                accumulator.add(index, *pair)
    return [
        found.result(candidate.runner.device_name).changed(by_size=by_size.result())
        for candidate, found, by_size in zip(candidates, accumulators, sizes, strict=True)
    ]


def run_in_order(
    signature: Signature, runner: Runner | Stepper, samples: Samples, start: int, rows: Arrays, batch: int
) -> list[Arrays]:
    """As `run_each`, for the `rows` of `samples` from `start` on. With state, the rows before them have just run.

    Every stream of a batch then gets the same sequence.
    """
    if signature.state is None:
        return run_each(signature, runner.run, rows, batch)
    results = []
    for row in range(min(map(len, rows.values()))):
        if not samples.step_of(start + row):
            runner.reset()
        results += run_each(signature, runner.run, {name: array[row : row + 1] for name, array in rows.items()}, batch)
    return results


def run_each(signature: Signature, run: Callable[[Arrays], Arrays], rows: Arrays, batch: int) -> list[Arrays]:
    """Each sample's outputs, as a run on it alone would give them."""
    count, results = min(map(len, rows.values()), default=1), []
    hidden = signature.state.names if signature.state else ()
    for start in range(0, count, batch):
        outputs = run(signature.one_batch({name: array[start : start + batch] for name, array in rows.items()}, batch))
        rows_of = {name: _by_sample(item, batch) for name, item in outputs.items() if name not in hidden}
        for row in range(min(batch, count - start)):
            results.append({name: np.array(pieces[row]) for name, pieces in rows_of.items()})
    return results


def _by_sample(output: Array, batch: int) -> list[Array]:
    """An output may have several rows for each sample, as after a Reshape to [-1, classes], or none."""
    return np.split(output, batch) if output.ndim and not len(output) % batch else [output] * batch


class AccuracyAccumulator:
    """One engine against the fp32 network, a sample at a time and in any order."""

    def __init__(self, judge: Judge, evaluation: Evaluation, *, keeps_detail: bool = True) -> None:
        self._judge, self._samples, self._data = judge, evaluation.samples, evaluation.data
        self._errors: dict[str, ErrorSums] = {}
        self._has_masks = "embeddings" in judge.kinds.values() and len(self._samples.read(0, 1)) > 1
        self._seen: set[int] = set()  # Of the fp32 network's classes.
        self._counts: list[tuple[int, int, int, int]] = []
        self._changed: list[tuple[float, int, dict[str, Any]]] = []
        self._answers = AnswerCollector() if keeps_detail else None
        # Presumed answers may turn out to be values.
        self._values = {
            name: ValueCollector(name)
            for name, kind in judge.kinds.items()
            if keeps_detail and (kind not in ("answers", "choices") or judge.is_presumed)
        }
        self._drift = DriftCollector(self._samples) if keeps_detail and self._samples.starts else None
        self._changed_count = self._classes = self._scores = 0
        self._answered: Counter[int] = Counter()  # How often the fp32 network gave each class, where unlabelled.
        # For the engine and for the fp32 network: how often the label was the best class, and among the best five.
        self._hits = np.zeros((2, 2), int)

    @property
    def largest_error(self) -> float:
        return max((sums.largest for sums in self._errors.values()), default=0)

    def add(self, index: int, expected: Arrays, actual: Arrays) -> Verdict:
        kinds = self._judge.kinds
        inputs = self._samples.read(index, index + 1) if self._has_masks else None
        for name, array in expected.items():
            self._errors.setdefault(name, ErrorSums(name, kinds.get(name, "values"))).add(array, actual[name], inputs)
        if self._drift is not None:
            self._drift.add(index, expected, actual)
        verdict = self._judge.compare(expected, actual)
        if self._answers is not None:
            self._answers.add(index, verdict, self._samples.label_of(index))
        for name, values in self._values.items():
            pair = expected[name], actual[name]
            is_embedding = kinds[name] == "embeddings" and pair[0].shape == pair[1].shape
            values.add(index, *(unmasked(each, inputs or {}) if is_embedding else each for each in pair))
        self._seen |= verdict.classes
        self._counts.append((verdict.agreed, verdict.total, verdict.expected, verdict.found))
        if verdict.agreed < verdict.total:
            self._changed_count += 1
            self._changed.append((verdict.agreed / verdict.total, index, verdict.change))
            self._changed = sorted(self._changed, key=lambda item: item[:2])[:MOST_CHANGED]
        if isinstance(self._judge, ClassJudge) and (label := self._samples.label_of(index)) is not None:
            self._classes = self._check_label(index, label, expected[self._judge.output].size)
            rankings = self._judge.ranking(actual), self._judge.ranking(expected)
            self._hits += [[label == ranking[0], label in ranking] for ranking in rankings]
        elif isinstance(self._judge, ClassJudge):
            self._scores = expected[self._judge.output].size
            self._answered[int(self._judge.ranking(expected)[0])] += 1
        return verdict

    def result(self, device: str) -> Accuracy:
        agreed, totals, expected, found = np.array(self._counts).T.tolist()
        top1, top5, reference_top1, reference_top5 = (100 * self._hits.ravel() / len(totals)).tolist()
        warnings = list(self._judge.warnings)
        if self._classes and reference_top1 < max(_SUSPECT_TOP1, _SUSPECT_OVER_CHANCE * 100 / self._classes):
            warnings.append(
                f"The fp32 network itself gets only {reference_top1:.1f}% right, where chance gets "
                f"{100 / self._classes:.3g}%. Check the preprocessing, the order of the channels and the labels."
            )
        for usual, times in self._answered.most_common(1) if len(totals) >= _ENOUGH_TO_SUSPECT else ():
            # Of two classes, one may well be rare.
            if times >= (_SUSPECT_SHARE if self._scores > 2 else _SUSPECT_SHARE_OF_TWO) * len(totals):
                warnings.append(
                    f"The fp32 network gives class {usual} for {times} of {len(totals)} samples, so agreement says "
                    "little. Check the preprocessing, or use more varied data."
                )
        has_boxes = self._judge.answers == "boxes"
        if has_boxes and not sum(totals):
            warnings.append("The fp32 network finds no box in the data. Lower the least score, or use other images.")
        answers_vary = sum(expected) > 0 if has_boxes else len(self._seen) > 1
        outputs = [sums.result() for sums in self._errors.values()]
        if self._judge.is_presumed and not answers_vary:  # As the largest of a regression's values may never change.
            outputs = [each.changed(read_as="values") if each.read_as == "answers" else each for each in outputs]
        elif self._judge.is_presumed and self._is_unlike_scores(outputs, len(totals)):
            outputs = [
                each.changed(read_as="undecided") if each.name in self._judge.judged else each for each in outputs
            ]
        return Accuracy(
            device=device,
            data=self._data,
            samples=len(totals),
            answers=self._judge.answers,
            agreement=100 * sum(agreed) / sum(totals) if sum(totals) else None,
            interval=interval_of(agreed, totals) if sum(totals) else None,
            top1=top1 if self._classes else None,
            reference_top1=reference_top1 if self._classes else None,
            top5=top5 if self._classes > 5 else None,
            reference_top5=reference_top5 if self._classes > 5 else None,
            boxes=BoxCounts(reference=sum(expected), kept=sum(agreed), added=sum(found) - sum(agreed))
            if has_boxes
            else None,
            outputs=outputs,
            changed_count=self._changed_count,
            changed_samples=[
                ChangedSample(index=index, name=self._samples.name_of(index), **change)
                for _, index, change in self._changed
            ],
            warnings=warnings,
            answers_vary=answers_vary,
            detail=self._detail(outputs),
            drift=self._drift and self._drift.result(),
        )

    def _detail(self, outputs: Sequence[OutputError]) -> Detail | None:
        if self._answers is None:
            return None
        graded = [each for each in outputs if each.read_as not in ("answers", "choices") and each.name in self._values]
        worst = max(graded, key=lambda each: (bool(each.not_finite), each.error_of_range or 0), default=None)
        values = self._values[worst.name].result(self._samples.name_of) if worst else None
        return self._answers.result(self._judge.class_count).changed(values=values)

    def _is_unlike_scores(self, outputs: Sequence[OutputError], samples: int) -> bool:
        """Of hundreds of landmarks the same few are the largest, and their agreement survives errors of any size."""
        (judged,) = (each for each in outputs if each.name in self._judge.judged)
        has_few_tops = self._scores >= MANY_SCORES and len(self._seen) < min(_FEWEST_TOPS, samples // 4)
        return has_few_tops or (judged.error_of_range or 0) > _GROSS_ERROR

    def _check_label(self, index: int, label: int, scores: int) -> int:
        """Returns the number of classes. A network that gives one number does not tell it, and is taken to have two."""
        if label >= scores > 1:
            raise InputError(
                f"{self._samples.name_of(index)} is labelled {label}, but the network has only {scores} classes.",
                "Number the classes from 0, in the order of the network's scores.",
            )
        return max(scores, 2)
