"""The exact rewrites that every target starts from, each checked against the network that it was made on.

A step that changes what the network computes is left out, and the build says so. None is needed for a right result.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import onnx_ir as ir
from onnx_ir.passes import common

from workbench.network.graph import fingerprint, set_source_layers, source_layers
from workbench.network.passes.flush_subnormals import flush_subnormal_weights
from workbench.network.passes.fold_batch_norm import fold_batch_normalization
from workbench.network.passes.fold_constants import fold_constants as fold_constants
from workbench.network.passes.legalize import make_portable
from workbench.network.passes.unshare_int8_weights import separate_int8_weights
from workbench.network.reference.equivalence import Expectation, is_cheap
from workbench.network.shapes.inference import fix_batch, forget_declared_shapes, infer_shapes

_DECLARED, _CONSTANTS, _NORMALIZATION, _SUBNORMALS = (
    "the shapes that the file declares for inner tensors",
    "constant folding",
    "folding batch normalization",
    "flushing subnormal weights",
)
_CHECKED, _LEFT_OUT = "workbench.simplified_without", "workbench.left_out"
_LARGEST_COSTLY_BATCH = 2
# What the optimizer raises at a layer that it misreads.
_FAILURES = RuntimeError, ValueError, ir.passes.PassError

# Makes a rewritten copy of a network, without the steps that are named.
_Rewrite = Callable[[ir.Model, Mapping[str, str]], ir.Model]


def simplify(model: ir.Model, *, check: bool = True) -> ir.Model:
    """A copy that computes the same, with no functions, constant arithmetic or foldable normalization.

    Only a caller that makes nothing from the copy can do without the check.
    """
    known = model.graph.meta.get(_CHECKED)
    if known is not None and known[0] == fingerprint(model):
        return _simplified(model, known[1])
    if not check:
        with suppress(*_FAILURES):
            return _simplified(model, {})
    simplified, without = _checked(model, _simplified, (_DECLARED, _NORMALIZATION, _SUBNORMALS, _CONSTANTS))
    model.graph.meta[_CHECKED] = fingerprint(model), without
    return simplified


def fold_at_batch(model: ir.Model, batch: int) -> ir.Model:
    """A copy of a simplified network at one batch size, with what follows from that size folded."""

    def folded(size: int) -> _Rewrite:
        def rewrite(model: ir.Model, without: Mapping[str, str]) -> ir.Model:
            model = _copy(model, without)
            fix_batch(model, size)
            if _CONSTANTS not in without:
                fold_constants(model)
            return model

        return rewrite

    steps = (_DECLARED, _CONSTANTS)
    if batch <= _LARGEST_COSTLY_BATCH or is_cheap(model, batch):
        return _checked(model, folded(batch), steps, batch)[0]
    # The same layers are folded at any size, and a large network takes long to run at a large one.
    result = folded(batch)(model, {})
    if _is_unchanged(model, result):
        return result
    without = _checked(model, folded(_LARGEST_COSTLY_BATCH), steps, _LARGEST_COSTLY_BATCH)[1]
    return folded(batch)(model, without) if without else result


def steps_left_out(model: ir.Model) -> tuple[str, ...]:
    """A sentence for each step that this copy was made without."""
    return tuple(f"Built without {step}: {why}" for step, why in model.graph.meta.get(_LEFT_OUT, {}).items())


def _checked(
    model: ir.Model, rewrite: _Rewrite, steps: tuple[str, ...], batch: int | None = None
) -> tuple[ir.Model, dict[str, str]]:
    """The rewritten copy, and the fewest steps that it had to do without, each with the reason."""
    try:
        result: ir.Model | None = rewrite(model, {})
        change = None
    except _FAILURES as error:
        result, change = None, f"it fails. {error}"
    if result is not None and _is_unchanged(model, result):
        return result, {}
    expectation = Expectation(model, batch)
    if result is not None and (change := expectation.change_in(result)) is None:
        return result, {}
    assert change is not None
    for some in [(step,) for step in steps]:
        without = dict.fromkeys(some, change)
        try:
            if expectation.change_in(result := rewrite(model, without)) is None:
                return result, without
        except _FAILURES:
            continue
    without = dict.fromkeys(steps, change)
    return rewrite(model, without), without


def _is_unchanged(model: ir.Model, result: ir.Model) -> bool:
    return fingerprint(model, with_sizes=False) == fingerprint(result, with_sizes=False)


def _copy(model: ir.Model, without: Mapping[str, str]) -> ir.Model:
    model = model.clone()
    model.graph.meta[_LEFT_OUT] = {**model.graph.meta.get(_LEFT_OUT, {}), **without}
    if _DECLARED in without:
        forget_declared_shapes(model)
    return model


def _simplified(model: ir.Model, without: Mapping[str, str]) -> ir.Model:
    model = _copy(model, without)
    for node in model.graph.all_nodes():
        set_source_layers(node, source_layers(node))
    # Inlining comes first, so that the other passes see into functions. The nodes inherit their call's layer.
    common.InlinePass()(model)
    make_portable(model)
    infer_shapes(model)
    for step, apply in ((_CONSTANTS, fold_constants), (_NORMALIZATION, fold_batch_normalization)):
        if step not in without:
            apply(model)
    separate_int8_weights(model)
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedOpsetsPass()(model)
    if _SUBNORMALS not in without:
        flush_subnormal_weights(model)
    return model
