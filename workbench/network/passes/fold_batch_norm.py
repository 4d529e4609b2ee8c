"""Folding each BatchNormalization into the Conv or Gemm before it, which saves a pass over the tensor.

    BatchNormalization(Conv(x, W, b))  ->  Conv(x, W * gain, (b - mean) * gain + offset)

Here gain is scale / sqrt(variance + epsilon). The new node keeps the name of the Conv, and stands for both layers.
Nothing is folded in training mode, in a subgraph, where a weight is computed, or where anything else reads the tensor
between the two. onnxscript's own rule for this loses the names, and computes in the weights' type, which may be fp16.
"""

from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter.pattern import RewriteRule, RewriteRuleSet

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, operand, set_source_layers, source_layers


def fold_batch_norm(model: ir.Model) -> None:
    # Each rule is tried on every node, so only those that can match are given.
    norms = (node for node in model.graph if node.op_type == "BatchNormalization")
    before = {each.op_type for norm in norms for each in norm.predecessors()}
    fold = partial(_folded, GraphEditor(model.graph))
    if rules := [RewriteRule(_pattern(op_type), fold) for op_type in ("Conv", "Gemm") if op_type in before]:
        RewriteRuleSet(rules).apply_to_model(model)


def _pattern(op_type: str) -> Any:
    return lambda op, x: op.BatchNormalization(
        getattr(op, op_type)(x, _allow_other_inputs=True, _outputs=["between"]),
        _allow_other_inputs=True,
        _outputs=["y"],
    )


def _folded(editor: GraphEditor, op: Any, x: ir.Value, between: Any, y: Any) -> Any:
    """The replacement for a match, or None to leave it as it is."""
    layer, norm = between.producer(), y.producer()
    if layer.graph is not editor.graph or len(norm.outputs) > 1 or norm.attributes.get_int("training_mode", 0):
        return None
    statistics = [array for value in norm.inputs[1:] if (array := constant_of(value)) is not None and array.ndim == 1]
    weights = constant_of(layer.inputs[1])
    bias = np.zeros(()) if operand(layer, 2) is None else constant_of(layer.inputs[2])
    if weights is None or bias is None or len(statistics) != 4 or layer.attributes.get_float("beta", 1.0) != 1:
        return None

    scale, offset, mean, variance = (array.astype(np.float64) for array in statistics)
    gain = scale / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
    outputs_first = layer.op_type == "Conv" or bool(layer.attributes.get_int("transB"))
    scaled = weights * (gain.reshape(-1, *[1] * (weights.ndim - 1)) if outputs_first else gain)
    new_weights = editor.weight(f"{layer.name}.folded_weight", scaled.astype(weights.dtype))
    new_bias = editor.weight(f"{layer.name}.folded_bias", ((bias - mean) * gain + offset).astype(weights.dtype))
    result = op.op(layer.op_type, x, new_weights, new_bias, **layer.attributes)
    result.producer().name = layer.name
    set_source_layers(result.producer(), (*source_layers(layer), *source_layers(norm)))
    return result
