"""Applying an edit to a copy of a network: a replacement, a new input shape, a cut, a constant and so on."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedFunctionsPass, RemoveUnusedNodesPass, RemoveUnusedOpsetsPass

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import (
    MIXES_ROWS,
    SETTINGS,
    is_pinned,
    name_of,
    note_open_axes,
    outer_operands,
    pin_shape,
    unpin_shape,
    upstream_nodes,
)
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import CannotEvaluate, session_of, unoptimized
from workbench.network.shapes.inference import reinfer_shapes, set_input_shape
from workbench.repair.add_suppression import add_suppression
from workbench.repair.constant_input import make_constant
from workbench.repair.edits import AddSuppression, Cut, Edit, KeepState, MakeConstant, Rename, SetShape
from workbench.repair.replace import replace


def apply_edit(model: ir.Model, edit: Edit) -> ir.Model:
    """A copy of the network with the edit made. The two share their weights."""
    model = model.clone()
    for mark in (MIXES_ROWS, SETTINGS):
        model.metadata_props.pop(mark, None)
    if isinstance(edit, SetShape):
        return _with_shape(model, edit)
    if isinstance(edit, Rename):
        _rename(model.graph, edit)
    elif not isinstance(edit, KeepState):  # That comes after all other edits: see `repair/state/`.
        if isinstance(edit, Cut):
            _cut(model.graph, edit)
        elif isinstance(edit, MakeConstant):
            make_constant(model, edit)
            model = _with_pinned_shapes_declared(model)
        elif isinstance(edit, AddSuppression):
            add_suppression(model, edit)
        else:
            replace(model, edit)
        for tidying in (RemoveUnusedNodesPass(), RemoveUnusedFunctionsPass(), RemoveUnusedOpsetsPass()):
            tidying(model)
        reinfer_shapes(model, keep_declared=True)
    return model


def tensor_named(graph: ir.Graph, name: str) -> ir.Value:
    """A layer's name serves for its first output."""
    tensors = {name_of(node): node.outputs[0] for node in graph if node.outputs}
    tensors |= {name_of(value): value for node in graph for value in node.outputs if value.name}
    tensors |= {name_of(value): value for value in graph.inputs}
    if name not in tensors:
        raise unknown_name("tensor or layer", name, tensors)
    return tensors[name]


def _with_shape(model: ir.Model, edit: SetShape) -> ir.Model:
    shaped = model.clone()
    overrides = set_input_shape(shaped, edit.input, edit.shape)
    if overrides or not any(node.op_type == "If" for node in model.graph) or _loads(shaped) or not _loads(model):
        return shaped
    # ONNX Runtime checks every branch against fixed sizes, and refuses over one that would never be taken.
    pinned = model.clone()
    note_open_axes(value := tensor_named(pinned.graph, edit.input))
    pin_shape(value, edit.shape)
    return pinned


def _with_pinned_shapes_declared(model: ir.Model) -> ir.Model:
    """The branch that kept the graph from declaring them may have gone."""
    shaped = model.clone()
    for value in (pinned := list(filter(is_pinned, shaped.graph.inputs))):
        unpin_shape(value)
    return shaped if pinned and _loads(shaped) else model


def _loads(model: ir.Model) -> bool:
    try:
        session_of(simplify(model, check=False), unoptimized())
    except CannotEvaluate:
        return False
    return True


def _rename(graph: ir.Graph, edit: Rename) -> None:
    ends = {name_of(value): value for value in (*graph.inputs, *graph.outputs)}
    if edit.old not in ends:
        raise unknown_name("input or output", edit.old, ends)
    if not (edit.new.strip() and edit.new.isprintable()):
        raise InputError(f"{edit.new!r} cannot name a tensor.", "Use one line of text.")
    if edit.new != edit.old and edit.new in ir.convenience.create_value_mapping(graph):
        raise InputError(f"The network already has a tensor named '{edit.new}'.", "Choose another name.")
    ends[edit.old].name = edit.new


def _cut(graph: ir.Graph, edit: Cut) -> None:
    if not (edit.inputs or edit.outputs):
        raise InputError("A cut needs a tensor to start or to end at.", "Give --from, --to, or both.")
    starts = dict.fromkeys(tensor_named(graph, name) for name in edit.inputs)
    ends = list(dict.fromkeys(tensor_named(graph, name) for name in edit.outputs)) or list(graph.outputs)
    kept = upstream_nodes(ends, starts)
    needed = {*ends, *(value for node in kept for value in outer_operands(node))}
    if unused := [name_of(value) for value in starts if value not in needed or value in ends]:
        raise InputError(f"No layer lies between '{unused[0]}' and the outputs.", "Start the network before it ends.")
    if not kept:
        raise InputError("That cut would leave no layers.", "End the network after a layer.")

    inputs = [value for value in graph.inputs if value in needed]
    for value in (value for value in starts if value not in inputs):
        # The result of a layer that nothing knows has no type on record. Nearly always it is float.
        fresh = ir.Value(name=value.name, type=value.type or ir.TensorType(ir.DataType.FLOAT), shape=value.shape)
        value.name = f"{value.name}.cut"
        ir.convenience.replace_all_uses_with(value, fresh)
        inputs.append(fresh)
    for side, values in ((graph.inputs, inputs), (graph.outputs, ends)):
        side.clear()
        side.extend(values)
    for value in ends:
        value.type = value.type or ir.TensorType(ir.DataType.FLOAT)
