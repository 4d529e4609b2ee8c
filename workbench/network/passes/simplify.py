"""The pipeline of exact rewrites that every target starts from.

`_PASSES` lists them in order. The result is compared with the user's network by the reference. If they differ, the
optional passes are left out one at a time until they agree, and the build says which one it did without. No optional
pass is needed for a right result. To add a pass, write a function that changes a model in place, and list it there.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import onnx_ir as ir
from onnx_ir.passes import common

from workbench.network.graph import fingerprint, set_source_layers, source_layers
from workbench.network.passes.flush_subnormals import flush_subnormal_weights
from workbench.network.passes.fold_batch_norm import fold_batch_norm
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.legalize_conv_transpose import legalize_conv_transposes
from workbench.network.passes.legalize_group_norm import legalize_group_norms
from workbench.network.passes.legalize_stft import legalize_stfts
from workbench.network.passes.unshare_int8_weights import unshare_int8_weights
from workbench.network.reference.equivalence import EquivalenceCheck, is_cheap
from workbench.network.shapes.inference import fix_batch, forget_declared_shapes, infer_shapes

_DECLARED, _CONSTANTS = "the shapes that the file declares for inner tensors", "constant folding"
# Each with the words that follow "Built without" if it is optional.
_PASSES: tuple[tuple[Callable[[ir.Model], object], str], ...] = (
    (lambda model: common.InlinePass()(model), ""),  # First, so that the others see into functions.
    (legalize_group_norms, ""),
    (legalize_conv_transposes, ""),
    (infer_shapes, ""),
    (fold_constants, _CONSTANTS),
    (legalize_stfts, ""),
    (fold_batch_norm, "folding batch normalization"),  # After folding, which turns more weights into constants.
    (unshare_int8_weights, ""),
    (common.RemoveUnusedNodesPass(), ""),
    (common.RemoveUnusedOpsetsPass(), ""),
    (flush_subnormal_weights, "flushing subnormal weights"),
)
# Constant folding is the last to be left out, since targets gain most from it.
_OPTIONAL = (_DECLARED, *(name for _, name in _PASSES if name and name != _CONSTANTS), _CONSTANTS)
_CHECKED, _LEFT_OUT = "workbench.simplified_without", "workbench.left_out"
_LARGEST_COSTLY_BATCH = 2
# What the optimizer raises at a layer that it misreads.
_FAILURES = RuntimeError, ValueError, ir.passes.PassError

# Makes a rewritten copy of a network, without the passes that are named.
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
    simplified, without = _checked(model, _simplified, _OPTIONAL)
    model.graph.meta[_CHECKED] = fingerprint(model), without
    return simplified


def fold_at_batch(model: ir.Model, batch: int) -> ir.Model:
    """A copy of a simplified network at one batch size, with what follows from that size folded."""

    def folded(size: int) -> _Rewrite:
        def rewrite(model: ir.Model, without: Mapping[str, str]) -> ir.Model:
            model = _copy(model, without)
            fix_batch(model, size, keeps_ranges=True)
            if _CONSTANTS not in without:
                fold_constants(model)
            return model

        return rewrite

    optional = (_DECLARED, _CONSTANTS)
    if batch <= _LARGEST_COSTLY_BATCH or is_cheap(model, batch):
        return _checked(model, folded(batch), optional, batch)[0]
    # The same layers are folded at any size, and a large network takes long to run at a large one.
    result = folded(batch)(model, {})
    if _is_unchanged(model, result):
        return result
    without = _checked(model, folded(_LARGEST_COSTLY_BATCH), optional, _LARGEST_COSTLY_BATCH)[1]
    return folded(batch)(model, without) if without else result


def passes_left_out(model: ir.Model) -> tuple[str, ...]:
    """A sentence for each pass that this copy was made without."""
    return tuple(f"Built without {name}: {why}" for name, why in model.graph.meta.get(_LEFT_OUT, {}).items())


def _checked(
    model: ir.Model, rewrite: _Rewrite, optional: tuple[str, ...], batch: int | None = None
) -> tuple[ir.Model, dict[str, str]]:
    """The rewritten copy, and the fewest passes that it had to do without, each with the reason."""
    try:
        result: ir.Model | None = rewrite(model, {})
        change = None
    except _FAILURES as error:
        result, change = None, f"it fails. {error}"
    if result is not None and _is_unchanged(model, result):
        return result, {}
    expectation = EquivalenceCheck(model, batch)
    if result is not None and (change := expectation.change_in(result)) is None:
        return result, {}
    assert change is not None
    for without in ({name: change} for name in optional):
        with suppress(*_FAILURES):
            if expectation.change_in(result := rewrite(model, without)) is None:
                return result, without
    without = dict.fromkeys(optional, change)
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
    for apply, name in _PASSES:
        if name not in without:
            apply(model)
    return model
