"""The layer `Suppress`: non-maximum suppression with results of a fixed size.

It takes each box's corners, its best score and that score's class. It gives the scores and the places of the `most`
best boxes that survive, and a score of 0 where fewer do. It is a local function of standard operators, all of which
mean the same in every opset from 13 on.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx_ir as ir

from workbench.network.graph import OWN_DOMAIN, constant_of, operand

SUPPRESS, SUPPRESS_OPSET = "Suppress", 13
# In a model's metadata: how many classes its suppression tells apart, and whether it left out a background.
_CLASSES = "workbench.suppressed_classes"
_FUNCTION = """<domain: "{domain}", opset_import: ["": {opset}]>
Suppress (corners, scores, classes, every_class, most, overlap) => (kept, places) {{
    zero = Constant<value_float=0.0>()
    second = Constant<value_ints=[1]>()
    sample_and_box = Constant<value_ints=[0, 2]>()
    class_row = Unsqueeze(classes, second)
    score_row = Unsqueeze(scores, second)
    is_own = Equal(class_row, every_class)
    by_class = Where(is_own, score_row, zero)
    picked = NonMaxSuppression(corners, by_class, most, overlap, zero)
    cells = Gather<axis=1>(picked, sample_and_box)
    picked_scores = GatherND(scores, cells)
    nothing = Min(scores, zero)
    survivors = ScatterND(nothing, cells, picked_scores)
    kept, places = TopK<axis=1>(survivors, most)
}}"""
_CHAIN = (("ScatterND", 0), ("Gather", 1), ("NonMaxSuppression", 0), ("Where", 1), ("Equal", 0), ("Unsqueeze", 0))


@dataclass(frozen=True)
class Suppression:
    """A `Suppress` whose function has been inlined. `top` is its last node."""

    top: ir.Node
    corners: ir.Value
    scores: ir.Value
    classes: ir.Value
    overlap: ir.Value
    most: int


def define_suppress(model: ir.Model, classes: int, *, has_background: bool) -> None:
    text = _FUNCTION.format(domain=OWN_DOMAIN, opset=model.opset_imports[""])
    function = ir.serde.deserialize_function(onnx.parser.parse_function(text))
    for node in function:
        node.name = node.outputs[0].name
    model.functions[function.identifier()], model.opset_imports[OWN_DOMAIN] = function, 1
    model.metadata_props[_CLASSES] = json.dumps([classes, has_background])


def suppressed_classes(model: ir.Model) -> tuple[int, bool] | None:
    """Of a network that has had suppression added: its number of classes, and whether a background was left out."""
    match model.metadata_props.get(_CLASSES, "").strip("[]").split(", "):
        case [classes, has_background] if classes.isdecimal():
            return int(classes), has_background == "true"
    return None


def _producer(value: ir.Value | None) -> ir.Node | None:
    """In 16 bits, a Cast widens what NonMaxSuppression reads."""
    node = value.producer() if value else None
    is_widening = node is not None and node.op_type == "Cast" and node.outputs[0].dtype == ir.DataType.FLOAT
    return _producer(node.inputs[0]) if node is not None and is_widening else node


def inlined_suppressions(graph: ir.Graph) -> Iterator[Suppression]:
    """They are found by their structure, so also in a network that was saved as plain ONNX."""
    for top in [node for node in graph if node.op_type == "TopK" and node.attributes.get_int("axis") == 1]:
        chain = [top]
        for op, index in _CHAIN:
            source = _producer(operand(chain[-1], index))
            chain += [source] if source is not None and source.op_type == op else []
        if len(chain) <= len(_CHAIN) or len(chain[3].inputs) < 5 or chain[3].attributes.get_int("center_point_box"):
            continue
        row = value.producer() if (value := chain[4].inputs[1]) else None
        (corners, _, most, overlap, least), scores, classes = chain[3].inputs, row and row.inputs[0], chain[6].inputs[0]
        is_ours, count = most is top.inputs[1] and constant_of(least) == 0, constant_of(most)
        if is_ours and count is not None and corners and scores and classes and overlap:
            yield Suppression(top, corners, scores, classes, overlap, int(count.item()))
