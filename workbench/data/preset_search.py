"""Finding the preset that fits a classifier's labels.

The network answers for some labelled pictures under each preset. After each round, a preset that is worse than the best
by more than luck explains is dropped. Many networks do as well under several, so the commonest of those left is taken.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.data.class_order import Labelling
from workbench.data.questions import Choice, Question
from workbench.network.tensors import Array
from workbench_resources.bundle.pictures import PictureInput

_ROUND, _ENOUGH, _MOST_TRIED = 16, 64, 128
# Below this kappa, the best preset may only be the least wrong.
_FITS = 0.45
_LARGE_SIDE = 128
_IN_SHORT = {
    "imagenet": "the centre, with ImageNet's mean and deviation, as in torchvision and timm",
    "unit": "values from 0 to 1",
    "signed": "values from -1 to 1, as in many networks from TensorFlow",
    "caffe": "the centre, as BGR, minus Caffe's mean",
    "yolo": "between grey bars, with values from 0 to 1",
    "none": "values from 0 to 255",
}


@dataclass(frozen=True)
class PresetScore:
    name: str
    right: int
    tried: int
    fits: bool


def likely_presets(picture: PictureInput, *, finds_boxes: bool) -> list[str]:
    """Those that such an input can take, the commonest first."""
    if picture.channels == 1:
        return ["unit", "signed", "none"]
    if finds_boxes:
        return ["yolo", "unit", "signed", "imagenet", "none", "caffe"]
    is_large = (picture.height or _LARGE_SIDE) >= _LARGE_SIDE
    return (
        ["imagenet", "unit", "signed", "caffe", "none"] if is_large else ["unit", "signed", "imagenet", "none", "caffe"]
    )


def rank_presets(
    names: Sequence[str], labelling: Labelling, answers: Callable[[str, Sequence[int]], Array]
) -> list[PresetScore]:
    """The one to take first. `answers` gives the network's best classes under one of the `names`."""
    numberings = [*labelling.stated, *labelling.conventions]
    if not numberings:
        return []
    left, fits, trial = list(names), {}, labelling.trial[:_MOST_TRIED]
    for end in range(_ROUND, len(trial) + _ROUND, _ROUND):
        hits = {}
        for name in left:
            tried = trial[:end]
            given = answers(name, tried)
            # A preset can fit labels whose order is still in doubt.
            possible = [*numberings, *labelling.suggested(tried, given)]
            numbering = max(possible, key=lambda each: labelling.hits(each, tried, given).sum())
            hits[name] = labelling.hits(numbering, tried, given)
            fits[name] = PresetScore(
                name, int(hits[name].sum()), len(tried), labelling.kappa(numbering, tried, given) >= _FITS
            )
        best = max(hits.values(), key=np.sum)
        left = [name for name in left if not _is_worse(hits[name], best)]
        is_ahead = len(left) == 1 or (end >= _ENOUGH and fits[left[0]].right == best.sum())
        is_hopeless = end >= _ENOUGH and best.mean() < _FITS / 2
        if is_hopeless or (is_ahead and fits[left[0]].fits):
            break
    first = next((name for name in left if fits[name].fits), None)
    return sorted(fits.values(), key=lambda fit: (fit.name != first, -fit.right / fit.tried))


def _is_worse(hits: Array, best: Array) -> bool:
    """McNemar's test, on the samples where the two differ."""
    lost, won = int((best & ~hits).sum()), int((hits & ~best).sum())
    return bool(lost - won > 2 * np.sqrt(lost + won))


def preset_choices(names: Sequence[str]) -> list[Choice]:
    return [Choice(title=f"{name}: {_IN_SHORT[name]}", settings={"preprocess": name}) for name in names]


def preset_question(names: Sequence[str], fits: Sequence[PresetScore]) -> Question:
    best = f"No preset fits the labels: the best gets {fits[0].right} of {fits[0].tried} right" if fits else ""
    return Question.of(
        "How were the pictures prepared in training?",
        f"The network does not say which preprocessing its pictures need. {best or 'No labels show it'}.",
        preset_choices([fit.name for fit in fits] or names),
        "Each setting of a preset can be changed as well.",
    )
