"""Measuring how far rounding alone can move a network's outputs, by running it with noise in every layer.

A right engine adds up in another order than the reference, fuses layers, and approximates exp and tanh. How far that
moves an output depends on the network: a sum may cancel, a quantizer turns the last bit into a whole unit, and a
MaxPool that gives indices turns it into another place. No table of tolerances knows that, so it is measured, as in
Monte Carlo arithmetic. A copy of the network gets seeded random noise wherever an engine may round:

    y = Conv(x, w)    becomes    y = Conv(x * (1 + noise), w) * (1 + noise)

The typical runs have a few times the noise of a real engine. They come in pairs of opposite sign, so that a tie goes
both ways in each pair. The wide runs have several times as much again. The engine has no say in any of them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.bundle.sequences import runner_after
from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, outer_operands, signature_of, subgraphs_of
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.reference.stepping import Stepper
from workbench.network.tensors import Array, Arrays
from workbench.precision.emulation import Emulator
from workbench.precision.retype import HALF_TYPES, retype_all
from workbench_resources.bundle.checking import GOES_ON

_PAIRS, _WIDE_RUNS, _WIDE_GAIN = 4, 8, 8.0
# In units of a quantizer's scale. On a CPU only values very near a tie go the other way. A GPU's runtime may compute
# in fp16 between quantizers, or fuse one away.
_CPU_DITHER, _GPU_DITHER, _WIDE_DITHER = 0.001, 0.25, 2.5
# An operator that rounds inside itself gets that noise on its scale, as if its values were this many units from zero.
_USUAL_QUANTIZED = 32
# fp8 numbers lie between a sixteenth and an eighth of their size apart.
_FP8_UNIT = 3 / 32
# How many numbers are drawn for a run. Each tensor reads them round and round from a place of its own. It is a prime,
# so that no two rows of a tensor get the same.
_POOL = 16381
_LARGEST_NOISY = 1e30


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# They move or choose values, and round none.
_EXACT = _ops("""Abs CastLike Cast CenterCropPad Clip Compress Concat ConcatFromSequence DepthToSpace Dropout Expand
Flatten Gather GatherElements GatherND GlobalMaxPool Identity If Loop Max MaxPool MaxUnpool Min Neg Pad ReduceMax
ReduceMin Relu Reshape ReverseSequence Scan SequenceAt Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK
Transpose Trilu Unique Unsqueeze Where DequantizeLinear ScatterElements ScatterND""")
# They give whole numbers, on which later arithmetic is exact.
_WHOLE = _ops("Ceil Floor Hardmax OneHot Range Round Sign")
_SHAPES = _ops("ConstantOfShape EyeLike Shape Size")
_ARITHMETIC = _ops("Add Div LeakyRelu Mean Mod Mul PRelu Sub Sum")
# Their approximations have an absolute error, which is a large share of a result near zero.
_SATURATING = _ops("Celu Cos Elu Erf Gelu GRU HardSigmoid Log LogSoftmax LSTM Mish RNN Selu Sigmoid Sin Softplus Tanh")
_WEIGHTED = _ops("Conv ConvTranspose Einsum Gemm GRU LSTM MatMul RNN")
_QUANTIZING = ("QLinear", "QGemm", "QAttention", "DynamicQuantize")


@dataclass(frozen=True)
class _Rounding:
    """The most noise that a layer gets in a typical run. All but `absolute` are shares of a value."""

    arithmetic: float
    sums: float
    absolute: float
    # An engine that folds or transforms weights rounds them again. That errs alike at every place of a picture.
    weights: float = 0


_SINGLE = _Rounding(arithmetic=2**-23, sums=2**-19, absolute=2**-22)
_TF32 = _Rounding(arithmetic=2**-23, sums=2**-9, absolute=2**-22, weights=2**-10)
_ROUNDINGS = {
    ir.DataType.DOUBLE: _SINGLE,  # The reference and TensorRT compute most of it in fp32.
    ir.DataType.FLOAT: _SINGLE,
    # TensorRT may keep a sum's running total in fp16.
    ir.DataType.FLOAT16: _Rounding(arithmetic=2**-10, sums=2**-8, absolute=2**-11, weights=2**-10),
    ir.DataType.BFLOAT16: _Rounding(arithmetic=2**-8, sums=2**-8, absolute=2**-11, weights=2**-8),
}


@dataclass(frozen=True)
class Hardware:
    is_gpu: bool = False
    uses_tf32: bool = False


@dataclass(frozen=True)
class Deviations:
    """How far an output has moved from its expected values. It is inf where it changed size or stopped being finite."""

    typical: Array  # For each pair of runs, and then for each case.
    widest: Array  # For each case, over all runs.
    is_coarse: bool  # Whether anything is rounded more coarsely than to fp32.
    # Whether the typical noise is hardly more than a real engine's, so that a rare flip may be missing from it.
    is_tight: bool


def deviations(
    model: ir.Model,
    inputs: Sequence[Arrays],
    expected: Sequence[Arrays],
    hardware: Hardware,
    resets: Sequence[int] = (),
) -> dict[str, Deviations]:
    """By output. `expected` are the reference's outputs for `inputs`.

    With state, each noisy run keeps its own through the `resets`, so that its noise adds up as an engine's does.
    """
    retype_all(model := model.clone(), ir.DataType.DOUBLE, ir.DataType.FLOAT)  # The runtime has few kernels for double.
    signature, noisy = signature_of(model), _NoisyNetwork(model, hardware)
    shapes = {name: (len(expected), *array.shape) for name, array in expected[0].items()}
    typical = {name: np.zeros((_PAIRS, *shape), np.float32) for name, shape in shapes.items()}
    widest = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    emulator, generator = Emulator(noisy.model), np.random.default_rng(0)

    def run(gains: Sequence[float], dither: float, into: Arrays) -> None:
        steppers = [Stepper(signature, emulator.run) for _ in gains]
        for case, (given, known) in enumerate(zip(inputs, expected, strict=True)):
            drawn = generator.uniform(-1, 1, _POOL)
            for gain, stepper in zip(gains, steppers, strict=True):
                with suppress(CannotEvaluate):  # An index has left its range, which it does in no working engine.
                    step = runner_after(stepper, resets[case] if resets else GOES_ON)
                    found = step(given | noisy.controls(drawn, gain, dither))
                    for name, moved in into.items():
                        moved[case] = np.maximum(moved[case], _distance(found[name], known[name]))

    dither = _GPU_DITHER if hardware.is_gpu else _CPU_DITHER
    for pair in range(_PAIRS):
        run((1, -1), dither, {name: moved[pair] for name, moved in typical.items()})
    for _ in range(_WIDE_RUNS):
        run((_WIDE_GAIN,), _WIDE_DITHER, widest)
    kind = noisy.is_coarse, noisy.has_halves or (noisy.is_coarse and hardware.is_gpu)
    return {name: Deviations(typical[name], np.maximum(widest[name], typical[name].max(0)), *kind) for name in shapes}


def _distance(found: Array, known: Array) -> Array:
    if found.shape != known.shape:
        return np.array(np.inf)
    found, known = found.astype(float), known.astype(float)
    with np.errstate(invalid="ignore"):
        apart = np.nan_to_num(np.abs(found - known), nan=np.inf, posinf=np.inf)
    apart = np.where(apart > np.finfo(np.float32).max, np.inf, apart)
    return np.where((found == known) | (np.isnan(found) & np.isnan(known)), 0, apart)


class _NoisyNetwork:
    """Adds the noise to `model`, and inputs for the numbers that it is made of."""

    def __init__(self, model: ir.Model, hardware: Hardware) -> None:
        self.model, self.is_coarse, self.has_halves = model, False, False
        self._editor, self._hardware, self._places = GraphEditor(model.graph), hardware, np.random.default_rng(0)
        # The noise needs broadcasting. ONNX Runtime loads an older file only if it has next to no standard layers.
        model.opset_imports[""] = max(model.opset_imports.get("", 0), 7)
        settings = [name for name, values in signature_of(model).settings.items() if None not in values]
        # The tensors that follow the inputs' values, and those of them that can carry a rounding error.
        self._varying = {value for value in model.graph.inputs if value.name not in settings}
        self._inexact = {value for value in self._varying if value.dtype in _ROUNDINGS}
        self._gain, self._noise, self._dither = controls = [
            ir.val(self._editor.tensor_name(name), ir.DataType.FLOAT, shape)
            for name, shape in (("gain", ()), ("noise", (_POOL,)), ("dither", (_POOL,)))
        ]
        self._visit(model.graph)
        model.graph.inputs.extend(controls)

    def controls(self, drawn: Array, gain: float, dither: float) -> Arrays:
        values = {self._gain: gain, self._noise: gain * drawn, self._dither: np.sign(gain) * dither * drawn}
        return {name_of(control): np.asarray(value, np.float32) for control, value in values.items()}

    def _visit(self, graph: ir.Graph) -> None:
        for node in list(graph):
            operands = outer_operands(node)
            if node.op_type in _SHAPES or self._varying.isdisjoint(operands):
                continue
            for inner in subgraphs_of(node):
                self._varying.update(inner.inputs)
                self._inexact.update(value for value in inner.inputs if value.dtype in _ROUNDINGS)
                self._visit(inner)
            self._varying.update(node.outputs)
            passes_on = node.op_type in _EXACT | _ARITHMETIC and node.op_type != "DequantizeLinear"
            if node.op_type not in _WHOLE and not (passes_on and self._inexact.isdisjoint(operands)):
                self._inexact.update(value for value in node.outputs if value.dtype in _ROUNDINGS)
                self._perturb(node)

    def _perturb(self, node: ir.Node) -> None:
        op = node.op_type
        floats = [(at, value) for at, value in enumerate(node.inputs) if value and value.dtype in _ROUNDINGS]
        if floats and (op == "QuantizeLinear" or op.startswith(_QUANTIZING)):
            self.is_coarse = True
            node.replace_input_with(floats[0][0], self._dithered(floats[0][1], node))
        results = [value for value in node.outputs if value.name and value.dtype in _ROUNDINGS]
        if op in _EXACT or op.startswith(_QUANTIZING) or not results:
            return
        assert results[0].dtype is not None
        is_tf32 = self._hardware.uses_tf32 and op in _WEIGHTED and results[0].dtype == ir.DataType.FLOAT
        rounding = _TF32 if is_tf32 else _ROUNDINGS[results[0].dtype]
        self.is_coarse |= rounding is not _SINGLE
        self.has_halves |= results[0].dtype in HALF_TYPES
        is_sum = op in _WEIGHTED or (op not in _ARITHMETIC and rounding is _SINGLE)
        for at, value in floats if is_sum else ():
            if value not in self._varying:
                if rounding.weights and at in (1, 2) and value.shape and value.shape.is_static():
                    node.replace_input_with(at, self._rounded_again(value, node, rounding))
            elif value.dtype not in HALF_TYPES:
                # Where terms cancel, the error is a share of them. A half has that noise from the layer before.
                noise = self._noise_on(value)
                node.replace_input_with(at, noise.added(noise.drawn(self._noise, rounding.sums), before=node))
        for value in results:
            self._replace_result(node, value, rounding.sums if is_sum else rounding.arithmetic, rounding)

    def _noise_on(self, value: ir.Value) -> "_Noise":
        return _Noise(self._editor, self._places, value)

    def _replace_result(self, node: ir.Node, value: ir.Value, size: float, rounding: _Rounding) -> None:
        users, graph = tuple(value.uses()), node.graph
        assert graph is not None
        noise = self._noise_on(value)
        offset = noise.drawn(self._noise, rounding.absolute) if node.op_type in _SATURATING else None
        noisy = noise.added(noise.drawn(self._noise, size), offset, after=node)
        for user, at in users:
            user.replace_input_with(at, noisy)
        if value.is_graph_output():
            name, value.name = value.name, self._editor.tensor_name("exact")
            noisy.name, noisy.shape = name, value.shape
            for at in [at for at, output in enumerate(graph.outputs) if output is value]:
                graph.outputs[at] = noisy
        self._varying.add(noisy)
        self._inexact.add(noisy)

    def _rounded_again(self, weights: ir.Value, node: ir.Node, rounding: _Rounding) -> ir.Value:
        """Noise along the first axis plus noise along the others, which is far less work than some for each weight."""
        assert weights.shape is not None
        first, *rest = weights.shape.numpy()
        noise, half = self._noise_on(weights), rounding.weights / 2
        parts = [noise.drawn(self._noise, half, shape) for shape in ([first, *[1] * len(rest)], [1, *rest])]
        if rounding is _TF32:  # Tensor cores may cut off the last bits, which errs one way.
            parts[0] = noise.apply("Add", parts[0], noise.apply("Mul", self._gain, noise.constant(half)))
        return noise.added(noise.apply("Add", *parts), before=node)

    def _dithered(self, value: ir.Value, node: ir.Node) -> ir.Value:
        noise = self._noise_on(value)
        scale = constant_of(node.inputs[1]) if node.op_type == "QuantizeLinear" else None
        if scale is None or scale.size != 1:
            return noise.added(noise.drawn(self._dither, 1 / _USUAL_QUANTIZED), before=node)
        if node.outputs[0].dtype == ir.DataType.FLOAT8E4M3FN:
            return noise.added(noise.drawn(self._dither, _FP8_UNIT), before=node)
        # What Relu has cut to zero is zero in every engine.
        dither = noise.drawn(self._dither, abs(float(scale.item())))
        return noise.added(None, noise.apply("Mul", dither, noise.apply("Sign", noise.wide)), before=node)


class _Noise:
    """The nodes that put noise on one tensor. They compute in fp32, and the result has the tensor's own type."""

    def __init__(self, editor: GraphEditor, places: np.random.Generator, value: ir.Value) -> None:
        self._editor, self._places, self._dtype = editor, places, value.dtype or ir.DataType.FLOAT
        self._nodes: list[ir.Node] = []
        self.wide = value if value.dtype == ir.DataType.FLOAT else self._cast(value, ir.DataType.FLOAT)

    def apply(self, op: str, *operands: ir.Value, **attributes: Any) -> ir.Value:
        self._nodes.append(self._editor.node(op, "noise", operands, **attributes))
        return self._nodes[-1].outputs[0]

    def constant(self, value: float | list[int]) -> ir.Value:
        return self._editor.weight("noise", np.array(value, np.int64 if isinstance(value, list) else np.float32))

    def drawn(self, pool: ir.Value, size: float, shape: list[int] | None = None) -> ir.Value:
        """Numbers from the pool times `size`, in the tensor's shape or in another."""
        start = int(self._places.integers(_POOL))
        count = self.constant([prod(shape)]) if shape else self.apply("Size", self.wide)
        end = self.apply("Add", count, self.constant([start]))
        rounds = self.apply("Add", self.apply("Div", end, self.constant([_POOL])), self.constant([1]))
        # Before opset 10, a Slice has fixed limits.
        op = "Slice" if self._editor.graph.opset_imports[""] >= 10 else "DynamicSlice"
        numbers = self.apply(op, self.apply("Tile", pool, rounds), self.constant([start]), end)
        shaped = self.apply("Reshape", numbers, self.constant(shape) if shape else self.apply("Shape", self.wide))
        return self.apply("Mul", shaped, self.constant(size))

    def added(
        self,
        share: ir.Value | None,
        offset: ir.Value | None = None,
        *,
        before: ir.Node | None = None,
        after: ir.Node | None = None,
    ) -> ir.Value:
        """`value * (1 + share) + offset`, with its nodes put into the graph."""
        result = self.apply("Add", self.wide, self.apply("Mul", self._bounded(), share)) if share else self.wide
        result = self.apply("Add", result, offset) if offset else result
        if self._dtype != ir.DataType.FLOAT:
            result = self._cast(result, self._dtype)
        result.dtype = self._dtype
        if before is not None:
            before.prepend(self._nodes)
        elif after is not None:
            after.append(self._nodes)
        return result

    def _bounded(self) -> ir.Value:
        """Masks hold the lowest float or minus infinity, of which a share would overflow, and then give NaN."""
        if self._editor.graph.opset_imports[""] < 11:
            return self.apply("Clip", self.wide, min=-_LARGEST_NOISY, max=_LARGEST_NOISY)
        return self.apply("Clip", self.wide, self.constant(-_LARGEST_NOISY), self.constant(_LARGEST_NOISY))

    def _cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return self.apply("Cast", value, to=int(dtype))
