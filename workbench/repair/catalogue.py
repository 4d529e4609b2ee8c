"""The replacements on offer, and applying one."""

from typing import Any, Literal, get_args, get_origin

import onnx_ir as ir
from pydantic.fields import FieldInfo

from workbench.base.errors import InputError, unknown_name
from workbench.base.records import parse_settings
from workbench.network.graph import GraphEditor, computed_operands, name_of, rank_of, tensor_info
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.shapes.backward import needed_sizes
from workbench.network.shapes.incremental import IncrementalInference
from workbench.network.shapes.inference import infer_afresh
from workbench.network.splice import Splice
from workbench.network.tensors import shape_text
from workbench.repair.edits import Offer, OfferedSetting, Replace, is_network_wide
from workbench.repair.replacement import NoSettings, Replacement
from workbench.repair.replacements.activation import Activation
from workbench.repair.replacements.affine import Affine
from workbench.repair.replacements.clip import Clip
from workbench.repair.replacements.flatten_gemm import FlatGemm
from workbench.repair.replacements.formula import Formula
from workbench.repair.replacements.from_file import FromMatlab, FromOnnx
from workbench.repair.replacements.identity import Identity
from workbench.repair.replacements.in_float32 import InFloat32
from workbench.repair.replacements.inline import Inline
from workbench.repair.replacements.max_unpool import MaxUnpool
from workbench.repair.replacements.quantized import StandardQuantized
from workbench.repair.replacements.resize import Resize
from workbench.repair.replacements.retired import Retired
from workbench.repair.replacements.slice import Slice
from workbench.repair.replacements.unfuse import Unfuse
from workbench.repair.replacements.upgrade import Upgrade

# The order is that of preference. The upgrade comes before float32, which a layer in a newer form may not need.
_ENTRIES: tuple[Replacement[Any], ...] = (
    FromMatlab(),
    Affine(),
    Retired(),
    MaxUnpool(),
    FlatGemm(),
    Unfuse(),
    StandardQuantized(),
    Inline(),
    Upgrade(),
    InFloat32(),
    Formula(),
    Activation(),
    Clip(),
    Slice(),
    Resize(),
    Identity(),
    FromOnnx(),
)
REPLACEMENTS = {entry.name: entry for entry in _ENTRIES}


def layer_named(model: ir.Model, name: str) -> ir.Node:
    layers = _by_name(model)
    if name not in layers:
        raise unknown_name("layer", name, layers)
    return layers[name]


def entries_for(node: ir.Node, model: ir.Model) -> list[Replacement[Any]]:
    """Those that fit a layer: the exact ones first, then those that its neighbours point to."""
    fitting = [entry for entry in _ENTRIES if entry.refusal(node, model) is None]
    return sorted(fitting, key=lambda entry: (not entry.is_exact(node), not entry.suggestions(node)))


def offers_for(node: ir.Node, model: ir.Model) -> tuple[Offer, ...]:
    offers = []
    for entry in entries_for(node, model):
        suggested = entry.suggestions(node)
        offers.append(
            Offer(
                name=entry.name,
                title=entry.title,
                summary=entry.summary,
                settings=tuple(
                    _offered(key, field, suggested.get(key)) for key, field in entry.settings.model_fields.items()
                ),
                is_automatic=entry.is_exact(node),
                needs_settings=entry.settings is not NoSettings and not suggested,
                file_suffix=entry.file_suffix,
                others=0 if is_network_wide(entry.name) else len(_of_its_kind(model, node, entry)) - 1,
            )
        )
    return tuple(offers)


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
    return _of_its_kind(model, node, entry) if edit.all_of_kind else [node]


def replace(model: ir.Model, edit: Replace) -> None:
    """Make the edit in place."""
    nodes, entry = layers_of(model, edit), REPLACEMENTS[edit.replacement]
    given = {**edit.settings, **({"file": edit.file.checked_path()} if edit.file else {})}
    if is_network_wide(entry.name):
        node, settings = layer_named(model, edit.layer), parse_settings(entry.settings, given, entry.name)
        upgrade(model, entry.opset(node, model, settings), check=False)
        entry.apply(Splice(GraphEditor(model.graph), node), model, settings)
        return
    layers, editor, inference = _by_name(model), GraphEditor(model.graph), IncrementalInference(model)
    names, not_inferred = [name_of(node) for node in nodes], list[ir.Node]()
    for name in names:
        node = layers[name] if name in layers else layer_named(model, name)
        settings = parse_settings(entry.settings, {**entry.suggestions(node), **given}, entry.name)
        is_exact = entry.is_exact(node)
        if (opset := entry.opset(node, model, settings)) > model.opset_imports[""]:
            upgrade(model, opset, check=False)
            layers, editor, node = _by_name(model), GraphEditor(model.graph), layer_named(model, name)
            inference, not_inferred = IncrementalInference(model), []
        is_settled = is_exact or (entry.is_elementwise and _keeps_its_shape(node))
        needs = {} if is_settled else _needs_of(node)
        entry.apply(splice := Splice(editor, node), model, settings)
        not_inferred += splice.nodes
        if is_settled:
            continue
        if name == names[-1]:
            infer_afresh(model, keep_declared=True)
        else:  # The next layer of its kind may depend on the shape of this one's result.
            inference.spread(not_inferred)
            not_inferred = []
        _check_needs(splice, needs, entry.name)


def _by_name(model: ir.Model) -> dict[str, ir.Node]:
    return {name_of(node): node for node in model.graph.all_nodes()}


def _keeps_its_shape(node: ir.Node) -> bool:
    tensors = [tensor_info(value) for value in (*computed_operands(node), *node.outputs)]
    return tensors[0].shape is not None and len({(tensor.dtype, tensor.shape) for tensor in tensors}) == 1


def _of_its_kind(model: ir.Model, node: ir.Node, entry: Replacement[Any]) -> list[ir.Node]:
    def kind(layer: ir.Node) -> object:
        return layer.op_identifier(), layer.attributes.get_string("matlab_class")

    return [other for other in model.graph.all_nodes() if kind(other) == kind(node) and not entry.refusal(other, model)]


def _offered(key: str, field: FieldInfo, suggestion: str | None) -> OfferedSetting:
    has_default = not field.is_required() and field.default not in (None, ())
    return OfferedSetting(
        name=key,
        title=field.title or key,
        description=field.description or "",
        value=suggestion or (str(field.default) if has_default else ""),
        choices=get_args(field.annotation) if get_origin(field.annotation) is Literal else (),
    )


def _needs_of(node: ir.Node) -> dict[str, tuple[int, dict[int, int]]]:
    """For each result, its likely rank and the sizes that it must have if it has that rank."""
    ranks = {value: rank_of(value) or rank_of(next(iter(node.inputs), None)) or 0 for value in node.outputs}
    return {name_of(value): (rank, needed_sizes(value, rank)) for value, rank in ranks.items() if rank and value.name}


def _check_needs(splice: Splice, needs: dict[str, tuple[int, dict[int, int]]], replacement: str) -> None:
    values = {value.name: value for node in splice.nodes for value in node.outputs}
    for name, (rank, sizes) in needs.items():
        shape = tensor_info(values[name]).shape or ()
        for axis, size in sizes.items():
            if len(shape) == rank and isinstance(shape[axis], int) and shape[axis] != size:
                raise InputError(
                    f"With these settings {replacement} gives {shape_text(shape)}, but the network needs a size of "
                    f"{size} on axis {axis}.",
                    "Change the settings to give that size.",
                )
