"""Trying ties: a short sequence with the state kept, against the user's own network with its outputs fed back."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.graph import INITIAL_STATE, name_of, shape_of, signature_of, tensor_info
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.interpreter import NodeInterpreter
from workbench.network.reference.stepping import Stepper
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays, TensorInfo, random_inputs, stretched
from workbench.repair.comparison import compare, unverified
from workbench.repair.edits import Evidence, KeepState
from workbench.repair.state.axes import ends_of, growing_axis
from workbench.repair.state.rewrite import is_supplied, with_state
from workbench.repair.state.suggestions import suggested_ties

_STEPS, _LONGER, _ROUNDING = 8, 3, 1e-5
_LENGTHS, _TOKENS = (64, 512, 256), (1,)

_Run = Callable[[Arrays], Arrays]


def with_limit(model: ir.Model, edit: KeepState) -> KeepState:
    """A cache's limit is stated. With none given, it is the usual one, or as many positions as the network knows."""
    tied = with_state(model, edit)
    signature = signature_of(tied)
    if signature.state is None or (cache := signature.state.cache) is None:
        if edit.limit is not None:
            raise InputError("None of the tied tensors grows, so there is nothing to limit.", "Leave the limit out.")
        return edit
    others = (tie for tie in suggested_ties(model.graph) if all(tie.input != each.input for each in edit.ties))
    if missing := [tie for tie in others if growing_axis(*ends_of(model.graph, tie)) is not None]:
        raise InputError(
            f"The cache also has {missing[0]}{f' and {len(missing) - 1} more' * (len(missing) > 1)}, and all of it "
            "has to grow together.",
            "Tie them at once: choose Keep as state on the Network page, or run `workbench state PROJECT --suggested`.",
        )
    state, run = signature.state, _runner(tied)
    inputs = next(_sequences(signature))[0]
    growth, rows = cache.growth_for(inputs), len(inputs[signature.inputs[0].name]) if signature.is_batched else 1
    if growth > cache.limit:
        raise InputError(f"A step adds {growth:,} positions, and the limit is {cache.limit:,}.", "Give a larger limit.")

    _check_growth(signature, run, inputs)

    def fails_at(length: int) -> bool:
        past = {each.input: np.zeros(each.sized(rows, length - growth), each.dtype) for each in state.tensors}
        with suppress(CannotEvaluate):
            grown = state.after(run(inputs | past))  # A sliding window stops growing.
            return any(grown[each.input].shape != each.sized(rows, length) for each in state.tensors if 0 in each.shape)
        return True

    if not fails_at(cache.limit) or fails_at(growth):
        return edit.changed(limit=cache.limit)
    most = growth - 1 + bisect_left(range(growth, cache.limit), True, key=fails_at)
    if edit.limit is not None:
        raise InputError(
            f"The network takes at most {most:,} positions, and the limit is {cache.limit:,}.",
            f"Give a limit of up to {most}.",
        )
    return edit.changed(limit=most)


def _check_growth(signature: Signature, run: _Run, inputs: Arrays) -> None:
    """A step whose length varies must add that many positions, which a network that subsamples does not."""
    assert signature.state is not None and signature.state.cache is not None
    cache = signature.state.cache
    leader = next((tensor for tensor in signature.inputs if tensor.name == cache.input), None)
    if leader is None or cache.axis not in leader.varying_axes:
        return
    length = min(cache.growth_for(inputs) + _LONGER, leader.limits_of(cache.axis).high)
    step, longer = (leader.shape or ())[cache.axis], {}
    for tensor in signature.inputs:
        sizes = zip(tensor.shape or (), inputs[tensor.name].shape, strict=True)
        longer[tensor.name] = stretched(inputs[tensor.name], [length if own == step else size for own, size in sizes])
    with suppress(CannotEvaluate):
        outputs = run(signature.with_first_state(longer))
        for kept in (each for each in signature.state.tensors if each.growing_axis is not None):
            if (added := outputs[kept.output].shape[kept.growing_axis or 0]) != length:
                raise InputError(
                    f"A step of {length} along '{cache.input}' adds {added} to the cache '{kept.input}', and a step "
                    "whose length varies has to add as many.",
                    f"Give '{cache.input}' one length, on the Network page or with `workbench shape`.",
                )


def compare_sequences(model: ir.Model, edit: KeepState) -> Evidence:
    """Raises an InputError if the ties do not fit the network."""
    mark_settings(tied := with_state(model, edit))
    signature, kept, own = signature_of(tied), _runner(tied), _runner(model)
    problem = ""
    for sequence in _sequences(signature):
        try:
            stepper = Stepper(signature, kept)
            actual = [stepper.run(inputs) for inputs in sequence]
            expected = list(_fed_by_hand(model, edit, own, signature, sequence))
        except CannotEvaluate as error:
            problem = error.problem
            continue
        pairs = ([np.stack([step[name] for step in side]) for side in (expected, actual)] for name in actual[0])
        against = "the network with its outputs fed back"
        return compare(((old, new) for old, new in pairs), against, len(sequence), _ROUNDING)
    return unverified(f"{problem} So no sequence could be tried.")


def _runner(model: ir.Model) -> _Run:
    try:
        return Reference(model).run
    except CannotEvaluate:  # It has layers that only their definitions can compute.
        return NodeInterpreter(model).run


def _sequences(signature: Signature) -> Iterator[list[Arrays]]:
    """One for each length at which open sizes are tried."""
    cache = signature.state and signature.state.cache
    for length in _TOKENS if cache else _LENGTHS:
        tensors = [_sized(tensor, length) for tensor in signature.for_steps.inputs]
        steps = [signature.with_settings(random_inputs(tensors, 1, seed)) for seed in range(_STEPS)]
        yield steps[: max(1, cache.limit // cache.growth_for(steps[0]))] if cache else steps


def _sized(tensor: TensorInfo, length: int) -> TensorInfo:
    try:
        return tensor.changed(shape=tensor.sized())
    except InputError:
        sizes = enumerate(tensor.shape or ())
        return tensor.changed(
            shape=tuple(size if isinstance(size, int) else length if axis else 1 for axis, size in sizes)
        )


def _fed_by_hand(
    model: ir.Model, edit: KeepState, run: _Run, signature: Signature, sequence: list[Arrays]
) -> Iterator[Arrays]:
    first = sequence[0][signature.inputs[0].name]
    rows, cache = len(first) if first.ndim else 1, signature.state and signature.state.cache
    held, length = {}, 0
    counts = {each.input: prod(each.sized(rows, 1)) for each in (signature.state.tensors if signature.state else ())}
    for output, given in (ends_of(model.graph, tie) for tie in edit.ties):
        axis, sizes = growing_axis(output, given), shape_of(given) or ()
        own = counts[name_of(given)] // prod(size for size in sizes if isinstance(size, int))
        shape = [0 if each == axis else size if isinstance(size, int) else own for each, size in enumerate(sizes)]
        start = json.loads(given.metadata_props.get(INITIAL_STATE, "[0]"))
        held[name_of(given)] = np.resize(np.array(start, tensor_info(given).dtype), shape)
    for inputs in sequence:
        past, length = length, length + (cache.growth_for(inputs) if cache else 0)
        for tensor in (tensor_info(value) for value in model.graph.inputs if cache and is_supplied(value)):
            row = np.ones(length) if "mask" in tensor.name else np.arange(past, length)
            held[tensor.name] = (np.tile(row, (rows, 1)) if len(tensor.shape or ()) == 2 else row).astype(tensor.dtype)
        yield (outputs := run(held | inputs))
        held = {tie.input: outputs[tie.output] for tie in edit.ties}
