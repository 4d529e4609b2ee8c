"""Fitting a network's ends to new data, before it is trained.

Other classes, or another number of values, get a new head. Values such as prices lie far from what a new head gives,
and steps of any workable size would never get there. So a fixed scale and offset follow the head, and it learns the
values in units of their deviation. An untrained network has its inputs standardized in the same way.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from workbench.data.network_hints import NAME_KEYS
from workbench.network.editor import GraphEditor
from workbench.network.graph import MIXES_ROWS, SETTINGS, name_of, scores_of, signature_of
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import reinfer_shapes
from workbench.network.tensors import Array, Arrays
from workbench.training.data.records import DataSummary
from workbench.training.module.head import final_activation, with_new_head

_FIXED = "workbench.is_fixed"
# Numbers within this factor of 1 need no scaling.
_NEAR = 4.0


@dataclass(frozen=True)
class Adapted:
    model: ir.Model
    has_new_head: bool


def adapted(model: ir.Model, summary: DataSummary, samples: Arrays, seed: int, *, scales_inputs: bool) -> Adapted:
    """`samples` are the inputs of some training samples."""
    has_new_head = not summary.keeps_classes
    width = len(summary.targets if summary.task == "values" else summary.classes)
    model = with_new_head(model, width, seed=seed) if has_new_head else model.clone()
    if scales_inputs:
        _standardize_inputs(model, samples)
    if summary.task == "values":
        if has_new_head and (activation := final_activation(scores_of(model.graph))) is not None:
            activation.op_type = "Identity"
            activation.attributes.clear()
        _scale_output(model, summary, samples)
    return Adapted(model, has_new_head)


def fixed_layers(model: ir.Model) -> list[str]:
    """The scales and offsets that have been put in, now or by an earlier training."""
    return [name_of(node) for node in model.graph if _FIXED in node.metadata_props]


def with_classes(model: ir.Model, names: Sequence[str]) -> ir.Model:
    """Ready to be written, with these class names and no others."""
    model = model.clone()
    for key in (MIXES_ROWS, SETTINGS, *NAME_KEYS):
        model.metadata_props.pop(key, None)
    if names:
        model.metadata_props["class_names"] = json.dumps(list(names))
    return model


def _standardize_inputs(model: ir.Model, samples: Arrays) -> None:
    editor, signature = GraphEditor(model.graph), signature_of(model)
    for value in model.graph.inputs:
        rows, is_done = samples[name_of(value)], any(_FIXED in node.metadata_props for node in value.consumers())
        if rows.dtype.kind != "f" or rows.ndim < 2 or value.name in signature.settings or is_done:
            continue
        # A row has a feature in each column. A sequence or an array of more axes is scaled as a whole.
        axes = 0 if rows.ndim == 2 else None
        mean, deviation = rows.mean(axes, np.float64), rows.std(axes, np.float64)
        deviation = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1))
        if _is_near(mean, deviation, 0, 1):
            continue
        uses = list(value.uses())
        centred = _fixed(editor, "Sub", f"{value.name}.centre", value, mean.astype(rows.dtype))
        scaled = _fixed(editor, "Mul", f"{value.name}.scale", centred.outputs[0], (1 / deviation).astype(rows.dtype))
        model.graph[0].prepend([centred, scaled])
        for node, index in uses:
            node.replace_input_with(index, scaled.outputs[0])
    if fixed_layers(model):
        reinfer_shapes(model, keep_declared=True)


def _scale_output(model: ir.Model, summary: DataSummary, samples: Arrays) -> None:
    signature, output = signature_of(model), model.graph.outputs[0]
    given = signature.run_samples(Reference(model).run, samples, signature.fixed_batch or 1)[name_of(output)]
    producer = output.producer()
    # An output that a Tanh or a Sigmoid bounds is meant to be bounded.
    if given[0].size != len(summary.targets) or producer is None or producer.op_type in ("Tanh", "Sigmoid", "Softmax"):
        return
    mean, deviation = (np.reshape(each, given.shape[1:]) for each in (summary.target_mean, summary.target_deviation))
    deviation = np.where(deviation > 0, deviation, 1)
    own_mean, own_deviation = given.mean(0, np.float64), given.std(0, np.float64)
    if _is_near(mean, deviation, own_mean, own_deviation) or _is_near(mean, deviation, own_mean, 1):
        return
    editor, name = GraphEditor(model.graph), name_of(output)
    scale = deviation / np.maximum(own_deviation, 1)
    scaled = _fixed(editor, "Mul", f"{name}.scale", output, scale.astype(given.dtype))
    moved = _fixed(editor, "Add", f"{name}.offset", scaled.outputs[0], (mean - own_mean * scale).astype(given.dtype))
    model.graph.extend([scaled, moved])
    for node in (scaled, moved):
        node.outputs[0].type, node.outputs[0].shape = output.type, output.shape
    model.graph.outputs[0] = moved.outputs[0]
    output.name = editor.tensor_name(f"{name}.standardized")
    moved.outputs[0].name = name


def _is_near(mean: Array, deviation: Array, other_mean: Array | float, other_deviation: Array | float) -> bool:
    is_alike = (deviation < _NEAR * other_deviation) & (other_deviation < _NEAR * deviation)
    return bool(np.all(is_alike & (np.abs(mean - other_mean) < _NEAR * deviation)))


def _fixed(editor: GraphEditor, op: str, name: str, value: ir.Value, constant: Array) -> ir.Node:
    node = editor.node(op, name, [value, editor.weight(f"{name}.constant", constant)])
    node.metadata_props[_FIXED] = "1"
    return node
