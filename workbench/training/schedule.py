"""How long a run is and how fast it learns, where the user has not said.

There are four cases. A head alone learns from features that are computed once, so its steps cost nothing, and it gets
many. A network that knows its task is adjusted gently, at a rate in proportion to the size of its weights. One whose
general features are transferred to a new task needs a higher rate in its last layers, which knew the old one, and a
lower one in its first. One that knows nothing of use learns anew, which takes a high rate and more steps.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from workbench.training.settings import TrainingSettings

Regime = Literal["head", "adjust", "transfer", "anew"]


@dataclass(frozen=True)
class _Usual:
    batch_size: int  # For a few hundred samples. More samples get larger batches.
    steps: int
    fewest_epochs: int
    most_epochs: int


_USUAL: dict[Regime, _Usual] = {
    "head": _Usual(batch_size=32, steps=400, fewest_epochs=10, most_epochs=50),
    "adjust": _Usual(batch_size=16, steps=120, fewest_epochs=5, most_epochs=20),
    "transfer": _Usual(batch_size=16, steps=240, fewest_epochs=5, most_epochs=30),
    "anew": _Usual(batch_size=16, steps=1500, fewest_epochs=15, most_epochs=200),
}
_LARGEST_BATCH, _STEPS_OF_AN_EPOCH = 128, 100
_WARM_UP, _LAST_SHARE = 0.1, 0.01

_ANEW_RATE = 3e-3
# Adam moves each weight by about its rate in a step. This is that move as a share of a typical weight.
_SHARES_OF_A_WEIGHT = {"adjust": 0.004, "transfer": 0.012}
# Layer-wise decay: the rate halves with each quarter of the layers towards the input, and again for the first layer.
_STAGES, _DECAY, _HEAD_FACTOR = 4, 0.5, 3.0
# Nothing puts the activations' scale right again where batch normalization has been folded into the weights.
_WITHOUT_BATCH_NORM = 0.5
# How far a step may move a score, when it moves every weight of the head the same way.
_SCORE_STEP, _SCORE_STEP_IF_FITTED = 0.5, 0.05


def usual_batch_size(regime: Regime, samples: int) -> int:
    size = _USUAL[regime].batch_size
    while size < _LARGEST_BATCH and samples >= 2 * size * _STEPS_OF_AN_EPOCH:
        size *= 2
    return min(size, samples)


def usual_epochs(regime: Regime, steps_of_an_epoch: int) -> int:
    usual = _USUAL[regime]
    return min(max(math.ceil(usual.steps / steps_of_an_epoch), usual.fewest_epochs), usual.most_epochs)


def usual_patience(epochs: int) -> int:
    """Long enough for the falling rate to bring its gain."""
    return max(5, epochs // 2)


def rate_for_head(feature_sum: float, *, is_fitted: bool) -> float:
    """`feature_sum` is the sum of the magnitudes of the features that one score reads."""
    return (_SCORE_STEP_IF_FITTED if is_fitted else _SCORE_STEP) / max(feature_sum, 1.0)


def rate_for_layers(regime: Regime, typical_weight: float, *, has_folded_batch_norm: bool) -> float:
    rate = _ANEW_RATE if regime == "anew" else min(_SHARES_OF_A_WEIGHT[regime] * typical_weight, _ANEW_RATE)
    return rate * _WITHOUT_BATCH_NORM if has_folded_batch_norm else rate


def transfer_factors(
    is_matrix: Mapping[str, bool], head: Collection[str], trained: Collection[str]
) -> dict[str, float]:
    """For each trained weight, the multiple of the rate. `is_matrix` has all the weights, in the order of the layers.

    A bias or a normalization goes with the matrix before it. The last layers that are trained get the whole rate.
    """
    body = [name for name in is_matrix if name not in head]
    depths = [max(count - 1, 0) for count in accumulate(int(is_matrix[name]) for name in body)]
    stages = {
        name: math.ceil(_STAGES * depth / max(depths[-1], 1))
        for name, depth in zip(body, depths, strict=True)
        if name in trained
    }
    last = max(stages.values(), default=0)
    return {name: _DECAY ** (last - stages[name]) if name in stages else _HEAD_FACTOR for name in trained}


def rate_at(settings: TrainingSettings, step: int, steps: int) -> float:
    """The rate rises in a line for a tenth of the run, and then falls along a cosine."""
    assert settings.learning_rate is not None
    rising = max(round(_WARM_UP * steps), 1)
    if step < rising:
        return settings.learning_rate * (step + 1) / rising
    falling = (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    return settings.learning_rate * (_LAST_SHARE + (1 - _LAST_SHARE) * falling)
