"""Incremental shape inference: after an edit, infer only the nodes whose operands have changed.

When one answer replaces 500 layers, each needs the shape that the one before it now gives, and inferring the whole
network 500 times would take quadratic time. Here each new node is inferred alone, and then the readers of each result
that changed, until nothing does. Open sizes get no generated names, so infer the whole network after the last edit.
"""

from collections.abc import Iterable

import onnx_ir as ir

from workbench.network.graph import outer_operands, shape_of, subgraphs_of
from workbench.network.isolate import extract
from workbench.network.shapes.inference import is_anonymous, reinfer_shapes
from workbench.network.tensors import Dimension

_READS_ONLY_THE_SHAPE = ("Shape", "Size")


class IncrementalInference:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._owners = {graph: node for node in model.graph.all_nodes() for graph in subgraphs_of(node)}

    def propagate(self, new: Iterable[ir.Node]) -> None:
        """Infer these nodes, then the readers of each tensor that has changed, and so on."""
        pending = list(new)
        while pending:
            changed = [value for node in pending for value in self._infer(node)]
            readers = [node for value in changed for node in value.consumers()]
            owners = [self._owners[v.graph] for v in changed if v.is_graph_output() and v.graph in self._owners]
            pending = list(dict.fromkeys((*readers, *owners)))

    def _infer(self, node: ir.Node) -> list[ir.Value]:
        """Returns the results that may have changed."""
        part = extract(self._model, _with_size_arithmetic(node), [value for value in node.outputs if value.name])
        reinfer_shapes(part, keep_declared=True)
        changed = []
        for value, found in zip(node.outputs, part.graph[-1].outputs, strict=True):
            if (value.type, _sizes(value)) != (found.type, sizes := _sizes(found)):
                value.type, value.shape = found.type, None if sizes is None else ir.Shape(sizes)
                changed.append(value)
            elif _may_hold_sizes(value):
                changed.append(value)
        return changed


def _sizes(value: ir.Value) -> list[Dimension] | None:
    """Without the names that inference generates, which are the same in every part."""
    return None if (shape := shape_of(value)) is None else [None if is_anonymous(size) else size for size in shape]


def _may_hold_sizes(value: ir.Value) -> bool:
    is_whole = value.dtype in (ir.DataType.INT32, ir.DataType.INT64)
    return is_whole and value.shape is not None and value.shape.rank() <= 1


def _with_size_arithmetic(last: ir.Node) -> list[ir.Node]:
    """In order, with the constants that it reads and the nodes that compute sizes for it, as for a Reshape."""
    ordered: dict[ir.Node, None] = {}
    waiting = [last]
    while waiting:
        node = waiting[-1]
        earlier = [
            maker
            for value in (() if node.op_type in _READS_ONLY_THE_SHAPE else outer_operands(node))
            if (maker := value.producer()) and maker not in ordered
            if maker.op_type == "Constant" or _may_hold_sizes(value)
        ]
        waiting += earlier
        if not earlier:
            ordered[waiting.pop()] = None
    return list(ordered)
