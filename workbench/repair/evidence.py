"""The evidence for an edit: how the network's outputs after it compare with those before it.

Both networks run on the same random inputs, a node at a time, since the one before may have layers that no runtime
loads. That can miss a fault, when the layer lies in a branch that is never taken, or when a user's formula only departs
from the layer at large values. So such layers are also compared alone. If nothing defines the old layer, there is
nothing to compare with, and the verdict is "unverified".
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError, WorkbenchError
from workbench.data.network_hints import declared_class_names
from workbench.jobs.reporter import Reporter
from workbench.network.graph import inputs_of, name_of, signature_of
from workbench.network.isolate import isolate
from workbench.network.ranges import range_of
from workbench.network.reference.equivalence import work_of
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.reference.interpreter import NoDefinition, NodeInterpreter
from workbench.network.tensors import Array, Arrays, Dimension, TensorInfo, random_inputs, shape_text
from workbench.repair.apply import apply_edit, tensor_named
from workbench.repair.catalogue import REPLACEMENTS, layer_named
from workbench.repair.comparison import compare, unverified
from workbench.repair.constant_input import values_of
from workbench.repair.edits import (
    OTHERS_KEEP_THEIR_BATCH,
    AddSuppression,
    Cut,
    Edit,
    Evidence,
    MakeConstant,
    Replace,
    SetShape,
    is_network_wide,
)
from workbench.repair.replace import layers_of
from workbench.repair.rounding_evidence import compare_rounding
from workbench.repair.suppression_evidence import compare_suppression
from workbench.repair.trial_sizes import at_trial_sizes

# Rounding in another order moves a result by about this share of the largest output, and no more.
_ROUNDING, _ROUNDING_IN_HALF = 1e-5, 5e-3
_MOST_INPUTS, _MOST_WORK = 256, 2e9
_WORK_PER_LAYER = 2e5  # Each layer has a session of its own.
_MAGNITUDES = (1, 100)
_BEFORE = "the network before"


def evidence_for(before: ir.Model, after: ir.Model, edit: Edit, reporter: Reporter | None = None) -> Evidence | None:
    """None for a shape that only fixes what was open, which changes no value."""
    if isinstance(edit, SetShape):
        return _compare_at_new_shape(before, after, edit)
    try:
        if isinstance(edit, Cut):
            evidence = _compare_cut(before, after, edit)
        elif isinstance(edit, MakeConstant):
            evidence = _compare_with_constant(before, after, edit)
        elif isinstance(edit, AddSuppression):
            evidence = compare_suppression(before, after, edit, _ROUNDING)
        else:
            evidence = _compare_networks(before, after, _BEFORE)
    except WorkbenchError as error:
        evidence = unverified(f"{error.problem} So there is nothing to compare with.")
    if not isinstance(edit, Replace):
        return evidence
    nodes = layers_of(before, edit)
    # Random inputs may never take a branch, nor reach the values at which the user's answer parts from the layer.
    is_hidden = any(node.graph is not before.graph for node in nodes)
    is_exact = not (edit.settings or edit.file) and REPLACEMENTS[edit.replacement].is_exact(nodes[0])
    if evidence.verdict == "unverified" or (evidence.verdict == "same" and (is_hidden or not is_exact)):
        alone = _compare_layers(before, edit, (1,) if is_exact else _MAGNITUDES, reporter or Reporter())
        if is_hidden and not is_network_wide(edit.replacement):
            evidence = alone or unverified(
                "It lies in a subgraph that random inputs may not reach, and cannot be evaluated alone."
            )
        elif alone is not None and (evidence.verdict == "unverified" or alone.verdict == "different"):
            evidence = alone
    if evidence.verdict == "different" and REPLACEMENTS[edit.replacement].rounds_to_integers:
        evidence = compare_rounding(before, nodes, edit, _ROUNDING) or evidence
    if change := REPLACEMENTS[edit.replacement].intended_change(nodes[0]):
        rest = f"Apart from that: {evidence}" if evidence.verdict == "same" else str(evidence)
        evidence = Evidence(verdict="different", remark=f"{change} {rest}")
    earlier = {node.name for node in before.graph.all_nodes()} - {edit.layer}
    own = (node for node in after.graph.all_nodes() if f"{node.name}.".startswith(f"{edit.layer}."))
    becomes = ", ".join(node.op_type for node in own if node.name not in earlier)
    return evidence.changed(
        was=layer_named(before, edit.layer).op_type, becomes=becomes, layers=tuple(map(name_of, nodes))
    )


def _compare_networks(before: ir.Model, after: ir.Model, against: str, magnitude: float = 1) -> Evidence:
    """For networks whose inputs and outputs match in order."""
    old, new, names = NodeInterpreter(before), NodeInterpreter(after), [tensor.name for tensor in inputs_of(after)]

    def pairs(inputs: Arrays) -> Iterator[tuple[Array, Array]]:
        inputs = {
            name: np.asarray(array * magnitude) if array.dtype.kind == "f" else array for name, array in inputs.items()
        }
        expected = old.run(inputs)
        try:
            actual = new.run(dict(zip(names, inputs.values(), strict=True)))
        except NoDefinition:
            raise
        except CannotEvaluate as error:
            raise _Broken(error.problem) from error
        both = zip(expected.values(), actual.values(), strict=True)
        return ((old, _as_names(new, after) if old.dtype == object else new) for old, new in both)

    return _on_random_inputs(before, pairs, against)


def _as_names(array: Array, model: ir.Model) -> Array:
    """For an output that was text, and may now be the number of a class."""
    names = next(iter(declared_class_names(model)), ())
    return np.array(names, object)[array] if names and array.dtype.kind == "i" else array


def _compare_with_constant(before: ir.Model, after: ir.Model, edit: MakeConstant) -> Evidence:
    """The network before is fed the constant. Open sizes are tried at the first of a few lengths that it takes."""
    old, new = NodeInterpreter(before), NodeInterpreter(after)
    values = values_of(edit, next(tensor for tensor in inputs_of(before) if tensor.name == edit.input))

    def pairs(inputs: Arrays) -> Iterator[tuple[Array, Array]]:
        others = {name: array for name, array in inputs.items() if name != edit.input}
        expected = old.run(others | {edit.input: np.broadcast_to(values, inputs[edit.input].shape).copy()})
        try:
            return zip(expected.values(), new.run(others).values(), strict=True)
        except CannotEvaluate as error:
            raise _Broken(error.problem) from error

    for sized in at_trial_sizes(before):
        try:
            return _on_random_inputs(sized, pairs, f"{_BEFORE}, fed that value")
        except CannotEvaluate as error:
            failure = error
    raise failure


def _compare_layers(
    before: ir.Model, edit: Replace, magnitudes: Sequence[float], reporter: Reporter
) -> Evidence | None:
    """Each replaced layer as a network of its own, on inputs of each of these magnitudes."""
    nodes, found = layers_of(before, edit), []
    if is_network_wide(edit.replacement):
        nodes = [node for node in before.graph if REPLACEMENTS[edit.replacement].refusal(node, before) is None]
    for done, node in enumerate(nodes):
        reporter.progress("Comparing each replaced layer alone", done, len(nodes))
        if (alone := isolate(before, node)) is None:
            return None
        try:
            edited = apply_edit(alone, edit.changed(layer=node.name, all_of_kind=False))
            found += [_compare_networks(alone, edited, "the layer's definition", magnitude) for magnitude in magnitudes]
        except WorkbenchError:
            return None
    order = ("same", "unverified", "different")
    return max(found, key=lambda item: (order.index(item.verdict), item.largest_difference or 0), default=None)


def _compare_cut(before: ir.Model, after: ir.Model, edit: Cut) -> Evidence:
    """The part that is kept is fed what the whole gave it. Layers past the new outputs need not be known."""
    starts = [name_of(tensor_named(before.graph, name)) for name in edit.inputs]
    ends = [name_of(value) for value in after.graph.outputs]
    whole = apply_edit(before, Cut(outputs=(*ends, *starts)))
    old, new = NodeInterpreter(whole), NodeInterpreter(after)

    def pairs(inputs: Arrays) -> list[tuple[Array, Array]]:
        expected = inputs | old.run(inputs)
        actual = new.run({tensor.name: expected[tensor.name] for tensor in inputs_of(after)})
        return [(expected[name], actual[name]) for name in ends]

    return _on_random_inputs(whole, pairs, _BEFORE)


def _compare_at_new_shape(before: ir.Model, after: ir.Model, edit: SetShape) -> Evidence | None:
    """A new batch size must give each sample what it got alone. Other new sizes must at least run."""
    own = next(tensor for tensor in inputs_of(before) if tensor.name == edit.input).shape or ()
    changed = [axis for axis, size in enumerate(own) if isinstance(size, int) and size != edit.shape[axis]]
    if not changed:
        return None
    old, new, signature = NodeInterpreter(before), NodeInterpreter(after), signature_of(after)
    batch = own[0] if isinstance(own[0], int) else signature_of(before).fixed_batch or 1
    try:
        old.run(random_inputs(inputs_of(before), batch))
    except WorkbenchError as error:
        return unverified(f"{error.problem} So the new shape could not be tried.")
    tried = [_tried(tensor, was, batch) for tensor, was in zip(inputs_of(after), inputs_of(before), strict=True)]
    if 0 in changed and not signature.is_batched and any((tensor.shape or (0,))[0] == batch for tensor in tried):
        return unverified(OTHERS_KEEP_THEIR_BATCH)
    inputs = random_inputs(tried, batch)
    try:
        actual = new.run(inputs)
    except CannotEvaluate as error:
        raise InputError(
            f"The shape {shape_text(edit.shape)} does not fit input '{edit.input}', which is {shape_text(own)}. "
            f"{error.problem}",
            "Keep the sizes that the network's layers depend on.",
        ) from error
    if not signature.is_batched or 0 not in changed:
        return unverified("The network runs at this size, but it had no outputs at this size to compare with.")
    expected, count = signature.run_samples(old.run, inputs, batch), len(inputs[edit.input])
    return compare(zip(expected.values(), actual.values(), strict=True), _BEFORE, count, _rounding(before))


def _tried(tensor: TensorInfo, was: TensorInfo, batch: int) -> TensorInfo:
    """A dimension that is now open is tried at its old size, except the batch, which is tried at twice that."""

    def size_of(axis: int, new: Dimension, old: int) -> int:
        if own := range_of(new):  # It is tried at another size than the network had, to show that it takes one.
            return next(size for size in (2 * old, old // 2, own.high, own.low) if size in own and size != old)
        return new if isinstance(new, int) else old * (2 if axis == 0 else 1)

    sizes = enumerate(zip(tensor.shape or (), was.sized(batch), strict=True))
    return tensor.changed(shape=tuple(size_of(axis, new, old) for axis, (new, old) in sizes))


class _Broken(WorkbenchError):
    """The network ran before the edit, and fails after it."""


def _on_random_inputs(
    model: ir.Model, pairs: Callable[[Arrays], Iterable[tuple[Array, Array]]], against: str
) -> Evidence:
    tensors, batch = inputs_of(model), signature_of(model).fixed_batch or 1
    runs = int(np.clip(_MOST_WORK / work_of(model, _WORK_PER_LAYER), 1, max(_MOST_INPUTS // batch, 1)))
    try:
        results = [list(pairs(random_inputs(tensors, batch, seed))) for seed in range(runs)]
    except _Broken as error:
        return Evidence(verdict="different", against=against, remark=f"It no longer runs. {error.problem}")
    # The runs of one output are judged together, since one alone may happen to be near zero.
    joined = []
    for output in zip(*results, strict=True):
        odd = next((pair for pair in output if pair[0].shape != pair[1].shape), None)
        expected, actual = (np.concatenate([array.ravel() for array in side]) for side in zip(*output, strict=True))
        joined.append(odd or (expected, actual))
    return compare(joined, against, runs * batch, _rounding(model))


def _rounding(model: ir.Model) -> float:
    values = (value for node in model.graph for value in (*node.inputs, *node.outputs) if value is not None)
    halves = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
    return _ROUNDING_IN_HALF if any(value.dtype in halves for value in values) else _ROUNDING
