"""The loss of each task, and the score that judges it.

A loss is given for each sample, and a score follows from sums over the samples. Both therefore come out the same
however the samples are divided into batches and among processes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from workbench.base.errors import InputError
from workbench.network.tensors import channel_axis, shape_text
from workbench.training.data.records import IGNORED
from workbench.training.results import Metric

_SMOOTHING = 0.1
_TEMPERATURE = 2.0
_TINY = 1e-12
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Sigmoid": torch.sigmoid,
    "Softmax": lambda x: x.softmax(-1),
    "LogSoftmax": lambda x: x.log_softmax(-1),
}


@dataclass(frozen=True)
class Answers:
    """What the student gave for a batch, what the data says it should give, and what the teacher gave."""

    outputs: Sequence[Tensor]
    targets: Tensor | None
    taught: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Scores:
    """Which of a network's outputs has its answer, and the activation that the module has left off its end."""

    index: int = 0
    activation: str = ""

    def of(self, outputs: Sequence[Tensor]) -> Tensor:
        """Logits as samples × classes, and then any axes of a map. A single score stands against a 0."""
        scores = outputs[self.index]
        if scores.ndim == 4 and sum(size != 1 for size in scores.shape[1:]) > 1:
            scores = scores.movedim(channel_axis(scores.shape) or 1, 1)
        elif sum(size != 1 for size in scores.shape[1:]) <= 1:
            scores = scores.reshape(len(scores), -1)
        else:
            raise InputError(
                f"The network gives {shape_text(scores.shape[1:])} values for a sample, and not one for each class.",
                "Cut it to end at its scores, with `workbench cut PROJECT --to LAYER`, or train it on values.",
            )
        return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores

    def are_separate(self, outputs: Sequence[Tensor]) -> bool:
        """Whether each class has a probability of its own, and they need not add up to 1."""
        return self.activation == "Sigmoid" and self.of(outputs).numel() == outputs[self.index].numel()


class Objective(ABC):
    metric: Metric

    @abstractmethod
    def losses(self, answers: Answers) -> Tensor:
        """One for each sample."""

    @abstractmethod
    def sums(self, answers: Answers) -> Tensor:
        """What `score` needs, as a vector that adds up over batches."""

    @abstractmethod
    def score(self, sums: Tensor) -> float: ...

    def merit(self, score: float, loss: float) -> float:
        """The best epoch has the greatest. The loss says more than top-1, where a few samples decide by luck."""
        return -loss

    def classes(self, answers: Answers) -> tuple[Tensor, Tensor] | None:
        """The right classes and the logits, where answers are classes."""
        return None


class Classification(Objective):
    metric: Metric = "top1"

    def __init__(self, scores: Scores) -> None:
        self._scores = scores

    def classes(self, answers: Answers) -> tuple[Tensor, Tensor]:
        assert answers.targets is not None
        logits = self._scores.of(answers.outputs)
        if logits.ndim > 2:
            raise InputError(
                "The network gives scores for each pixel, and the data has one label for each picture.",
                "Give masks with --masks, or start from a classifier.",
            )
        return answers.targets, logits

    def losses(self, answers: Answers) -> Tensor:
        labels, logits = self.classes(answers)
        if self._scores.are_separate(answers.outputs):
            return _separate_losses(logits, labels)
        return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=_SMOOTHING)

    def sums(self, answers: Answers) -> Tensor:
        return _hits(*self.classes(answers))

    def score(self, sums: Tensor) -> float:
        return float(100 * sums[0] / sums[1])


class Segmentation(Objective):
    """Rare classes weigh more, since the mean IoU counts each class alike."""

    metric: Metric = "iou"

    def __init__(self, scores: Scores, pixels: Sequence[int], device: torch.device) -> None:
        counts = torch.tensor(pixels, dtype=torch.float64)
        shares = counts / counts.sum().clamp(min=1)
        weights = shares.clamp(min=1e-3) ** -0.25
        self._scores, self._weights = scores, (weights / (weights * shares).sum().clamp(min=_TINY)).to(device)

    def classes(self, answers: Answers) -> tuple[Tensor, Tensor]:
        assert answers.targets is not None
        logits, size = self._scores.of(answers.outputs), answers.targets.shape[1:]
        if logits.ndim != 4 or logits.shape[1] < len(self._weights):
            raise InputError(
                f"The network does not give a score for each pixel and each of the {len(self._weights)} classes.",
                "Start from a network for segmentation, and train it on these masks.",
            )
        if logits.shape[2:] != size:
            logits = functional.interpolate(logits, size, mode="bilinear")
        return answers.targets, logits

    def losses(self, answers: Answers) -> Tensor:
        labels, logits = self.classes(answers)
        known = labels.clamp(min=0)
        if self._scores.are_separate(answers.outputs):
            pixels = _separate_losses(logits, known)
        else:
            pixels = functional.cross_entropy(logits, known, reduction="none")
        return (pixels * self._weights.to(pixels.dtype)[known] * (labels != IGNORED)).mean((1, 2))

    def sums(self, answers: Answers) -> Tensor:
        labels, logits = self.classes(answers)
        given, known, counts = logits.argmax(1).flatten(), labels.clamp(min=0).flatten(), (labels != IGNORED).flatten()

        def per_class(classes: Tensor, chosen: Tensor) -> Tensor:
            return logits.new_zeros(logits.shape[1], dtype=torch.float64).index_add_(0, classes, chosen.double())

        both = per_class(known, counts & (given == known))
        return torch.cat([both, per_class(known, counts) + per_class(given, counts) - both])

    def score(self, sums: Tensor) -> float:
        both, either = sums.chunk(2)
        return float((both / either)[either > 0].mean().nan_to_num())

    def merit(self, score: float, loss: float) -> float:
        return score


