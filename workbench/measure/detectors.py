"""Recognizing a detector by its outputs, and decoding them to boxes with a score for each class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.errors import InputError
from workbench.measure.boxes import Boxes
from workbench.network.tensors import Array, Arrays, shape_text

# SSD's offsets are in tenths of an anchor's size, and fifths of its logarithm.
_CENTRE_UNIT, _SIZE_UNIT = 0.1, 0.2
_NO_ANCHORS = (
    "The boxes are offsets from anchors that the network does not hold, so they are compared anchor by anchor and "
    "none is suppressed. Give the anchors on the Data page, or with `workbench data PROJECT --anchors FILE.npy`."
)


@dataclass(frozen=True)
class Decoder:
    # From one sample's outputs and the least score.
    decode: Callable[[Arrays, float], Boxes]
    is_suppressed: bool = False  # By the network itself.
    warning: str = ""


def decoder_for(outputs: Arrays, anchors: Array | None) -> Decoder | None:
    """From the fp32 network's outputs for one sample. None if they are not a detector's."""
    floats = {name: array for name, array in outputs.items() if array.dtype.kind == "f"}
    if decoder := _listed(outputs):
        return decoder
    tables = {
        name: _table(array) for name, array in floats.items() if array.ndim > 1 and np.squeeze(array).ndim in (1, 2)
    }
    for boxes in (name for name, table in tables.items() if table.shape[1] == 4):
        others = [name for name, table in tables.items() if name != boxes and len(table) == len(tables[boxes]) > 4]
        if others:
            scores = min(others, key=lambda name: (not _are_shares(tables[name]), tables[name].shape[1] == 10))
            return _ssd(boxes, scores, tables, anchors)
    first = next(iter(tables), None)
    return None if first is None or outputs[first].ndim < 3 else _yolo(first, outputs[first])


def _table(array: Array) -> Array:
    """A row for each box."""
    table = np.squeeze(array).astype(np.float32)
    table = table.reshape(-1, 1) if table.ndim < 2 else table
    return table if len(table) >= table.shape[1] else table.T


def _are_shares(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1 + 1e-3)).all())


def _corners(centred: Array) -> Array:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def _best(corners: Array, scores: Array, least: float) -> Boxes:
    boxes = Boxes(corners, scores.max(axis=1), scores.argmax(axis=1))
    return boxes.take(np.flatnonzero(boxes.scores >= least))


def _listed(outputs: Arrays) -> Decoder | None:
    """Boxes, scores and classes, each a list of what the network found."""
    boxes = next((name for name, array in outputs.items() if array.ndim > 1 and array.shape[-1] == 4), None)
    lists = [name for name, array in outputs.items() if boxes and array.shape == outputs[boxes].shape[:-1]]
    scores = next((name for name in lists if "score" in name.lower()), None)
    scores = scores or next((n for n in lists if outputs[n].dtype.kind == "f" and _are_shares(outputs[n])), None)
    classes = next((name for name in lists if name != scores), None)
    if boxes is None or scores is None or classes is None:
        return None

    def decode(found: Arrays, least: float) -> Boxes:
        listed = Boxes(found[boxes].reshape(-1, 4), found[scores].ravel(), found[classes].ravel())
        return listed.take(np.flatnonzero(listed.scores >= least))

    return Decoder(decode, is_suppressed=True)


def _ssd(boxes: str, scores: str, tables: Arrays, anchors: Array | None) -> Decoder:
    """Boxes in one output and scores in another. Where the scores add up to 1, the first is the background's."""
    example, are_logits = tables[boxes], not _are_shares(tables[scores])
    has_background = tables[scores].shape[1] > 1 and (
        are_logits or np.allclose(tables[scores].sum(axis=1), 1, atol=1e-2)
    )
    are_corners = anchors is None and (example[:, 2:] >= example[:, :2]).mean() > 0.99
    are_offsets = anchors is not None or (not are_corners and (example[:, 2:] < 0).any())
    if anchors is not None and anchors.shape != example.shape:
        raise InputError(
            f"The anchors have shape {shape_text(anchors.shape)}, but the network gives {len(example)} boxes.",
            "Save a row for each box: the x and y of its anchor's centre, its width and its height.",
        )
    # With no anchors known, each gets a place of its own.
    places = np.array([10.0 * np.arange(len(example)), *np.ones((3, len(example)))]).T if anchors is None else anchors

    def decode(found: Arrays, least: float) -> Boxes:
        where, shares = _table(found[boxes]), _table(found[scores])
        if are_logits:
            powers = np.exp((shares - shares.max(axis=1, keepdims=True) * has_background).clip(max=60))
            shares = powers / (powers.sum(axis=1, keepdims=True) if has_background else powers + 1)
        if are_offsets:
            centres = places[:, :2] + where[:, :2] * _CENTRE_UNIT * places[:, 2:]
            where = np.hstack([centres, places[:, 2:] * np.exp((where[:, 2:] * _SIZE_UNIT).clip(max=20))])
        return _best(where if are_corners else _corners(where), shares[:, int(has_background) :], least)

    return Decoder(decode, warning=_NO_ANCHORS if are_offsets and anchors is None else "")


def _yolo(name: str, output: Array) -> Decoder | None:
    """One output: centre and size, an objectness up to YOLOv7, then class scores, and perhaps a mask's numbers."""
    table = _table(output)
    if table.shape[1] < 5 or (table[:, 2:4] < 0).mean() > 0.01 or not _are_shares(table[:, 4]):
        return None
    if table.shape[1] == 6 and not (table[:, 5] % 1).any() and (np.diff(table[:, 4]) <= 0).all():
        # From YOLOv10 on: corners, score and class, the best first.
        def chosen(found: Arrays, least: float) -> Boxes:
            rows = _table(found[name])
            return Boxes(rows[:, :4], rows[:, 4], rows[:, 5]).take(np.flatnonzero(rows[:, 4] >= least))

        return Decoder(chosen, is_suppressed=True)
    end = next((column for column in range(4, table.shape[1]) if not _are_shares(table[:, column])), table.shape[1])
    # With an objectness, a box of background still leans to some class. Those networks put the boxes' axis first.
    has_objectness = end > 5 and output.shape[-1] == table.shape[1] and np.median(table[:, 5:end].max(axis=1)) > 0.01

    def decode(found: Arrays, least: float) -> Boxes:
        rows = _table(found[name])
        return _best(_corners(rows[:, :4]), rows[:, 5:end] * rows[:, 4:5] if has_objectness else rows[:, 4:end], least)

    return Decoder(decode)
