"""Making a working network into one that other programs read.

The copy has neither the local functions that replacements add nor the workbench's notes, and its class names are in
its metadata. It is not simplified, so its layers keep their names and its batch normalization can still be trained.
"""

import json
from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedOpsetsPass

from workbench.data.network_hints import NAME_KEYS
from workbench.network.graph import OWN_DOMAIN, is_pinned, nodes_with_functions


def plain_onnx(model: ir.Model, class_names: Sequence[str] = ()) -> ir.Model:
    """A copy that computes the same. `class_names` take the place of any that the network has."""
    names = tuple(class_names) or tuple(model.graph.meta.get("workbench.classes", ()))
    model = model.clone()
    model.graph.name = model.graph.name or "network"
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