class Regression(Objective):
    """Each value's error is measured in its own deviations, so that none drowns the others by its unit."""

    metric: Metric = "rmse"

    def __init__(self, scores: Scores, deviations: Sequence[float], device: torch.device) -> None:
        self._scores = scores
        self._deviations = torch.tensor([each or 1.0 for each in deviations], dtype=torch.float64, device=device)

    def _errors(self, answers: Answers) -> Tensor:
        assert answers.targets is not None
        outputs = list(answers.outputs)
        if activation := _ACTIVATIONS.get(self._scores.activation):
            outputs[self._scores.index] = activation(outputs[self._scores.index])
        values = torch.cat([each.reshape(len(each), -1) for each in outputs], 1)
        return values[:, : answers.targets.shape[1]] - answers.targets

    def losses(self, answers: Answers) -> Tensor:
        return (self._errors(answers) / self._deviations).square().mean(1).to(answers.outputs[0].dtype)

    def sums(self, answers: Answers) -> Tensor:
        return _squares(self._errors(answers))

    def score(self, sums: Tensor) -> float:
        return float((sums[0] / sums[1]).sqrt())


class Distillation(Objective):
    """The distance from a teacher's outputs: the KL divergence of softened scores, or else the squared error.

    With `labels`, that objective's loss is added and its score is the one shown.
    """

    def __init__(self, scores: Scores | None, variances: Sequence[float], labels: Objective | None) -> None:
        """`scores` is None unless the network classifies. `variances` are those of the teacher's outputs."""
        self._scores, self._variances, self._labels = scores, variances, labels
        self.metric = labels.metric if labels else "agreement" if scores else "rmse"

    def classes(self, answers: Answers) -> tuple[Tensor, Tensor] | None:
        if self._labels or not self._scores:
            return self._labels.classes(answers) if self._labels else None
        return self._scores.of(answers.taught).argmax(1), self._scores.of(answers.outputs)

    def losses(self, answers: Answers) -> Tensor:
        parts = []
        for index, (own, taught) in enumerate(zip(answers.outputs, answers.taught, strict=True)):
            if self._scores and index == self._scores.index and not self._scores.are_separate(answers.outputs):
                own, taught = (
                    (self._scores.of(each) / _TEMPERATURE).log_softmax(1) for each in (answers.outputs, answers.taught)
                )
                distance = (taught.exp() * (taught - own)).sum(1) * _TEMPERATURE**2
            elif own.is_floating_point():
                distance = (own - taught).square() / max(self._variances[index], _TINY)
            else:
                continue
            parts.append(distance.reshape(len(distance), -1).mean(1))
        losses = torch.stack(parts).sum(0)
        return losses if self._labels is None else (losses + self._labels.losses(answers)) / 2

    def sums(self, answers: Answers) -> Tensor:
        if self._labels:
            return self._labels.sums(answers)
        if classes := self.classes(answers):
            return _hits(*classes)
        pairs = zip(answers.outputs, answers.taught, strict=True)
        return torch.stack([_squares(own - taught) for own, taught in pairs if own.is_floating_point()]).sum(0)

    def score(self, sums: Tensor) -> float:
        if self._labels:
            return self._labels.score(sums)
        return float(100 * sums[0] / sums[1] if self._scores else (sums[0] / sums[1]).sqrt())


def _separate_losses(logits: Tensor, labels: Tensor) -> Tensor:
    wanted = functional.one_hot(labels, logits.shape[1]).movedim(-1, 1).to(logits.dtype)
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)


def _hits(labels: Tensor, logits: Tensor) -> Tensor:
    is_right = logits.argmax(1) == labels
    return torch.stack([is_right.sum(), torch.ones_like(is_right).sum()]).double()


def _squares(errors: Tensor) -> Tensor:
    return torch.stack([errors.double().square().sum(), torch.ones_like(errors, dtype=torch.float64).sum()])
