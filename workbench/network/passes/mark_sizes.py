"""Choosing the sizes at which a network with ranges or open axes is tried, and noting them on its inputs.

The first is the usual one, at which the network is timed and explained: the largest of a range. The others are the
smallest, and two between that differ from axis to axis. Symbolic inference tells which sizes the layers take. Where it
cannot see through them all, the reference tries each.
"""

from contextlib import suppress
from itertools import product

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from workbench.base.errors import WorkbenchError
from workbench.network.graph import name_of, note_trial_shapes, shape_of, signature_of, state_of
from workbench.network.ranges import SizeRange, range_of
from workbench.network.reference.evaluator import Reference
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.network.shapes.inference import is_anonymous
from workbench.network.shapes.size_wording import limits_of
from workbench.network.shapes.symbolic import SymbolicShapes, infer_extents
from workbench.network.state import PAST
from workbench.network.tensors import AxisLimits

# What an open axis is taken to allow, and the sizes to try it at: for a picture's side first, and for any other.
_OPEN_LOW, _OPEN_HIGH = 1, 3072
_OPEN_SIDES, _OPEN_LENGTHS = (224, 512, 64), (64, 512, 256)
_PROMPTS = 0, 2, 6, 28
_BATCH = 0
_Axes = dict[ir.Value, list[int | SizeRange]]
_Shapes = list[tuple[int, ...]]


def mark_sizes(model: ir.Model, *, has_batch: bool = True) -> None:
    """With `has_batch`, a first axis whose range starts at 1 counts samples, as an open one does."""
    for value in model.graph.inputs:
        note_trial_shapes(value, ())
    if any(shape_of(value) is None for value in model.graph.inputs) or not _ranges_in(_axes_of(model, has_batch)):
        return
    copy = model.clone()
    if copy.functions:
        InlinePass()(copy)
    axes = _axes_of(copy, has_batch)
    given = {value: [size or 1 for size in shape] for value, shape in axes.items()}
    found = infer_extents(copy, given, allows_one_size=True)
    trials = _trials(copy, axes, found)
    for number, (value, shape) in enumerate(zip(model.graph.inputs, axes.values(), strict=True)):
        note_trial_shapes(value, [shapes[number] for shapes in trials], [_limits(found, size) for size in shape])


def _limits(found: SymbolicShapes, size: int | SizeRange) -> AxisLimits:
    if isinstance(size, int):
        return AxisLimits(size or 1, size, size or 1, 1)
    limits = limits_of(found.space, found.space.ranges.index(size))
    # An end that comes from the one assumed for open axes is no limit, and nor is one that others' sizes set.
    is_alone = len(found.space.free) == len(found.space.ranges) and not found.space.joined_groups
    is_unlimited = size.name.startswith(" ") and (limits.high + limits.step > _OPEN_HIGH or not is_alone)
    return limits._replace(high=0) if is_unlimited else limits


def _axes_of(model: ir.Model, has_batch: bool) -> _Axes:
    shapes = {value: shape_of(value) or () for value in model.graph.inputs}
    firsts = (shape[0] for shape in shapes.values() if shape and not isinstance(shape[0], int))
    batches = {size for size in firsts if (own := range_of(size)) is None or (has_batch and own.low == 1)}

    def axis_of(value: ir.Value, axis: int, size: int | str | None) -> int | SizeRange:
        if isinstance(size, int):
            return size
        if size in batches and (axis == 0 or not is_anonymous(size)):
            return _BATCH
        # The names of open axes start with a space, which no range's does.
        is_own = is_anonymous(size) or shapes[value].count(size) > 1
        return range_of(size) or SizeRange(f" {name_of(value)} {axis}" if is_own else f" {size}", _OPEN_LOW, _OPEN_HIGH)

    return {value: [axis_of(value, *each) for each in enumerate(shape)] for value, shape in shapes.items()}


def _ranges_in(axes: _Axes) -> list[SizeRange]:
    return list({size.name: size for shape in axes.values() for size in shape if isinstance(size, SizeRange)}.values())


