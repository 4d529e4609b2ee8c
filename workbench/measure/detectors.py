"""Recognizing a detector's layout from its outputs for one sample, so that its boxes can be decoded and compared.

Outputs of 3000 × 4 and 3000 × 21 are an SSD's boxes and scores, and one of 84 × 8400 is YOLO's. Boxes with lists of
scores and classes beside them have been suppressed already. Outputs that fit none of these are not read as boxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.measure.box_formats import box_format_of
from workbench.measure.judging import BoxFormat
from workbench.network.suppression import suppressed_classes
from workbench.network.tensors import Array, Arrays, shape_text
from workbench_resources.bundle.boxes import Boxes, Layout, table_of

_NO_ANCHORS = (
    "The boxes are offsets from anchors that the network does not hold, so they are compared anchor by anchor and "
    "none is suppressed. Give the anchors on the Data page, or with `workbench data PROJECT --anchors FILE.npy`."
)


@dataclass(frozen=True)
class Decoder:
    layout: Layout
    anchors: Array | None = None

    @property
    def warning(self) -> str:
        return _NO_ANCHORS if self.layout.are_offsets and self.anchors is None else ""

    def decode(self, outputs: Arrays, least: float) -> Boxes:
        return self.layout.decode(outputs, least, self.anchors)


def decoder_for(outputs: Arrays, anchors: Array | None, network: ir.Model, box_format: BoxFormat) -> Decoder | None:
    """From the fp32 network's outputs for one sample. None if they are not a detector's."""
    if (layout := layout_of(outputs, anchors)) is None:
        return None
    if layout.is_suppressed and suppressed_classes(network):  # The project's format was that of the boxes before.
        box_format = "corners"
    if box_format == "auto" and layout.is_suppressed:
        box_format = listed_format(layout, [outputs], network)
    if box_format != "auto" and not layout.are_offsets:
        layout = replace(layout, box_format=box_format)
    return Decoder(layout, anchors if layout.kind == "ssd" else None)


def listed_format(layout: Layout, examples: Sequence[Arrays], network: ir.Model) -> BoxFormat:
    """Of a detector that suppresses its boxes itself. Rows that only pad its list have no score."""
    found = [boxes[scores > 0] for boxes, scores, _ in map(layout.listed, examples)]
    return box_format_of(np.concatenate(found), layout.boxes, network)


def layout_of(outputs: Arrays, anchors: Array | None) -> Layout | None:
    floats = {name: array for name, array in outputs.items() if array.dtype.kind == "f"}
    if layout := _listed(outputs):
        return layout
    tables = {
        name: table_of(array) for name, array in floats.items() if array.ndim > 1 and np.squeeze(array).ndim in (1, 2)
    }
    for boxes in (name for name, table in tables.items() if table.shape[1] == 4):
        others = [name for name, table in tables.items() if name != boxes and len(table) == len(tables[boxes]) > 4]
        if others:
            scores = min(others, key=lambda name: (not _are_shares(tables[name]), tables[name].shape[1] == 10))
            return _ssd(boxes, scores, tables, anchors)
    first = next(iter(tables), None)
    return None if first is None or outputs[first].ndim < 3 else _yolo(first, outputs[first])


def _are_shares(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1 + 1e-3)).all())


def _listed(outputs: Arrays) -> Layout | None:
    boxes = next((name for name, array in outputs.items() if array.ndim > 1 and array.shape[-1] == 4), None)
    lists = [name for name, array in outputs.items() if boxes and array.shape == outputs[boxes].shape[:-1]]
    scores = next((name for name in lists if "score" in name.lower()), None)
    scores = scores or next((n for n in lists if outputs[n].dtype.kind == "f" and _are_shares(outputs[n])), None)
    classes = next((name for name in lists if name != scores), None)
    if boxes is None or scores is None or classes is None:
        return None
    return Layout("listed", boxes, scores, classes)


def _are_for_sigmoids(logits: Array) -> bool:
    """Most boxes hold nothing. A softmax then favours its background, and a sigmoid for each class is far below 0.

    Logarithms of probabilities can be as low, but their powers add up to 1.
    """
    return bool(np.median(np.logaddexp.reduce(logits.astype(float), axis=1)) < -0.1)


def _ssd(boxes: str, scores: str, tables: Arrays, anchors: Array | None) -> Layout:
    """Where the scores add up to 1, the first is the background's."""
    example, are_logits = tables[boxes], not _are_shares(tables[scores])
    has_background = tables[scores].shape[1] > 1 and (
        not _are_for_sigmoids(tables[scores]) if are_logits else np.allclose(tables[scores].sum(axis=1), 1, atol=1e-2)
    )
    are_corners = anchors is None and bool((example[:, 2:] >= example[:, :2]).mean() > 0.99)
    if anchors is not None and anchors.shape != example.shape:
        raise InputError(
            f"The anchors have shape {shape_text(anchors.shape)}, but the network gives {len(example)} boxes.",
            "Save a row for each box: the x and y of its anchor's centre, its width and its height.",
        )
    return Layout(
        "ssd",
        boxes,
        scores,
        box_format="corners" if are_corners else "centre",
        are_offsets=anchors is not None or (not are_corners and bool((example[:, 2:] < 0).any())),
        are_logits=are_logits,
        has_background=has_background,
    )


def _yolo(name: str, output: Array) -> Layout | None:
    """One output: centre and size, an objectness up to YOLOv7, then class scores, and perhaps a mask's numbers."""
    table = table_of(output)
    if table.shape[1] < 5 or (table[:, 2:4] < 0).mean() > 0.01 or not _are_shares(table[:, 4]):
        return None
    if table.shape[1] == 6 and not (table[:, 5] % 1).any() and (np.diff(table[:, 4]) <= 0).all():
        return Layout("ranked", name)  # From YOLOv10 on.
    end = next((column for column in range(4, table.shape[1]) if not _are_shares(table[:, column])), table.shape[1])
    # With an objectness, a box of background still leans to some class. Those networks put the boxes' axis first.
    has_objectness = end > 5 and output.shape[-1] == table.shape[1] and np.median(table[:, 5:end].max(axis=1)) > 0.01
    return Layout("yolo", name, has_objectness=bool(has_objectness), end=end)
