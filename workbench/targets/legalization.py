"""Rewrites that give a target the form that it takes, where that differs between targets and so cannot be an edit."""

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.network.passes.dynamic_quantization import fix_dynamic_zero_points
from workbench.network.passes.integer_to_qdq import integer_operators_to_qdq
from workbench.network.shapes.inference import infer_shapes
from workbench.precision.passes.symmetric_qdq import write_symmetric_qdq
from workbench.precision.passes.unsigned_activations import store_activations_unsigned
from workbench.targets.spec import Target


def legalize_quantization(model: ir.Model, target: Target) -> None:
    """For a source that came quantized. ONNX Runtime takes every form as it is."""
    is_symmetric = target.scheme is not None and target.scheme.activations == "int8"
    if target.generates_code and not target.device_kind.is_gpu:
        _in_turn(model, fix_dynamic_zero_points)
    if is_symmetric or target.generates_code:
        _in_turn(model, integer_operators_to_qdq, write_symmetric_qdq if is_symmetric else store_activations_unsigned)


def _in_turn(model: ir.Model, *passes: Callable[[ir.Model], None]) -> None:
    for rewrite in passes:
        sizes = len(model.graph), len(model.graph.initializers)
        rewrite(model)
        if sizes != (len(model.graph), len(model.graph.initializers)):
            RemoveUnusedNodesPass()(model)
            infer_shapes(model)
