"""What a trained network gets wrong on the held-out samples: the confusion matrix, and the worst mistakes."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import torch

from workbench.network.tensors import Array
from workbench.training.objectives import Answers, Objective
from workbench.training.results import ConfusionCell, Mistake

MOST_MISTAKES = 24
MOST_SAMPLES_OF_A_CELL = 48


class Review:
    def __init__(
        self, objective: Objective, batches: Iterable[tuple[Array, Answers]], name_of: Callable[[int], str]
    ) -> None:
        self._counts: Counter[tuple[int, int]] = Counter()
        self._samples: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._has_maps = False
        worst: list[Mistake] = []
        for indices, answers in batches:
            found = self._mistakes_in(objective, indices.tolist(), answers)
            worst = heapq.nlargest(MOST_MISTAKES, [*worst, *found], key=lambda each: each.loss)
        self.mistakes = tuple(each.changed(name=name_of(each.index)) for each in worst)

    @property
    def confusion(self) -> tuple[ConfusionCell, ...]:
        return tuple(
            ConfusionCell(label=label, answer=answer, count=count, samples=self._samples[label, answer])
            for (label, answer), count in sorted(self._counts.items())
        )

    @property
    def top1(self) -> float:
        return 100 * sum(n for (label, answer), n in self._counts.items() if label == answer) / self._counts.total()

    def class_scores(self, classes: int) -> tuple[float | None, ...]:
        """The IoU of each class of a map, or else its top-1."""
        wanted, given = Counter[int](), Counter[int]()
        for (label, answer), count in self._counts.items():
            wanted[label] += count
            given[answer] += count

        def score(label: int) -> float:
            right = self._counts[label, label]
            return right / (wanted[label] + given[label] - right) if self._has_maps else 100 * right / wanted[label]

        return tuple(score(label) if wanted[label] else None for label in range(classes))

    def _mistakes_in(self, objective: Objective, indices: list[int], answers: Answers) -> Iterable[Mistake]:
        classes = objective.classes(answers)
        for row, (index, loss) in enumerate(zip(indices, objective.losses(answers).tolist(), strict=True)):
            mistake = Mistake(index=index, name="", loss=loss)
            if classes is None:
                yield mistake
                continue
            labels, logits = classes[0][row], classes[1][row]
            given, width = logits.argmax(0), len(logits)
            cells, counts = torch.unique((labels * width + given)[labels >= 0], return_counts=True)
            for code, count in zip(cells.tolist(), counts.tolist(), strict=True):
                self._counts[cell := divmod(code, width)] += count
                if len(self._samples[cell]) < MOST_SAMPLES_OF_A_CELL:
                    self._samples[cell].append(index)
            self._has_maps = labels.ndim > 0
            if self._has_maps:
                yield mistake
            elif labels != given:
                yield mistake.changed(label=int(labels), answer=int(given), confidence=float(logits.softmax(0).max()))
