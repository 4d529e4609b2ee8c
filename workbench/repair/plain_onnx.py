"""Making a working network into one that other programs read.

A working network can hold MATLAB's layers, an exporter's own operators, the local functions that replacements add, and
the workbench's notes. The copy has standard operators wherever an exact replacement exists, and none of the rest.
It is not simplified, so its layers keep their names and its batch normalization can still be trained.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedOpsetsPass

from workbench.base.errors import InputError
from workbench.data.network_hints import NAME_KEYS
from workbench.network.graph import OWN_DOMAIN, is_pinned, name_of, nodes_with_functions
from workbench.network.opsets import opset_needed, schema_of
from workbench.repair.apply import apply_edit
from workbench.repair.catalogue import entries_for
from workbench.repair.edits import Replace, is_network_wide
from workbench.repair.evidence import evidence_for


def plain_onnx(model: ir.Model, class_names: Sequence[str] = ()) -> ir.Model:
    """A copy that computes the same. `class_names` take the place of any that the network has."""
    names = tuple(class_names) or tuple(model.graph.meta.get("workbench.classes", ()))
    model = _with_exact_replacements(model).clone()
    InlinePass(lambda function: function.domain == OWN_DOMAIN)(model)
    RemoveUnusedOpsetsPass()(model)
    NameFixPass()(model)
    # An input whose shape the graph cannot declare keeps its note, so that the file opens here as it was saved.
    inputs = [value for value in model.graph.inputs if not is_pinned(value)]
    parts: list[ir.Model | ir.Value | ir.Node] = [model, *inputs, *nodes_with_functions(model)]
    for notes in (part.metadata_props for part in parts):
        for key in [key for key in notes if key.startswith(f"{OWN_DOMAIN}.")]:
            del notes[key]
    if names:
        for key in NAME_KEYS:
            model.metadata_props.pop(key, None)
        model.metadata_props["names"] = json.dumps(dict(enumerate(names)), ensure_ascii=False)
    return model


def nonstandard_layers(model: ir.Model) -> list[ir.Node]:
    """Those that ONNX does not define, or not in a form that runtimes still read."""
    return [
        node
        for node in nodes_with_functions(model)
        if node.op_identifier() not in model.functions and (schema_of(node, model) is None or opset_needed(node, model))
    ]


def _with_exact_replacements(model: ir.Model) -> ir.Model:
    tried: set[tuple[ir.OperatorIdentifier, str]] = set()
    while edit := _next_edit(model, tried):
        with suppress(InputError):
            after = apply_edit(model, edit)
            evidence = evidence_for(model, after, edit)
            model = after if evidence and evidence.verdict != "different" else model
    return model


def _next_edit(model: ir.Model, tried: set[tuple[ir.OperatorIdentifier, str]]) -> Replace | None:
    outside_functions = set(model.graph.all_nodes())
    for node in (node for node in nonstandard_layers(model) if node in outside_functions):
        for entry in entries_for(node, model):
            if entry.is_exact(node) and (node.op_identifier(), entry.name) not in tried:
                tried.add((node.op_identifier(), entry.name))
                return Replace(layer=name_of(node), replacement=entry.name, all_of_kind=not is_network_wide(entry.name))
    return None
