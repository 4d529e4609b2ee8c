"""The evidence for added suppression: the new layers against the NumPy code with which bundles decode and suppress.

A detector finds nothing in noise, which would show no fault. So the new layers run alone, on the boxes that the network
gives for a random input, with made-up scores.
"""

import numpy as np
import onnx_ir as ir

from workbench.base.formatting import count
from workbench.network.graph import inputs_of, name_of, signature_of
from workbench.network.isolate import extract
from workbench.network.reference.interpreter import NodeInterpreter
from workbench.network.tensors import Array, Arrays, random_inputs
from workbench.repair.add_suppression import layout_and_anchors
from workbench.repair.comparison import compare
from workbench.repair.edits import AddSuppression, Evidence
from workbench_resources.bundle.boxes import Layout, suppressed

_TRIALS = 4
_AGAINST = "decoding and suppression in NumPy, with made-up scores"
_FORMATS = {
    "corners": "corners",
    "corners-yx": "corners with y first",
    "centre": "centres with sizes",
    "corner-size": "corners with sizes",
}


def compare_suppression(before: ir.Model, after: ir.Model, edit: AddSuppression, tolerance: float) -> Evidence:
    (layout, anchors), batch = layout_and_anchors(edit), signature_of(before).fixed_batch or 1
    raw = NodeInterpreter(before).run(random_inputs(inputs_of(before), batch))
    last = max(index for index, node in enumerate(after.graph) if not raw.keys().isdisjoint(map(name_of, node.outputs)))
    head = NodeInterpreter(extract(after, list(after.graph)[last + 1 :], after.graph.outputs[:4]))
    pairs: list[tuple[Array, Array]] = []
    for seed in range(_TRIALS):
        given = _with_made_up_scores(raw, layout, np.random.default_rng(seed))
        corners, scores, classes, counts = (array[0] for array in head.run(given).values())
        first = given if batch == 1 else {name: array[:1] for name, array in given.items()}
        wanted = suppressed(layout.decode(first, edit.min_score, anchors), edit.overlap)
        rows = min(len(wanted), len(scores))
        pairs += [(wanted.corners[:rows], corners[:rows]), (wanted.scores[:rows], scores[:rows])]
        pairs += [(wanted.classes[:rows], classes[:rows]), (np.asarray(rows), np.asarray(counts))]
    return compare(pairs, f"{_AGAINST}. Both read {_reading(layout)}", _TRIALS, tolerance)


def _reading(layout: Layout) -> str:
    """The two sides share it, so only the user can see that it is wrong."""
    boxes = "offsets from the anchors" if layout.are_offsets else _FORMATS[layout.box_format]
    if layout.kind != "ssd":
        classes = count(layout.end - 4 - layout.has_objectness, "class", "classes")
        return f"'{layout.boxes}' as {boxes}{', an objectness' * layout.has_objectness} and {classes}"
    function = "a softmax" if layout.has_background else "sigmoids"
    scores = f"logits for {function}" if layout.are_logits else "probabilities"
    background = "the background first" if layout.has_background else "no background"
    return f"'{layout.boxes}' as {boxes}, and '{layout.scores}' as {scores} with {background}"


def _with_made_up_scores(raw: Arrays, layout: Layout, generator: np.random.Generator) -> Arrays:
    """At most 200 boxes score, so that their scores lie too far apart for rounding to reorder them."""
    name = layout.scores or layout.boxes
    array = raw[name].copy()
    sizes = [size for size in array.shape[array.ndim > 2 :] if size > 1]
    rows, columns = [*sizes, 1][:2]
    table = array.reshape(-1, rows, columns)
    table = table if rows >= columns else table.transpose(0, 2, 1)
    scores = (
        table[..., int(layout.has_background) :]
        if layout.scores
        else table[..., 4 + layout.has_objectness : layout.end]
    )
    chosen = generator.permutation(table.shape[1])[:200]
    shares = np.linspace(0.02, 0.98, len(chosen))
    if layout.are_logits:
        table[:], scores[:], shares = 0, -30, np.log(shares / (1 - shares))
    else:
        scores[:] = 0
    if layout.has_objectness:
        table[..., 4], shares = 0.99, shares / 0.99
    scores[:, chosen, generator.integers(0, min(3, scores.shape[2]), len(chosen))] = shares
    return raw | {name: array}
