"""The workbench's own suppression, as one operation with results of a fixed size.

Its standard operators suppress each class by itself, scatter the survivors and take the best of those. One list of
all classes, best first, gives the same boxes, and can stop as soon as it has enough.
"""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.compiler.ir.expressions import INT64, Expression, call
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import INTEGERS, Layer, Rule
from workbench.compiler.lower.operators.selection import gather_along
from workbench.compiler.lower.ranges import known_shape
from workbench.network.graph import set_source_layers, source_layers
from workbench.network.shapes.extents import is_open, largest
from workbench.network.shapes.inference import infer_shapes
from workbench.network.suppression import SUPPRESS, inlined_suppressions


def fuse_suppressions(model: ir.Model) -> None:
    found = list(inlined_suppressions(model.graph))
    for each in found:
        operands = each.corners, each.scores, each.classes, each.overlap
        node = ir.node(SUPPRESS, operands, num_outputs=2, name=each.top.name)
        set_source_layers(node, source_layers(each.top))
        ir.convenience.replace_nodes_and_values(
            model.graph, each.top, [each.top], [node], each.top.outputs, node.outputs
        )
        # ONNX's TopK knows no size of its result where the number of boxes has a range.
        if (shape := known_shape(each.scores)) and not is_open(shape[0]):
            for value in node.outputs:
                value.shape = ir.Shape([shape[0], each.most])
    if found:
        RemoveUnusedNodesPass()(model)
        infer_shapes(model)


def _suppress(layer: Layer) -> list[Tensor]:
    def score_or_zero(place: Expression, score: Expression) -> Expression:
        return call("where", call("less", place, 0), 0, score)

    def at_largest(x: Tensor) -> Tensor:
        """Where the number of boxes has a range, those that a run lacks score 0."""
        shape = x.shape[0], largest(x.shape[1]), *x.shape[2:]
        return layer.builder.stored(x.padded([0] * x.rank, shape), range(x.rank)) if is_open(x.shape[1]) else x

    scores, output = layer.builder.stored(layer.input(1)), layer.builder.allocate(layer.names, layer.shape, INT64)
    operands = at_largest(layer.input(0)), at_largest(scores), at_largest(layer.input(2, INTEGERS))
    (kept,) = layer.builder.emit(Suppress(layer.names, (output,), *operands, layer.input(3).reshaped(())))
    places = layer.combined(lambda place: call("max", place, 0), kept, dtype=INT64)
    return [layer.combined(score_or_zero, kept, gather_along(layer, scores, 1, places)), places]


RULES: dict[str, Rule] = {SUPPRESS: _suppress}