def _trials(model: ir.Model, axes: _Axes, found: SymbolicShapes) -> list[_Shapes]:
    """Each has the shape of every input."""
    is_certain = not found.refusals and all(_is_followed(node, found) for node in model.graph if node.inputs)
    numbers, reference = {each.name: number for number, each in enumerate(found.space.ranges)}, None

    def shapes_near(trial: int, guess: tuple[int, bool, str]) -> _Shapes:
        wanted = _wanted(axes, trial, *guess) | _short_steps(model, axes, trial)
        point = found.space.nearest({number: wanted[name] for name, number in numbers.items()})
        return [tuple(n if isinstance(n, int) else point[numbers[n.name]] for n in shape) for shape in axes.values()]

    def runs(shapes: _Shapes) -> bool:
        nonlocal reference
        for value, shape in zip(model.graph.inputs, shapes, strict=True):
            note_trial_shapes(value, [shape])
        with suppress(WorkbenchError):
            reference = reference or Reference(model)
            reference.run(synthetic_inputs(model, signature_of(model).fixed_batch or 1))
            return True
        return False

    is_open = any(name.startswith(" ") for name in numbers)
    turns = range(len(_OPEN_LENGTHS) if is_open else 1)
    guesses = list(product(turns, (False, True)[: 1 + is_open], ("", *(numbers if 2 < len(numbers) <= 4 else ()))))
    if is_certain:
        return _distinct([shapes_near(trial, guesses[0]) for trial in range(4)])
    best: list[_Shapes] = []
    for guess in guesses:
        tried = _distinct([shapes_near(trial, guess) for trial in range(4)])
        best = max(best, list(filter(runs, tried)), key=len)
        if best == tried or (best and len(numbers) <= 2):
            break
    # It may have layers that nothing runs yet. Ranges are the user's word, and an open axis is nobody's.
    return best or ([] if is_open else _distinct([shapes_near(n, guesses[0]) for n in range(4)]))


def _short_steps(model: ir.Model, axes: _Axes, trial: int) -> dict[str, int]:
    """The usual step of a network with a cache is the shortest. The others are prompts that leave room for more."""
    cache = (state := state_of(model)) and state.cache
    steps = [shape[cache.axis] for value, shape in axes.items() if cache and value.name == cache.input]
    longer = min(_PROMPTS[trial], cache.limit // 3) if cache else 0
    own = {step.name: step.low + longer for step in steps if isinstance(step, SizeRange)}
    return own | ({PAST: 1} if cache else {})


def _is_followed(node: ir.Node, found: SymbolicShapes) -> bool:
    """A lookup in another input can need that to be long enough, which no shape shows."""
    if node.outputs[0] not in found.shapes:
        return False
    is_lookup = node.op_type.startswith("Gather") and node.inputs[1] not in found.values
    return not is_lookup or len(found.space.free) < 2


def _distinct(trials: list[_Shapes]) -> list[_Shapes]:
    return [shapes for number, shapes in enumerate(trials) if shapes not in trials[:number]]


def _wanted(axes: _Axes, trial: int, turn: int, is_middle_one: bool, total: str) -> dict[str, int]:
    """An open axis in the middle may be a batch, as in a recurrent state. One size may be the `total` of the others."""
    wanted: dict[str, int] = {}
    for shape in axes.values():
        own = [(axis, size) for axis, size in enumerate(shape) if isinstance(size, SizeRange)]
        for place, (axis, size) in enumerate(own):
            if size.name.startswith(" "):
                usual = (_OPEN_SIDES if len(shape) > 3 and len(own) > 1 else _OPEN_LENGTHS)[turn]
                sizes = [usual, usual // 2, usual * (5 + place) // 4 + 1, usual * (6 - place) // 8 + 1]
                sizes = [1] * 4 if is_middle_one and axis < len(shape) - 1 else sizes
            else:
                low, span = size.low, size.high - size.low
                sizes = [size.high, low, (low + span * (3 + 2 * place) // 8) | 1, (low + span // (9 + 9 * place)) + 2]
            wanted.setdefault(size.name, sizes[trial])
    return wanted | ({total: sum(wanted.values()) - wanted[total]} if total else {})
