"""Synthetic inputs, for a network that has no data.

Most inputs take any numbers. Some are settings, such as a sample rate that picks a branch, a threshold that must lie
between 0 and 1, or a count. Each of their elements is followed to the operand that it becomes, and gets a value that
this operand takes. For example, an input that reaches TopK's `k` is given 1, where a random number would be refused.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.graph import SETTINGS, constant_of, name_of, operand, shape_of, signature_of, tensor_info
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.signature import Settings
from workbench.network.tensors import Array, Arrays

_MOST_ELEMENTS, _MAX_DEPTH, _MOST_TRIES = 64, 16, 8
_LEAST_PENALTY = 1e4
_KEEP_ORDER = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Abs", "Floor", "Ceil", "Round"}
# By operator and operand, a value that it takes.
_TAKEN = {
    ("NonMaxSuppression", 2): 10,
    ("NonMaxSuppression", 3): 0.5,
    ("NonMaxSuppression", 4): 0.25,
    ("TopK", 1): 1,
    ("Range", 0): 0,
    ("Range", 1): 4,
    ("Range", 2): 1,
    ("Slice", 1): 0,
    ("Slice", 2): 1,
    ("Slice", 4): 1,
    ("Tile", 1): 1,
    ("Expand", 1): 1,
    ("ConstantOfShape", 0): 1,
    ("Pad", 1): 0,
    ("Resize", 2): 1,
    ("Upsample", 1): 1,
    ("OneHot", 1): 2,
    ("CumSum", 1): 0,
    ("Loop", 0): 2,
    ("Dropout", 1): 0,
    ("Dropout", 2): 0,
    ("QuantizeLinear", 1): 0.05,
    ("DequantizeLinear", 1): 0.05,
}


def synthetic_inputs(model: ir.Model, batch: int, seed: int = 0) -> Arrays:
    signature = signature_of(model).for_steps
    if SETTINGS not in model.metadata_props:
        signature = signature.changed(settings=_settings_of(model))
    return signature.synthetic_inputs(batch, seed)


def mark_settings(model: ir.Model) -> None:
    """Note the settings in the network, for its signature and for the copies that are built from it."""
    model.metadata_props.pop(SETTINGS, None)
    if settings := _settings_of(model):
        model.metadata_props[SETTINGS] = json.dumps(settings)


def _settings_of(model: ir.Model) -> Settings:
    """Where an input is compared with constants, the network may take only one of them, so each is tried."""
    choices: dict[str, list[list[float]]] = {}
    for value in model.graph.inputs:
        with suppress(InputError):  # Its size is open.
            if value.dtype is not None and value.dtype.is_floating_point() and _is_mask(value, _MAX_DEPTH):
                choices[name_of(value)] = [[1]]
            elif (count := prod(tensor_info(value).sized())) <= _MOST_ELEMENTS:
                found: list[list[float]] = [[] for _ in range(count)]
                choices[name_of(value)] = found
                for element, number in _uses(value, np.arange(count), _MAX_DEPTH):
                    found[element] += [] if number in found[element] else [number]
            elif (
                value.dtype is not None and value.dtype.is_integer() and any(_is_divisor(*use) for use in value.uses())
            ):
                choices[name_of(value)] = [[1]]
    turns = min(max((len(each) for found in choices.values() for each in found), default=0), _MOST_TRIES)
    tries: list[Settings] = [
        {
            name: tuple(each[turn % len(each)] if each else None for each in found)
            for name, found in choices.items()
            if any(found)
        }
        for turn in range(turns)
    ]
    if len(tries) > 1:
        with suppress(CannotEvaluate, InputError):
            reference, signature = Reference(model), signature_of(model)
            for settings in tries:
                with suppress(CannotEvaluate):
                    reference.run(signature.changed(settings=settings).synthetic_inputs(1))
                    return settings
    return tries[0] if tries else {}


def _uses(value: ir.Value, elements: Array, depth: int) -> Iterator[tuple[int, float]]:
    """Each element of the input with a value for it. `elements` says which of them `value` holds, in order."""
    for node, position in value.uses() if depth else ():
        if node.domain:
            continue
        for numbers in _taken_by(node, position, elements.size):
            if len(numbers) == elements.size:
                yield from zip(elements.tolist(), numbers, strict=True)
        for result, held in _passed_on(node, elements) if position == 0 else ():
            yield from _uses(result, held, depth - 1)


def _passed_on(node: ir.Node, elements: Array) -> Iterator[tuple[ir.Value, Array]]:
    shape = shape_of(node.inputs[0]) if node.inputs[0] is not None else None
    is_flat = shape is not None and len(shape) == 1
    constants = [constant_of(value) for value in node.inputs[1:] if value is not None]
    numbers = [array.ravel().tolist() for array in constants if array is not None and array.dtype.kind == "i"]
    if node.op_type in _KEEP_ORDER:
        yield node.outputs[0], elements
    elif not is_flat or len(numbers) != len(constants):
        return
    elif node.op_type == "Gather" and numbers and elements.size:
        yield node.outputs[0], elements.take(np.array(numbers[0], int), mode="wrap")
    elif node.op_type == "Slice":
        starts, ends = numbers[:2] or (node.attributes.get_ints(name, ()) for name in ("starts", "ends"))
        if len(starts) == len(ends) == 1:
            yield node.outputs[0], elements[starts[0] : ends[0] : (numbers[3:] or [[1]])[0][0] or 1]
    elif node.op_type == "Split":
        sizes = numbers[0] if numbers else node.attributes.get_ints("split")
        parts = np.split(elements, np.cumsum(sizes)[:-1]) if sizes else np.array_split(elements, len(node.outputs))
        yield from zip(node.outputs, parts, strict=False)


def _taken_by(node: ir.Node, position: int, count: int) -> list[list[float]]:
    """The choices for the `count` elements of one operand, likeliest first."""
    role = node.op_type, position
    if role in _TAKEN or _is_divisor(node, position):
        return [[_TAKEN.get(role, 1)] * count]
    if role in (("Reshape", 1), ("Resize", 3)) and node.inputs[0] is not None:
        shapes = (shape_of(value) or () for value in (node.outputs[0], node.inputs[0]))
        known = [[size for size in shape if isinstance(size, int)] for shape in shapes]
        flat = [[1] * (count - 1) + [-1]] if node.op_type == "Reshape" else []
        return [list(map(float, sizes)) for sizes in (*known, *flat) if len(sizes) == count][:1]
    if node.op_type in ("LSTM", "GRU", "RNN") and position == 4 and node.inputs[0] is not None:
        length = (shape_of(node.inputs[0]) or (1, 1))[node.attributes.get_int("layout", 0) % 2]
        return [[length if isinstance(length, int) else 1] * count]
    compared = constant_of(operand(node, 1 - position)) if node.op_type == "Equal" else None
    if compared is not None and count == 1 == compared.size and _picks_a_branch(node.outputs[0], _MAX_DEPTH):
        return [[float(compared.item())], [float(not compared.item())]]
    return []


def _is_mask(value: ir.Value, depth: int, is_inverted: bool = False) -> bool:
    """Whether one less it is scaled to a huge penalty, as for Unity's actions. Random floats would drown the scores."""
    for node in value.consumers() if depth else ():
        constants = map(constant_of, node.inputs if node.op_type in ("Add", "Sub", "Mul") else ())
        numbers = [abs(array.item()) for array in constants if array is not None and array.size == 1]
        if node.op_type == "Mul" and is_inverted and numbers and numbers[0] >= _LEAST_PENALTY:
            return True
        is_unit = numbers == [1]
        if is_unit or (node.op_type in {*_KEEP_ORDER, "Slice", "Split"} and node.inputs[0] is value):
            inverts = is_inverted or (is_unit and node.op_type != "Mul")
            if any(_is_mask(result, depth - 1, inverts) for result in node.outputs):
                return True
    return False


def _is_divisor(node: ir.Node, position: int) -> bool:
    dtype = node.outputs[0].dtype if node.op_type in ("Div", "Mod") and position == 1 else None
    return dtype is not None and dtype.is_integer()


def _picks_a_branch(condition: ir.Value, depth: int) -> bool:
    logic = (node for node in condition.consumers() if node.op_type in {*_KEEP_ORDER, "Not", "And", "Or"})
    is_read = any(node.op_type == "If" for node in condition.consumers())
    return is_read or (depth > 0 and any(_picks_a_branch(node.outputs[0], depth - 1) for node in logic))
