"""Keeping a NaN in the inputs from becoming a plausible answer.

A byte cannot hold a NaN, so QuantizeLinear turns one into an ordinary value. Each input that gets quantized is
therefore summed, sample by sample, and NaN is added to the outputs of a sample whose sum is NaN:

    y + Where(Abs(ReduceSum(x)) <= limit, 0, NaN)

An infinity counts too, except where the float network would turn it into a finite number, as Tanh or Softmax does.
The sum is taken as early as possible, which is at the network's input unless a layer on the way can drop values.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import onnx_ir as ir

from workbench.base.errors import WorkbenchError
from workbench.network.editor import GraphEditor
from workbench.network.graph import computed_operands, name_of, rank_of, shape_of, signature_of, source_layers
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.shapes.inference import fix_batch
from workbench.network.tensors import Array
from workbench.precision.analysis.placement import Placement
from workbench.precision.patterns import KEEPS_SCALE, WEIGHTED

_BOUND = {"Tanh", "Sigmoid", "HardSigmoid", "Clip", "Erf", "Softmax"}
_BOUND_BELOW = {"Relu", "Elu", "Exp", "Div", "Pow"}
# A NaN in an operand of these gives a NaN in the result.
_PASS_NAN = {
    *(WEIGHTED | KEEPS_SCALE | _BOUND | _BOUND_BELOW),
    *("Add", "Sub", "Mul", "Sum", "Neg", "Abs", "Concat", "Pad", "Expand", "Resize", "DepthToSpace", "SpaceToDepth"),
    *("AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum", "LeakyRelu", "PRelu", "Gelu", "HardSwish"),
    *("Sqrt", "BatchNormalization", "InstanceNormalization", "LayerNormalization"),
}
_LOOK_FOR_NAN = {"IsNaN", "IsInf"}


class _Infinity(IntEnum):
    """What an infinity has become in float. One weighted layer gives it both signs, and a second adds those up."""

    FINITE = 0
    ONE_SIGN = 1
    BOTH_SIGNS = 2
    NAN = 3

    def after(self, node: ir.Node) -> "_Infinity":
        if self in (_Infinity.FINITE, _Infinity.NAN):
            return self
        if node.op_type in WEIGHTED:
            return _Infinity(self + 1)
        if node.op_type in ("InstanceNormalization", "LayerNormalization"):
            return _Infinity.NAN
        is_bounded = node.op_type in _BOUND or (node.op_type in _BOUND_BELOW and self == _Infinity.ONE_SIGN)
        return _Infinity.FINITE if is_bounded else self


# The tensors to sum, each with what an infinity in it becomes.
Probes = dict[ir.Value, _Infinity]


@dataclass(frozen=True)
class NanChecks:
    by_output: dict[ir.Value, Probes]
    # For those of these tensors whose first axis counts samples, how many rows each sample has.
    rows: dict[ir.Value, int]


def plan_checks(model: ir.Model, placement: Placement, has_finite_inputs: bool = False) -> NanChecks:
    """For a network that is about to be quantized as `placement` says."""
    by_output = _find_probes(model.graph, placement)
    if has_finite_inputs:
        inner = {y: {x: it for x, it in probes.items() if not x.is_graph_input()} for y, probes in by_output.items()}
        by_output = {output: probes for output, probes in inner.items() if probes}
    tensors = {*by_output, *(probe for probes in by_output.values() for probe in probes)}
    return NanChecks(by_output, _rows_of_a_sample(model, tensors) if tensors else {})


def write_checks(graph: ir.Graph, checks: NanChecks) -> list[ir.Node]:
    """Returns the new nodes, which must stay in fp32."""
    editor, old = GraphEditor(graph), set(graph)
    for output, probes in checks.by_output.items():
        writer, result, name = _Writer(editor, output), output, name_of(output)
        output.name = editor.tensor_name(f"{name}.unchecked")
        for probe, infinity in probes.items():
            counts_infinity = infinity != _Infinity.FINITE
            rows = checks.rows.get(output) if checks.rows.get(probe) == 1 else None
            result = writer.append("Add", [result, writer.flags(probe, counts_infinity, rows)], output.dtype)
            result.shape = output.shape
        result.name = name
        for index in [index for index, value in enumerate(graph.outputs) if value is output]:
            graph.outputs[index] = result
    return [node for node in graph if node not in old]


def _find_probes(graph: ir.Graph, placement: Placement) -> dict[ir.Value, Probes]:
    """For each output, the tensors whose NaN it gets in float and would not get once `placement` is written."""
    held: dict[ir.Value, Probes] = {value: {value: _Infinity.ONE_SIGN} for value in graph.inputs if _is_float(value)}
    held = {value: probes for value, probes in held.items() if value not in placement.ports}  # int8 has no NaN.
    lost: dict[ir.Value, Probes] = {}
    tests: set[ir.Value] = set()
    for node in graph:
        operands = computed_operands(node)
        if node.op_type in _LOOK_FOR_NAN or (node.op_type == "Equal" and len(set(node.inputs)) == 1):
            tests.update(node.outputs)
        elif tests.intersection(operands):
            tests.update(value for value in node.outputs if value.dtype == ir.DataType.BOOL)
        carried, gone = _after(node, held), _after(node, lost)
        if node in placement.nodes:
            carried, gone = {}, _merged([carried, gone])
        if node.op_type == "Where" and node.inputs[0] in tests:  # The network deals with them itself.
            gone = {}
        for result in filter(_is_float, node.outputs):
            lost[result] = gone
            if node.op_type in _PASS_NAN and not node.domain and all(x.dtype == ir.DataType.FLOAT for x in carried):
                held[result] = carried
            elif carried:
                held[result] = {result: _Infinity.ONE_SIGN}
    return {value: lost[value] for value in graph.outputs if lost.get(value)}


def _merged(several: list[Probes]) -> Probes:
    merged: Probes = {}
    for probes in several:
        for probe, infinity in probes.items():
            merged[probe] = max(merged.get(probe, infinity), infinity)
    return merged


def _after(node: ir.Node, known: Mapping[ir.Value, Probes]) -> Probes:
    probes = _merged([known.get(value, {}) for value in computed_operands(node)])
    return {probe: infinity.after(node) for probe, infinity in probes.items()}


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()


def _rows_of_a_sample(model: ir.Model, tensors: Collection[ir.Value]) -> dict[ir.Value, int]:
    """From shapes at a fixed batch, since a declared one can be wrong. Empty where a run is one sample."""
    signature = signature_of(model)
    if signature.fixed_batch == 1:
        return {}
    count, sized = signature.fixed_batch or 2, model.clone()
    for value in (value for node in sized.graph for value in node.outputs):
        value.shape = None
    with suppress(WorkbenchError):  # An open size is the build's to report.
        fix_batch(sized, count)
        fold_constants(sized)
    found = ir.convenience.create_value_mapping(sized.graph)
    shapes = {value: shape_of(found[value.name]) for value in tensors if value.name in found and rank_of(value)}
    sizes = {value: shape[0] for value, shape in shapes.items() if shape}
    return {value: size // count for value, size in sizes.items() if isinstance(size, int) and size % count == 0}


class _Writer:
    """Appends nodes as part of the layer that gives an output."""

    def __init__(self, editor: GraphEditor, output: ir.Value) -> None:
        last = output.producer()
        assert last is not None and output.dtype is not None
        self._editor, self._sources, self._name = editor, source_layers(last)[-1:], f"{output.name}.nan_check"
        self._dtype, self._rank = output.dtype, rank_of(output) or 0

    def flags(self, probe: ir.Value, counts_infinity: bool, rows: int | None) -> ir.Value:
        """0 or NaN for each of the `rows` of each sample of the output, or with None one number for it all."""
        total, rank = probe, rank_of(probe) or 0
        is_shaped = rows is None or (rows == 1 and rank == self._rank)
        if rows is None:
            total = self.append("ReduceSum", [probe], keepdims=0)
        elif rank > 1:
            total = self.append("ReduceSum", [probe, np.arange(1, rank, dtype=np.int64)], keepdims=1)
        limit = np.array(np.finfo(np.float32).max if counts_infinity else np.inf, np.float32)
        is_valid = self.append("LessOrEqual", [self.append("Abs", [total]), limit], ir.DataType.BOOL)
        choices = [np.array(number, self._dtype.numpy()) for number in (0, np.nan)]
        flags = self.append("Where", [is_valid, *choices], self._dtype)
        if rows is not None and rows > 1:
            flags = self.append("Reshape", [flags, np.array([-1, 1], np.int64)], self._dtype)
            flags = self.append("Expand", [flags, np.array([1, rows], np.int64)], self._dtype)
        shape = np.array([-1, *[1] * (self._rank - 1)], np.int64)
        return flags if is_shaped else self.append("Reshape", [flags, shape], self._dtype)

    def append(
        self, op: str, operands: Sequence[ir.Value | Array], dtype: ir.DataType | None = None, **attributes: int
    ) -> ir.Value:
        name = f"{self._name}.{op.lower()}"
        inputs = [x if isinstance(x, ir.Value) else self._editor.weight(f"{name}.operand", x) for x in operands]
        result = self._editor.append(op, name, inputs, sources=self._sources, **attributes)
        result.type = ir.TensorType(dtype or ir.DataType.FLOAT)
        return result
