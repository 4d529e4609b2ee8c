"""The tensors that fp16 or bf16 cannot hold, found by range analysis of the graph alone.

Keeping a layer in fp32 is of no use if its result is cast straight back. Calibration does not help either, since a
zero row or a large index need not be among the samples. So three kinds of value are followed through the graph:

- **Magnitudes that a constant brings in.** `Clip(n, 1e-12)` can give 1e-12, its square root 1e-6 and the reciprocal of
  that 1e6. An attention mask brings in -3e38. A tensor stays in fp32 while it can take a magnitude outside the format.
- **Whole numbers.** fp16 counts to 2,048 and bf16 to 256. Arithmetic on an index that may be larger stays in fp32, and
  so does arithmetic whose result is rounded to a whole number.
- **Probabilities that a logarithm reads.** A softmax or a sigmoid rounds to exactly 0 or 1, whose logit is infinite.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from workbench.network.graph import computed_operands, constant_of, operand, shape_of
from workbench.network.tensors import Array
from workbench.network.traversal import reachable
from workbench.precision.formats import NumberFormat

# A tensor that spans fewer units in the last place than this has lost its signal.
FEWEST_ULPS = 8
_LARGEST_EPSILON = 1e-3

_MOVES = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile", "Transpose", "Slice", "Split"),
    *("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Concat", "Where", "Pad", "Trilu"),
}
_KEEPS_MAGNITUDE = _MOVES | {"Abs", "Neg", "Relu", "Clip", "Min", "Max", "ReduceMin", "ReduceMax"}
_SUMS = {"Add", "Sub", "Sum", "ReduceSum", "ReduceMean", "CumSum"}
_ROUNDS = {"Floor", "Ceil", "Round", "Mod"}
_ARITHMETIC = _KEEPS_MAGNITUDE | _SUMS | _ROUNDS | {"Mul", "Div"}
_SATURATES = {"Softmax", "Sigmoid", "Tanh", "Exp"}
_NORMS = {"ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceSum", "ReduceMean", "Sqrt", "Pow"}


class _Magnitude(NamedTuple):
    magnitude: float
    # The reciprocal of a norm is large only where what it multiplies is small.
    is_reciprocal: bool = False


def tensors_beyond(graph: ir.Graph, form: NumberFormat) -> dict[ir.Value, str]:
    """Each with the reason why a layer that gives or reads it stays in fp32."""
    beyond = dict.fromkeys(_whole_numbers(graph, form), f"it works on whole numbers that {form.name} would round")
    vanishes = f"its smallest values would vanish in {form.name}"
    for value, magnitudes in _propagate_magnitudes(graph, form).items():
        if any(each.magnitude > form.largest for each in magnitudes):
            beyond[value] = f"its largest values would overflow {form.name}"
        elif any(each.magnitude < least_magnitude(form) for each in magnitudes):
            # An epsilon so small says that the norm which it is added to can be as small.
            beyond |= dict.fromkeys([value, *_upstream(value.producer(), _is_part_of_a_norm)], vanishes)
    for node in (node for node in graph if node.op_type == "Log"):
        before = _upstream(node, lambda producer: producer.op_type in _ARITHMETIC | _SATURATES)
        if any((producer := value.producer()) and producer.op_type in _SATURATES for value in before):
            beyond |= dict.fromkeys(before, f"a logarithm reads it, and {form.name} would round it to 0 or 1")
    return beyond


def least_magnitude(form: NumberFormat) -> float:
    return form.smallest * FEWEST_ULPS


def _holds(form: NumberFormat, magnitude: float) -> bool:
    return not magnitude or least_magnitude(form) <= magnitude <= form.largest


def _largest_count(form: NumberFormat) -> float:
    """Every whole number up to this one is exact."""
    return 2 / form.epsilon


def largest_of(weights: Array) -> float:
    """Infinities are exact in every format."""
    return float(np.abs(weights).max(initial=0, where=np.isfinite(weights)))


def _propagate_magnitudes(graph: ir.Graph, form: NumberFormat) -> dict[ir.Value, set[_Magnitude]]:
    known: dict[ir.Value, set[_Magnitude]] = {}
    for node in (node for node in graph if not node.domain):
        read = {each for value in computed_operands(node) for each in known.get(value, ())}
        if found := {each for each in _magnitudes_after(node, read, form) if 0 < each.magnitude < math.inf}:
            known |= {value: {min(found), max(found)} for value in _floats(node.outputs)}
    return known


def _magnitudes_after(node: ir.Node, read: set[_Magnitude], form: NumberFormat) -> Iterable[_Magnitude]:
    op, stored = node.op_type, [array for array in map(constant_of, _floats(node.inputs)) if array is not None]
    constants = [_Magnitude(largest_of(array)) for array in stored]
    epsilons = [each for each, array in zip(constants, stored, strict=True) if _is_epsilon(array)]
    huge = [each for each in (*read, *constants) if each.magnitude > form.largest]
    if op == "Cast" and node.inputs[0] is not None and _is_wide_integer(node.inputs[0]):
        # A class times 7,680 sets its boxes apart for suppression.
        return [_Magnitude(_largest_integer(node.inputs[0]))]
    if op in ("Clip", "Min", "Max"):  # A huge limit is one that is never reached.
        return [*read, *epsilons]
    if op in _KEEPS_MAGNITUDE:
        return [*read, *epsilons, *huge]
    if op in _SUMS:
        return [*epsilons, *huge]
    if op in ("Sqrt", "Reciprocal"):
        return [_raised(each, 0.5 if op == "Sqrt" else -1) for each in read]
    if op == "Pow" and (powers := constant_of(node.inputs[1])) is not None:
        return [_raised(each, float(power)) for each in read for power in np.unique(powers)]
    if op in ("Conv", "ConvTranspose", "Gemm", "MatMul") and constant_of(operand(node, 1)) is not None:
        return [each for each in constants[:1] if not _holds(form, each.magnitude)]
    if op in ("Mul", "Div") and constants and (factor := constants[0].magnitude):
        if op == "Div" and constant_of(node.inputs[0]) is not None:
            read = {_raised(each, -1) for each in read}
        elif op == "Div":
            factor = 1 / factor
        scaled = [each._replace(magnitude=each.magnitude * factor) for each in read]
        return scaled or [_Magnitude(factor)] * (not _holds(form, factor))
    return [each for each in huge if op == "Mul" and not each.is_reciprocal]


def _raised(known: _Magnitude, power: float) -> _Magnitude:
    with np.errstate(over="ignore"):
        return _Magnitude(float(np.float64(known.magnitude) ** power), known.is_reciprocal != (power < 0))


def _is_epsilon(array: Array) -> bool:
    return 0 < largest_of(array) <= _LARGEST_EPSILON and array.min() == array.max()


def _is_part_of_a_norm(node: ir.Node) -> bool:
    return node.op_type in _NORMS or (node.op_type == "Mul" and node.inputs[0] is node.inputs[1])


def _whole_numbers(graph: ir.Graph, form: NumberFormat) -> set[ir.Value]:
    """Indices and what is computed from them alone, and the arithmetic that leads up to a rounding."""
    indices: set[ir.Value] = set()
    rounded: set[ir.Value] = set()
    for node in (node for node in graph if not node.domain and node.inputs):
        source, result = node.inputs[0], node.outputs[0]
        if node.op_type == "Cast" and source is not None and _largest_integer(source) > _largest_count(form):
            indices.update(_floats([result]))
        elif node.op_type in _ARITHMETIC:
            among = [value in indices for value in _floats(computed_operands(node))]
            is_index = any(among) and (all(among) or node.op_type in _MOVES)
            if is_index or any(_counts_too_far(value, form) for value in _floats(node.inputs)):
                indices.update(_floats(node.outputs))
        if node.op_type in _ROUNDS or (node.op_type == "Cast" and _is_wide_integer(result)):
            rounded.update(_upstream(node, lambda producer: producer.op_type in _ARITHMETIC))
            rounded.update(_floats(node.outputs))
    return indices | rounded


def _largest_integer(value: ir.Value) -> float:
    """A bound on its magnitude. 0 for a tensor that holds no integers of more than 8 bits."""
    if not _is_wide_integer(value):
        return 0
    while (producer := value.producer()) is not None and producer.inputs and (source := producer.inputs[0]) is not None:
        if producer.op_type in ("ArgMax", "ArgMin", "TopK") and (producer.op_type != "TopK" or value.index() == 1):
            shape, axis = shape_of(source), producer.attributes.get_int("axis", -1 if producer.op_type == "TopK" else 0)
            return size - 1 if shape and isinstance(size := shape[axis], int) else math.inf
        if producer.op_type not in ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather"):
            break
        value = source
    return math.inf


def _is_wide_integer(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer() and value.dtype.bitwidth > 8


def _counts_too_far(value: ir.Value, form: NumberFormat) -> bool:
    """Whether it is a table of whole numbers, such as positions, which the format would change."""
    array = constant_of(value)
    if array is None or array.size < 2 or not _largest_count(form) < largest_of(array) <= min(form.largest, 2**24):
        return False
    return bool((array == np.rint(array)).all() and (array.astype(form.numpy_type) != array).any())


def _upstream(start: ir.Node | None, passes: Callable[[ir.Node], bool]) -> list[ir.Value]:
    """The tensors that lead to a node through nothing but layers that pass the test."""

    def operands(node: ir.Node | None) -> list[ir.Value]:
        read = _floats(computed_operands(node)) if node else []
        return [value for value in read if (producer := value.producer()) and passes(producer)]

    return reachable(operands(start), lambda value: operands(value.producer()))


def _floats(values: Iterable[ir.Value | None]) -> list[ir.Value]:
    return [value for value in values if value is not None and value.dtype == ir.DataType.FLOAT]
