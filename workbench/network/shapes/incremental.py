"""Inferring shapes only as far as an edit changes them, for many edits in a row."""

from collections.abc import Iterable

import onnx_ir as ir

from workbench.network.graph import outer_operands, shape_of, subgraphs_of
from workbench.network.shapes.inference import infer_afresh, is_made_up
from workbench.network.tensors import Dimension

_READS_ONLY_THE_SHAPE = ("Shape", "Size")


class IncrementalInference:
    """An open size that gets no name from the network is left unnamed, so infer the whole after the last edit."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._owners = {graph: node for node in model.graph.all_nodes() for graph in subgraphs_of(node)}

    def spread(self, new: Iterable[ir.Node]) -> None:
        """Infer these nodes, then the readers of each tensor that has changed, and so on."""
        wave = list(new)
        while wave:
            changed = [value for node in wave for value in self._infer(node)]
            readers = [node for value in changed for node in value.consumers()]
            owners = [self._owners[v.graph] for v in changed if v.is_graph_output() and v.graph in self._owners]
            wave = list(dict.fromkeys((*readers, *owners)))

    def _infer(self, node: ir.Node) -> list[ir.Value]:
        """Returns the results that may have changed."""
        nodes = _with_size_arithmetic(node)
        made = {value for each in nodes for value in each.outputs}
        read = dict.fromkeys(value for each in nodes for value in outer_operands(each) if value not in made)
        view = ir.GraphView(
            [value for value in read if not value.is_initializer()],
            [value for value in node.outputs if value.name],
            nodes=nodes,
            initializers=[value for value in read if value.is_initializer()],
            opset_imports=self._model.opset_imports,
            name="part",
        )
        may_call = node.op_identifier() in self._model.functions or subgraphs_of(node)
        functions = list(self._model.functions.values()) if may_call else []
        part = ir.Model(view.clone(), ir_version=self._model.ir_version, functions=functions)
        infer_afresh(part, keep_declared=True)
        changed = []
        for value, found in zip(node.outputs, part.graph[-1].outputs, strict=True):
            if (value.type, _sizes(value)) != (found.type, sizes := _sizes(found)):
                value.type, value.shape = found.type, None if sizes is None else ir.Shape(sizes)
                changed.append(value)
            elif _may_hold_sizes(value):
                changed.append(value)
        return changed


def _sizes(value: ir.Value) -> list[Dimension] | None:
    """Without the names that inference makes up, which are the same in every part."""
    return None if (shape := shape_of(value)) is None else [None if is_made_up(size) else size for size in shape]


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
