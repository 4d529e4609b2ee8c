"""Bringing a network with ties into the one form that every engine keeps state for.

Afterwards an engine only has to hand each tied output to its input, and a reset only has to write zeros:

- The axis that counts the streams comes first. Silero's `state` of 2 × batch × 128 becomes batch × 2 × 128.
- State starts as zeros. Where MATLAB has saved another start, one more tensor says whether a stream has begun.
- The caller gets no tied output. One that is to be shown is copied.
- A decoder's `attention_mask` and `position_ids` are computed from the length of its cache.

It is done after all other edits, and only to the copy that is run or built, so the user goes on seeing their own graph.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.base import limits
from workbench.base.errors import InputError, WorkbenchError
from workbench.network.batch_axis.propagation import keeps_rows_apart
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    INITIAL_STATE,
    MIXES_ROWS,
    STATE,
    is_pinned,
    name_of,
    note_trial_shapes,
    pin_shape,
    shape_of,
    signature_of,
    tensor_info,
)
from workbench.network.passes.upgrade_opset import upgrade
from workbench.network.ranges import SizeRange, range_of
from workbench.network.shapes.inference import reinfer_shapes
from workbench.network.state import PAST, Cache, State, StateTensor
from workbench.network.tensors import Dimension
from workbench.repair.edits import KeepState
from workbench.repair.state.axes import appending, ends_of, growing_axis, recurrent_rows, stream_axes

USUAL_LIMIT = 1024
# Of a step whose length is open. Memory is laid out for it, so a longer prompt goes in pieces.
_LONGEST_STEP = 1024
_MASK, _POSITIONS = re.compile(r"(decoder_)?attention_mask"), re.compile(r"position_ids|cache_position")
_RANGE_OPSET, _MOST_GUESSES = 11, 8
_Shape = tuple[Dimension, ...]


def with_state(model: ir.Model, edit: KeepState) -> ir.Model:
    """A copy whose signature has the state. The two share their weights."""
    first = _Rewrite(model, edit, {})
    tied, doubts = first.apply(), first.doubtful_axes
    if not doubts:
        return tied
    # Two layers at a batch of two: the streams lie along whichever axis keeps the rows apart.
    for axes in islice(product(*doubts.values()), _MOST_GUESSES):
        guess = _Rewrite(model, edit, dict(zip(doubts, axes, strict=True))).apply()
        with suppress(WorkbenchError):
            if keeps_rows_apart(guess, signature_of(guess).fixed_batch):
                return guess
    return tied


def is_supplied(value: ir.Value) -> bool:
    """Whether an engine with a cache computes this input itself."""
    rank = len(shape_of(value) or ())
    is_whole = value.dtype is not None and value.dtype.is_integer()
    is_mask = bool(_MASK.fullmatch(name_of(value))) and rank == 2
    return is_mask or (bool(_POSITIONS.fullmatch(name_of(value))) and rank in (1, 2) and is_whole)


def _declare(value: ir.Value, shape: list[Dimension]) -> None:
    if is_pinned(value):
        pin_shape(value, [size or "batch" for size in shape])
    else:
        value.shape = ir.Shape(shape)


class _Rewrite:
    def __init__(self, model: ir.Model, edit: KeepState, guesses: Mapping[_Shape, int]) -> None:
        self._model, self._edit, self._limit = model.clone(), edit, edit.limit or USUAL_LIMIT
        self._model.metadata_props.pop(MIXES_ROWS, None)
        for value in self._model.graph.inputs:  # They were chosen for the network without its ties.
            note_trial_shapes(value, ())
        # For each shape of state in which several axes could count the streams: the one to take, and all of them.
        self._guesses, self.doubtful_axes = guesses, dict[_Shape, list[int]]()
        self._prologue: list[ir.Node] = []

    def apply(self) -> ir.Model:
        model, ties = self._model, self._edit.ties
        if twice := [tie.input for number, tie in enumerate(ties) if tie.input in (x.input for x in ties[:number])]:
            raise InputError(f"The input '{twice[0]}' is tied already.", "Tie each input to one output.")
        axes = [growing_axis(*ends_of(model.graph, tie)) for tie in ties]
        grows = any(axis is not None for axis in axes)
        if grows or any(INITIAL_STATE in value.metadata_props for value in model.graph.inputs):
            upgrade(model, _RANGE_OPSET, check=False)
        graph, self._editor = model.graph, GraphEditor(model.graph)
        ends = [ends_of(graph, tie) for tie in ties]
        others = [value for value in graph.inputs if value not in {given for _, given in ends}]
        supplied = [value for value in others if grows and is_supplied(value)]
        if not (own := [value for value in others if value not in supplied]):
            raise InputError("With these ties, the network would have no input left.", "Leave one input untied.")
        for (_, given), axis in zip(ends, axes, strict=True):
            self._fix_inner_batch(given, axis, own)
        hidden = {output for output, _ in ends if output.name not in self._edit.shown}
        hidden = hidden if set(graph.outputs) - hidden else set()
        seen = signature_of(model).changed(
            inputs=tuple(map(tensor_info, own)), outputs=tuple(tensor_info(x) for x in graph.outputs if x not in hidden)
        )
        first = (shape_of(own[0]) or (1,))[0]
        self._streams: Dimension = first if seen.is_batched or isinstance(first, int) else 1
        self._is_batched, self._pins = seen.is_batched, any(map(is_pinned, graph.inputs))
        self._started: ir.Value | None = None
        self._tensors: list[StateTensor] = []
        growing = [(*pair, axis) for pair, axis in zip(ends, axes, strict=True) if axis is not None]
        cache = self._cache(own, *growing[0][:2]) if growing else None
        for value in hidden:
            graph.outputs.remove(value)
            value.name = self._editor.tensor_name(f"{value.name}.computed")
        for tie, (output, given), axis in zip(ties, ends, axes, strict=True):
            self._tie(output, given, axis, tie.output if output in hidden else None)
            hidden.discard(output)
        if self._is_batched and range_of(self._streams) and MIXES_ROWS not in model.metadata_props:
            self._open_batch()
        if cache is not None:
            self._supply(supplied, cache)
            self._bound_steps(own, cache)
        graph.insert_before(graph[0], self._prologue)
        state = State(tensors=tuple(self._tensors), cache=cache, has_rows=self._is_batched)
        size = sum(prod(each.sized(1, self._limit)) * np.dtype(each.dtype).itemsize for each in state.tensors)
        limits.STATE.check(size, "The state would take")
        model.metadata_props[STATE] = state.model_dump_json()
        reinfer_shapes(model, keep_declared=True)
        return model

    def _fix_inner_batch(self, given: ir.Value, growing: int | None, own: list[ir.Value]) -> None:
        """Where time comes first, as PyTorch's layers have it, the state's open axis is the inputs' second.

        Only a first axis counts streams, so this one gets the size that the inputs have there, or 1 if that is open.
        """
        shape, (first, *later) = list(shape_of(given) or ()), shape_of(own[0]) or (1,)
        axes = stream_axes(given, growing, None)
        clues = (shape[axes[0]], recurrent_rows(given)) if axes else ()
        rows = next((size for size in clues if size is not None and size in (first, *later)), first)
        if rows == first:
            return
        shape[axes[0]] = rows if isinstance(rows, int) else 1
        _declare(given, shape)
        for value in () if isinstance(rows, int) else (*self._model.graph.inputs, *self._model.graph.outputs):
            if rows in (sizes := shape_of(value) or ()):
                _declare(value, [1 if size == rows else size for size in sizes])

    def _tie(self, output: ir.Value, given: ir.Value, growing: int | None, name: str | None) -> None:
        """`name` is the output's own, if that is free now."""
        batch = self._streams if isinstance(self._streams, int) else None
        axes, shape = stream_axes(given, growing, batch), list(shape_of(given) or ())
        axis = self._guesses.get(tuple(shape), next(iter(axes), None))
        if len(axes) > 1 and batch != 1 and self._is_batched:
            self.doubtful_axes[tuple(shape)] = axes
        if axis is not None and not isinstance(shape[axis], int):
            shape[axis] = self._streams if self._streams is not None else "batch"
        past = f"{PAST}=0:{max(1, self._limit - 1)}"
        if growing is not None:
            shape[growing] = past
        if self._is_batched and (axis is None or shape[axis] not in (batch, self._streams or "batch")):
            if batch != 1:  # The rows share this state, so they are no streams.
                self._model.metadata_props[MIXES_ROWS] = "1"
            axis = None
        order = sorted(range(len(shape)), key=lambda each: each != axis)
        gains_axis = self._is_batched and batch == 1 and axis is None and growing is None
        declared = [*[1] * gains_axis, *(shape[each] for each in order)]

        own_name, given.name = name_of(given), self._editor.tensor_name(f"{given.name}.given")
        fresh = value = self._new_input(own_name, given.type, declared)
        if gains_axis:
            value = self._add("Reshape", value, self._integers(shape))
            output = self._editor.append("Reshape", f"{own_name}.next", [output, self._integers(declared)])
        elif order != sorted(order):
            value = self._add("Transpose", value, perm=np.argsort(order).tolist())
            output = self._editor.append("Transpose", f"{own_name}.next", [output], perm=order)
        else:
            output = self._editor.append("Identity", f"{own_name}.next", [output])
        if start := json.loads(given.metadata_props.get(INITIAL_STATE, "[]")):
            value = self._starting_at(start, value, shape, axis)
        self._replace_input(given, value)
        sizes = [size if isinstance(size, int) else 0 if size == past else None for size in declared]
        self._add_tensor(fresh, output, name, sizes)

    def _new_input(self, name: str, kind: Any, shape: list[Dimension]) -> ir.Value:
        """Beside an input whose size the graph cannot declare, it cannot declare its batch either."""
        value = ir.Value(name=name, type=kind, shape=ir.Shape(shape))
        if self._pins and shape and shape[0] == self._streams:
            value.shape = ir.Shape([None, *shape[1:]])
            pin_shape(value, [size or "batch" for size in shape])
        self._model.graph.inputs.append(value)
        return value

    def _replace_input(self, old: ir.Value, new: ir.Value) -> None:
        self._model.graph.inputs.remove(old)
        ir.convenience.replace_all_uses_with(old, new)

    def _add_tensor(self, given: ir.Value, output: ir.Value, name: str | None, shape: list[int | None]) -> None:
        output.name, output.type = name or output.name, given.type
        self._model.graph.outputs.append(output)
        dtype = tensor_info(given).dtype
        self._tensors.append(StateTensor(output=name_of(output), input=name_of(given), dtype=dtype, shape=tuple(shape)))

    def _starting_at(self, start: list[float], value: ir.Value, shape: list[Dimension], axis: int | None) -> ir.Value:
        """`start` in place of the value, for a stream that has not begun."""
        sizes = [1 if each == axis or not isinstance(size, int) else size for each, size in enumerate(shape)]
        if len(start) != prod(sizes):
            raise InputError(f"The first state that is saved for '{value.name}' does not fit its shape.")
        if self._started is None:
            streams, kind = self._streams or "batch", ir.TensorType(ir.DataType.INT32)
            flags = self._new_input(self._editor.tensor_name("started"), kind, [streams, 1])
            zeros = self._add("Mul", flags, self._editor.weight("started.zero", np.zeros((), np.int32)))
            ones = self._add("Add", zeros, self._editor.weight("started.one", np.ones((), np.int32)))
            self._add_tensor(flags, ones, None, [streams if isinstance(streams, int) else None, 1])
            self._started = self._add("Cast", flags, to=ir.DataType.BOOL)
        along = [-1 if each == (axis or 0) else 1 for each in range(len(shape))]
        first = np.array(start, np.float32)
        started = self._add("Reshape", self._started, self._integers(along))
        return self._add("Where", started, value, self._editor.weight("first_state", first.reshape(sizes)))

    def _cache(self, own: list[ir.Value], output: ir.Value, given: ir.Value) -> Cache:
        """A step adds a fixed number of positions, or as many as its input has: tokens, where there are any."""
        found = appending(output, given)
        added = (shape_of(found[1]) or ())[found[0] :][:1] if found else ()
        if added and isinstance(added[0], int):
            return Cache(limit=self._limit, growth=added[0])
        leader = min(own, key=lambda value: (len(shape_of(value) or ()) < 2, tensor_info(value).dtype[0] == "f"))
        shape = list(shape_of(leader) or ())
        axis = next((each for each, size in enumerate(shape) if each and not isinstance(size, int)), len(shape) > 1)
        return Cache(limit=self._limit, input=name_of(leader), axis=int(axis)) if shape else Cache(limit=self._limit)

    def _open_batch(self) -> None:
        """An engine has one number of streams, which its build sets, so a range of them is only an open batch."""
        for value in (*self._model.graph.inputs, *self._model.graph.outputs):
            if self._streams in (shape := shape_of(value) or ()):
                _declare(value, ["batch" if size == self._streams else size for size in shape])

    def _bound_steps(self, own: list[ir.Value], cache: Cache) -> None:
        """A step's length gets a range within the limit, which bounds it anyway."""
        leader = next((value for value in own if value.name == cache.input), None)
        size = (shape_of(leader) or ())[cache.axis] if leader else 1
        if isinstance(size, int):
            return
        given = range_of(size) or SizeRange("step", 1, _LONGEST_STEP)
        longest = max(given.low, min(given.high, self._limit))
        bounded = str(replace(given, high=longest)) if longest > given.low else longest
        for value in own:
            axes = enumerate(shape_of(value) or ())
            shape = [
                bounded if (size and old == size) or (value is leader and axis == cache.axis) else old
                for axis, old in axes
            ]
            if bounded in shape:
                _declare(value, shape)

    def _supply(self, inputs: list[ir.Value], cache: Cache) -> None:
        if not inputs:
            return
        values = {name_of(value): value for value in self._model.graph.inputs}
        tensor = next(each for each in self._tensors if each.growing_axis is not None)

        def size(name: str, axis: int) -> ir.Value:
            return self._add("Gather", self._add("Shape", values[name]), self._integers([axis]))

        def scalar(value: ir.Value) -> ir.Value:
            return self._add("Gather", value, self._integers(0))

        past, rows = size(tensor.input, tensor.growing_axis or 0), size(tensor.input, 0)
        new = size(cache.input, cache.axis) if cache.input else self._integers([cache.growth])
        total = self._add("Add", past, new)
        for old in inputs:
            if _MASK.fullmatch(name_of(old)):
                one = self._editor.weight(f"{old.name}.one", np.ones((1, 1), tensor_info(old).dtype))
                value = self._add("Expand", one, self._add("Concat", rows, total, axis=0))
            else:
                value = self._add("Range", scalar(past), scalar(total), self._integers(1))
                if len(shape_of(old) or ()) == 2:
                    value = self._add("Expand", value, self._add("Concat", rows, new, axis=0))
                value = value if old.dtype == ir.DataType.INT64 else self._add("Cast", value, to=old.dtype)
            self._replace_input(old, value)

    def _add(self, op: str, *operands: ir.Value, **attributes: Any) -> ir.Value:
        self._prologue.append(node := self._editor.node(op, f"state.{op}", operands, **attributes))
        return node.outputs[0]

    def _integers(self, values: object) -> ir.Value:
        return self._editor.weight("state.sizes", np.array(values, np.int64))
