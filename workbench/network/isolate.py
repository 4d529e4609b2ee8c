"""Copying one layer, or a few, into a network of their own, to run, convert or infer them alone."""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass

from workbench.network.graph import outer_operands, subgraphs_of


def extract(model: ir.Model, nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> ir.Model:
    """A copy of `nodes`. Each tensor that they read from elsewhere becomes an input, or a weight if it is constant."""
    made = {value for node in nodes for value in node.outputs}
    read = dict.fromkeys(value for node in nodes for value in outer_operands(node) if value not in made)
    inputs, weights = [v for v in read if v.const_value is None], [v for v in read if v.const_value is not None]
    view = ir.GraphView(inputs, outputs, nodes=nodes, initializers=weights, opset_imports=model.opset_imports)
    view.name = "part"  # ONNX requires one.
    may_call = any(node.op_identifier() in model.functions or subgraphs_of(node) for node in nodes)
    functions = [function.clone() for function in model.functions.values()] if may_call else []
    return ir.Model(view.clone(), ir_version=model.ir_version, functions=functions)


def isolate(model: ir.Model, node: ir.Node, *, assume_float: bool = False) -> ir.Model | None:
    """None if the type of an operand is unknown, or if the layer has subgraphs, which read from outside it."""
    if subgraphs_of(node) or (not assume_float and any(value.type is None for value in outer_operands(node))):
        return None
    alone = extract(model, [node], [value for value in node.outputs if value.name])
    for value in outer_operands(alone.graph[0]):
        value.type = value.type or ir.TensorType(ir.DataType.FLOAT)
        value.metadata_props.clear()
    if alone.functions:
        RemoveUnusedFunctionsPass()(alone)
    return alone
