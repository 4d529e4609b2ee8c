"""Replacing a layer, or every layer of its kind, with an entry of the catalogue.

The network is first upgraded if the new nodes need a later opset. A replacement that could change the layer's shape is
checked against the sizes that the following layers require, so that wrong settings are refused at once.
"""

import onnx_ir as ir

from workbench.base.errors import InputError, unknown_name
from workbench.base.records import parse_settings
from workbench.network.editor import GraphEditor
from workbench.network.graph import computed_operands, name_of, rank_of, tensor_info
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.shapes.backward import required_sizes
from workbench.network.shapes.incremental import IncrementalInference
from workbench.network.shapes.inference import reinfer_shapes
from workbench.network.splice import Splice
from workbench.network.tensors import shape_text
from workbench.repair.catalogue import REPLACEMENTS, entries_for, layer_named, layers_by_name, layers_of_its_kind
from workbench.repair.edits import Replace, is_network_wide


def layers_of(model: ir.Model, edit: Replace) -> list[ir.Node]:
    """The layers that an edit replaces, after checking that it fits the one that it names."""
    node = layer_named(model, edit.layer)
    if edit.replacement not in REPLACEMENTS:
        raise unknown_name("replacement", edit.replacement, REPLACEMENTS)
    entry = REPLACEMENTS[edit.replacement]
    if reason := entry.refusal(node, model):
        fitting = ", ".join(other.name for other in entries_for(node, model))
        raise InputError(
            f"The layer '{edit.layer}' cannot be replaced with {entry.name}: {reason}.", f"These fit it: {fitting}."
        )
    return layers_of_its_kind(model, node, entry) if edit.all_of_kind else [node]


def replace(model: ir.Model, edit: Replace) -> None:
    """Make the edit in place."""
    nodes, entry = layers_of(model, edit), REPLACEMENTS[edit.replacement]
    given = {**edit.settings, **({"file": edit.file.checked_path()} if edit.file else {})}
    if is_network_wide(entry.name):
        node, settings = layer_named(model, edit.layer), parse_settings(entry.settings, given, entry.name)
        upgrade(model, entry.opset(node, model, settings), check=False)
        entry.apply(Splice(GraphEditor(model.graph), node), model, settings)
        return
    layers, editor, inference = layers_by_name(model), GraphEditor(model.graph), IncrementalInference(model)
    names, not_inferred = [name_of(node) for node in nodes], list[ir.Node]()
    for name in names:
        node = layers[name] if name in layers else layer_named(model, name)
        settings = parse_settings(entry.settings, {**entry.suggestions(node), **given}, entry.name)
        is_exact = entry.is_exact(node)
        if (opset := entry.opset(node, model, settings)) > model.opset_imports[""]:
            upgrade(model, opset, check=False)
            layers, editor, node = layers_by_name(model), GraphEditor(model.graph), layer_named(model, name)
            inference, not_inferred = IncrementalInference(model), []
        keeps_shape = is_exact or (entry.is_elementwise and _keeps_its_shape(node))
        required = {} if keeps_shape else _required_shapes(node)
        entry.apply(splice := Splice(editor, node), model, settings)
        not_inferred += splice.nodes
        if keeps_shape:
            continue
        if name == names[-1]:
            reinfer_shapes(model, keep_declared=True)
        else:  # The next layer of its kind may depend on the shape of this one's result.
            inference.propagate(not_inferred)
            not_inferred = []
        _check_shapes(splice, required, entry.name)


def _keeps_its_shape(node: ir.Node) -> bool:
    tensors = [tensor_info(value) for value in (*computed_operands(node), *node.outputs)]
    return tensors[0].shape is not None and len({(tensor.dtype, tensor.shape) for tensor in tensors}) == 1


def _required_shapes(node: ir.Node) -> dict[str, tuple[int, dict[int, int]]]:
    """For each result, its likely rank and the sizes that it must have if it has that rank."""
    ranks = {value: rank_of(value) or rank_of(next(iter(node.inputs), None)) or 0 for value in node.outputs}
    return {name_of(value): (rank, required_sizes(value, rank)) for value, rank in ranks.items() if rank and value.name}


def _check_shapes(splice: Splice, required: dict[str, tuple[int, dict[int, int]]], replacement: str) -> None:
    values = {value.name: value for node in splice.nodes for value in node.outputs}
    for name, (rank, sizes) in required.items():
        shape = tensor_info(values[name]).shape or ()
        for axis, size in sizes.items():
            if len(shape) == rank and isinstance(shape[axis], int) and shape[axis] != size:
                raise InputError(
                    f"With these settings {replacement} gives {shape_text(shape)}, but the network needs a size of "
                    f"{size} on axis {axis}.",
                    "Change the settings to give that size.",
                )
