"""Raising a network's operator set, as a replacement or a lower precision may need.

ONNX's version converter takes a whole network, and stops at the first operator that it does not know. So it is given
one layer at a time, and only those whose form has changed: Squeeze's `axes`, for example, became an operand in opset
13. Unknown layers stay as they are, and `legacy_operators.py` takes the forms that the converter gets wrong.
"""

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, LiftConstantsToInitializersPass, RemoveUnusedNodesPass

from workbench.base.errors import InputError
from workbench.network.editor import GraphEditor
from workbench.network.graph import OWN_DOMAIN, rank_of
from workbench.network.isolate import isolate
from workbench.network.opsets import OLDEST_RUNNABLE_OPSET, RESIZE_OPSET, normalize_versions, schema_at
from workbench.network.passes import legacy_operators
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.legalize_group_norm import legalize_group_norm, scales_by_group
from workbench.network.reference.equivalence import EquivalenceCheck
from workbench.network.reference.evaluator import plain_reason
from workbench.network.shapes.inference import infer_shapes
from workbench.network.splice import Splice

# These changed their meaning at some point and kept their operands and attributes.
_CHANGED_SEMANTICS = {"Softmax", "LogSoftmax", "Hardmax", "RoiAlign", "GridSample", "DFT", "GroupNormalization"}


def upgrade(model: ir.Model, opset: int, *, check: bool = True) -> None:
    """Bring a network up to `opset`, in place, unless it is there already.

    With `check`, what the newer forms leave to fold is folded, and the result is compared with the network before. An
    edit does without that, since its evidence is the same comparison, made once and kept.
    """
    declared = model.opset_imports[""]
    if declared >= opset:
        return
    expectation = EquivalenceCheck(model) if check else None
    _upgrade(model, declared, opset)
    if expectation is None:
        return
    fold_constants(model)
    if change := expectation.change_in(model):
        raise InputError(
            f"The network needs opset {opset} for this, and cannot be upgraded from opset {declared}: {change}",
            f"Export the network again with opset {opset} or later.",
        )


def _upgrade(model: ir.Model, declared: int, opset: int) -> None:
    if any(node.op_type == "Upsample" for node in model.graph.all_nodes()) and opset >= 9:
        opset = max(opset, RESIZE_OPSET)
    if any(function.domain != OWN_DOMAIN for function in model.functions.values()):
        InlinePass()(model)
    editor = GraphEditor(model.graph)
    if declared < OLDEST_RUNNABLE_OPSET:
        _upgrade_to_opset_7(model, editor, declared)
    for node in [node for node in model.graph.all_nodes() if not node.domain]:
        _convert(model, Splice(editor, node), opset)
    normalize_versions(model, opset)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    RemoveUnusedNodesPass()(model)
    infer_shapes(model)


def _upgrade_to_opset_7(model: ir.Model, editor: GraphEditor, declared: int) -> None:
    """Shapes cannot be inferred in those sets, and aligning operands needs ranks: so they are found on the way."""
    normalize_versions(model, OLDEST_RUNNABLE_OPSET)
    for node in [node for node in model.graph.all_nodes() if not node.domain]:
        needs_ranks = "axis" in node.attributes or node.op_type == "PRelu"
        if needs_ranks and any(rank_of(value) is None for value in node.inputs):
            infer_shapes(model)
        legacy_operators.upgrade_to_opset_7(Splice(editor, node), declared)
    infer_shapes(model)


def _convert(model: ir.Model, splice: Splice, opset: int) -> None:
    node, declared = splice.layer, model.opset_imports[""]
    old, new = schema_at(node, declared), schema_at(node, opset)
    if scales_by_group(node, model):
        legalize_group_norm(splice)
        return
    if old is None or (new is not None and old.since_version == new.since_version):
        return
    if node.op_type == "Pad" and node.attributes.get_string("mode", "constant") != "constant":
        node.attributes.pop("value", None)  # It has no effect, and the converter would keep it.
    if node.op_type == "Upsample" or (node.op_type == "Resize" and old.since_version == 10):
        legacy_operators.upgrade_resize(splice)
    elif node.op_type == "BatchNormalization":
        if node.attributes.get_int("spatial", 1) == 0:
            legacy_operators.upgrade_spatial_batch_norm(splice)
        node.attributes.pop("spatial", None)
    elif node.op_type == "Scatter":
        node.op_type = "ScatterElements"
    elif new is None or node.op_type in _CHANGED_SEMANTICS or not _has_same_form(node, old, new):
        _convert_with_onnx(model, splice, opset)


def _has_same_form(node: ir.Node, old: onnx.defs.OpSchema, new: onnx.defs.OpSchema) -> bool:
    """Most versions only add types or optional parts, and leave a node valid as it is."""
    if node.op_type == "Split" and "num_outputs" in new.attributes and len(node.inputs) == 1:
        return False
    operands = zip(old.inputs, new.inputs, strict=False)
    same_operands = node.op_type != "Scan" or all(one.option == other.option for one, other in operands)
    return same_operands and set(node.attributes) <= set(new.attributes) and len(node.inputs) >= new.min_input


def _convert_with_onnx(model: ir.Model, splice: Splice, opset: int) -> None:
    node = splice.layer
    alone = isolate(model, node, assume_float=True)
    try:
        if alone is None:
            raise RuntimeError("its subgraph is of an older form")
        converted = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(alone), opset))
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"The layer '{node.name}' ({node.op_type}) cannot be upgraded to opset {opset}: {plain_reason(error)}",
            f"Export the network again with opset {opset} or later.",
        ) from error
    operands = {value.name: value for value in node.inputs if value is not None}
    splice.finish(*splice.graft(converted.graph, [operands[value.name] for value in converted.graph.inputs]))
