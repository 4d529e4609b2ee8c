"""Judging a preset by a classifier's scores for pictures of classes that it does not know. A row is one picture's."""

import numpy as np
from PIL import Image

from workbench.network.tensors import Array

_FAINT, _CLEARLY_MORE = 0.15, 4
_SATURATED = 0.95  # The mean probability of the best class.


def probes() -> list[Image.Image]:
    """Pictures that differ widely in colour and grain, as the user's need not."""
    generator = np.random.default_rng(0)
    blocks = (generator.uniform(-1, 2, (cells, cells, 3)).clip(0, 1) for cells in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32))
    return [Image.fromarray((255 * each).astype(np.uint8)).resize((224, 224), Image.Resampling.BOX) for each in blocks]


def takes_bytes(on_scaled: Array, on_bytes: Array) -> bool:
    """Whether the network was trained on pixels from 0 to 255, from its scores on the probes in both ranges.

    To such a network all scaled pictures look black, and its scores hardly move. Their tiny differences can still
    separate the classes, but are too small to learn from. A network that bytes saturate does not take them either.
    """
    scaled, raw = _logits(on_scaled), _logits(on_bytes)
    is_saturated = np.mean(1 / np.exp(raw - raw.max(1, keepdims=True)).sum(1)) > _SATURATED
    return not is_saturated and _response(scaled) < min(_FAINT, _response(raw) / _CLEARLY_MORE)


def separation(scores: Array, classes: Array) -> float:
    """The share of samples that lie nearest to the mean of the others of their own class."""
    scores = _logits(scores)
    scores -= scores.mean(0)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-30
    present, own = np.unique(classes, return_inverse=True)
    is_member = own[:, None] == np.arange(len(present))
    alike = scores @ scores.T
    np.fill_diagonal(alike, 0)
    return float(np.mean((alike @ is_member / np.maximum(is_member.sum(0) - is_member, 1)).argmax(1) == own))


def _response(logits: Array) -> float:
    """How much the scores differ between pictures, over what they have in common."""
    return float(logits.std(0).mean() / (logits.mean(0).std() + 1e-30))


def _logits(scores: Array) -> Array:
    if scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=1e-2):
        scores = np.log(scores + 1e-30)
    return np.asarray(np.nan_to_num(scores - scores.mean(1, keepdims=True)))
