"""The exact rewrites that every target starts from."""

import logging
from math import prod

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from workbench import limits
from workbench.network.exact_int8 import separate_int8_weights
from workbench.network.fold_normalization import fold_batch_normalization
from workbench.network.graph import constant_of, operand, set_source_layers, source_layers, static_shape
from workbench.network.resize_sizes import awaits_sizes, sized_as_they_run, sizes_that_onnx_misses
from workbench.network.shapes import infer_shapes

logging.getLogger("onnxscript").setLevel(logging.ERROR)

_FOLD_LIMIT = 2**28  # Elements. Exporters transpose and cast whole weight matrices inside the graph.
_LARGEST_RESULT = 2**22
_MOST_SHAPE_VALUES = 64


def simplify(model: ir.Model) -> ir.Model:
    """A copy that computes the same, with no functions, constant arithmetic or foldable normalization."""
    model = model.clone()
    for node in model.graph.all_nodes():
        set_source_layers(node, source_layers(node))
    # Inlining comes first, so that the other passes see into functions. The nodes inherit their call's layer.
    common.InlinePass()(model)
    infer_shapes(model)
    fold_constants(model)
    fold_batch_normalization(model)
    separate_int8_weights(model)
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedOpsetsPass()(model)
    _flush_subnormal_weights(model)
    return model


def _flush_subnormal_weights(model: ir.Model) -> None:
    """Weight decay leaves dead units with weights near 1e-40, which many CPUs multiply very slowly."""
    for node in model.graph:
        value = operand(node, 1) if node.op_type in ("Conv", "Gemm", "MatMul") else None
        weights = constant_of(value)
        if value is not None and weights is not None and weights.dtype == np.float32:
            subnormal = (np.abs(weights) < np.finfo(np.float32).tiny) & (weights != 0)
            if subnormal.any():
                value.const_value = ir.tensor(np.where(subnormal, np.float32(0), weights), name=value.name)


class _Folding:
    """Says what to fold. The optimizer would compute a result of any size, and only then find it too large to keep."""

    def __init__(self) -> None:
        self._added = 0

    def __call__(self, node: ir.Node) -> bool | None:
        """None leaves it to the optimizer's own rules."""
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            return False  # That would undo the precision of a network that is already quantized.
        if sizes_that_onnx_misses(node):
            return False  # The optimizer would round its sizes as inference does.
        if node.op_type == "ConstantOfShape":
            # PyTorch computes the shapes for `expand` and `pad` through these, which the optimizer never folds.
            sizes = constant_of(operand(node, 0))
            return sizes is not None and prod(sizes.ravel().tolist()) <= _MOST_SHAPE_VALUES
        made, given = (sum(map(_values_in, side)) for side in (node.outputs, set(node.inputs)))
        if made > max(_LARGEST_RESULT, given):
            return False
        self._added += max(made - given, 0)
        limits.FOLDED.check(self._added, f"Up to the layer '{node.name}', the network's constant arithmetic makes")
        return None


def _values_in(value: ir.Value | None) -> int:
    shape = None if value is None else static_shape(value)
    return 0 if shape is None else prod(shape)


def _fold(model: ir.Model) -> bool:
    """Returns whether anything changed."""
    return optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        input_size_limit=_FOLD_LIMIT,
        output_size_limit=_LARGEST_RESULT,
        should_fold=_Folding(),
    ).modified


def fold_constants(model: ir.Model) -> None:
    """Compute in advance what does not depend on the inputs' values, shape arithmetic included."""
    old = set(model.graph)
    layers = {output.name: source_layers(node) for node in model.graph for output in node.outputs}
    # ONNX's own inference must not be the first to size a Resize, or the optimizer would fold wrong sizes into others.
    for _ in range(len(model.graph)):
        awaiting = list(filter(awaits_sizes, model.graph))
        with sized_as_they_run(model, awaiting):
            if not awaiting or not _fold(model):
                break
        infer_shapes(model)
    _fold(model)
    for node in model.graph:
        if node not in old and node.outputs and node.outputs[0].name in layers:
            set_source_layers(node, layers[node.outputs[0].name])
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    infer_shapes(model)
    # A branch that is never taken can have shapes that contradict its neighbours', and runtimes refuse those.
    for value in (value for graph in model.graph.subgraphs() for node in graph for value in node.outputs):
        value.shape = None
