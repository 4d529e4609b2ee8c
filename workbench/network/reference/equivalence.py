"""Checking that a rewritten network still computes what the network did.

Both are run on a few of the project's samples, where it has any, and on seeded inputs, the original by the reference. A
rewrite may round in another order, and how far that moves an output depends on the network: little in most, but by a
whole level after a quantization or an ArgMax. So a difference beyond plain rounding is weighed against the network's
own sensitivity, which is measured by running it again with its inputs and weights slightly perturbed. Only a difference
well above that counts as a change.

A decision such as an ArgMax or a suppression can hide a fault before it, so the scores that it reads are compared too.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from itertools import chain, islice
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.graph import STATE, constant_of, downstream_values, is_random, name_of, operand, signature_of
from workbench.network.operation_counts import multiply_adds, sizes_or_ones
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.input_range import scaled_to_input_range
from workbench.network.reference.synthetic_inputs import mark_settings, synthetic_inputs
from workbench.network.tensors import Array, Arrays, by_channel

Run = Callable[[Arrays], Arrays]

_MOST_CASES, _MOST_WORK, _MOST_WORK_TWICE = 12, 2e9, 1e10
_DECISIONS = {"ArgMax", "ArgMin", "TopK", "NonMaxSuppression", "Hardmax", "Sign", "NonZero"}
_DECISIONS |= {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN"}
# Plain rounding as a share of a channel's largest value, and the perturbation that stands for it, by arithmetic.
_FP32, _FP16, _QUANTIZED = (1e-4, 1e-5), (5e-3, 2e-3), (2e-2, 4e-3)
_SMALLEST_CHANNEL = 1e-2  # Of the largest. A channel near zero carries the rounding of the sums that it came from.
_ABOVE_SENSITIVITY = 4


_SAMPLES: ContextVar[Arrays | None] = ContextVar("samples", default=None)


@contextmanager
def checking_on(samples: Arrays | None) -> Iterator[None]:
    """Every check within also runs these, a row each. Synthetic inputs can saturate a network and so hide a change."""
    token = _SAMPLES.set(samples)
    try:
        yield
    finally:
        _SAMPLES.reset(token)


def checked_samples() -> Arrays | None:
    """Those of the `checking_on` that the caller is within."""
    return _SAMPLES.get()


def is_cheap(model: ir.Model, batch: int) -> bool:
    return work_of(model) * batch <= _MOST_WORK


class EquivalenceCheck:
    """What a network gives for some seeded inputs. It has no cases if the reference cannot run the network."""

    def __init__(self, model: ir.Model, batch: int | None = None) -> None:
        """By default an open batch is run at 2, since 1 hides a confusion of axes, unless one run takes seconds."""
        self._model = model.clone()
        mark_settings(self._model)
        drawn = (value for node in self._model.graph if is_random(node) for value in node.outputs)
        random = downstream_values(self._model.graph, drawn)
        self.inner = _scores(self._model.graph, random)
        self._watched = [name_of(value) for value in self._model.graph.outputs if value not in random] + self.inner
        expose(self._model, self.inner)
        self._rounding, self._perturbation = _arithmetic(self._model)
        self._cases: list[tuple[Arrays, Arrays]] = []
        try:
            reference = Reference(self._model)
            for size in (batch,) if batch else (2, 1) if work_of(model) <= _MOST_WORK_TWICE else (1,):
                self._cases = self._cases or self._run_cases(reference, size)
        except (CannotEvaluate, InputError):
            pass  # It has blockers, which the check reports.

    @property
    def is_known(self) -> bool:
        return bool(self._cases)

    def change_in(self, model: ir.Model) -> str | None:
        """How a rewritten network differs from this one. None if it does not, or if that cannot be told."""
        if not self._cases:
            return None
        expose(model := model.clone(), self.inner)
        try:
            return self.change_by(Reference(model).run)
        except CannotEvaluate as error:
            return f"it no longer loads. {error.problem}"

    def change_by(self, run: Run) -> str | None:
        """The same for anything that runs the network. Inner tensors are compared where it gives them."""
        for index, (inputs, expected) in enumerate(self._cases):
            try:
                actual = run(inputs)
            except CannotEvaluate as error:
                return f"it no longer runs. {error.problem}"
            for name in (name for name in self._watched if name in actual):
                if not self._agrees(expected[name], actual[name], name, index):
                    return f"it changes '{name}'."
        return None

    def _run_cases(self, reference: Reference, batch: int) -> list[tuple[Arrays, Arrays]]:
        """A costly network has one case, which is then a real sample if there is one."""
        count = int(np.clip(_MOST_WORK / (work_of(self._model) * batch or 1), 1, _MOST_CASES))
        count = max(count, 2) if STATE in self._model.metadata_props else count
        cases: list[tuple[Arrays, Arrays]] = []
        for inputs in chain(islice(self._real_inputs(batch), (count + 1) // 2), self._synthetic_inputs(batch, count)):
            with suppress(CannotEvaluate):
                cases.append((given := self._with_state(inputs, cases), reference.run(given)))
            if len(cases) == count:
                break
        return cases

    def _with_state(self, inputs: Arrays, earlier: list[tuple[Arrays, Arrays]]) -> Arrays:
        """The cases are the steps of a sequence, since state that is still zero would hide what reads it."""
        signature = signature_of(self._model)
        held = signature.state.after(earlier[-1][1]) if signature.state and earlier else {}
        has_room = signature.state is not None and signature.state.has_room(held, inputs)
        return signature.with_first_state(held | inputs if has_room else inputs)

    def _real_inputs(self, batch: int) -> Iterator[Arrays]:
        samples, signature = _SAMPLES.get() or {}, signature_of(self._model)
        size = signature.fixed_batch or batch
        for start in range(0, min(map(len, samples.values()), default=0), size):
            yield signature.one_batch({name: array[start:] for name, array in samples.items()}, size)

    def _synthetic_inputs(self, batch: int, count: int) -> Iterator[Arrays]:
        """Standard normal inputs, then positive ones, which a root or a logarithm takes, then large ones.

        Each three are used by turns in the range that the first layers expect, and as they are.
        """
        values = {name_of(value): value for value in self._model.graph.inputs}
        settings = signature_of(self._model).settings
        for seed in range(count):
            inputs = synthetic_inputs(self._model, batch, seed)
            for name, array in inputs.items():
                if array.dtype.kind == "f" and name not in settings:
                    draws = np.asarray((array, np.abs(array), array * 8)[seed % 3])
                    inputs[name] = draws if seed // 3 % 2 else scaled_to_input_range(values[name], draws)
            yield inputs

    def _agrees(self, expected: Array, actual: Array, name: str, case: int) -> bool:
        if expected.shape != actual.shape or expected.dtype != actual.dtype:
            return any(other[name].shape != expected.shape for other in self._perturbed[case])
        if expected.dtype.kind not in "biuf":
            return all(map(np.array_equal, expected.ravel(), actual.ravel()))
        if not expected.size or np.array_equal(expected, actual, equal_nan=True):
            return True
        error, size = self._errors(expected, actual), self._errors(expected, np.zeros_like(expected))
        # Whole numbers are exact, unless they are quantized values that follow a rounding.
        share = self._rounding if expected.dtype.kind == "f" or expected.dtype.itemsize == 1 else 0
        size = np.maximum(size, _SMALLEST_CHANNEL * size.max() or 1)
        if (error <= share * size).all():
            return True
        others = [other[name] for other in self._perturbed[case]]
        if any(other.shape != expected.shape for other in others):
            return True
        moved = np.max([np.zeros_like(error), *(self._errors(expected, other) for other in others)], axis=0)
        # A flip falls on one channel in one run and on another in the next, so they share what is found of any.
        sensitivity = np.minimum(moved.max(), (moved / size).max() * size)
        return bool((error <= share * size + _ABOVE_SENSITIVITY * sensitivity).all())

    def _errors(self, expected: Array, actual: Array) -> Array:
        """By channel, where the network's own value is finite."""
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(expected.astype(float) - actual.astype(float)), nan=np.inf, posinf=np.inf)
        errors = by_channel(np.where(np.isfinite(expected), errors, 0))
        if (self._rounding, self._perturbation) != _QUANTIZED:
            return np.asarray(errors.max(axis=1))
        # Single quantized values flip all the time, so it takes the whole tensor to tell a fault.
        return np.array([np.sqrt(np.mean(np.square(errors)))])

    @cached_property
    def _perturbed(self) -> list[list[Arrays]]:
        """For each case, the outputs of a few runs that differ from it by no more than rounding could."""
        generator, model = np.random.default_rng(0), self._model.clone()

        def perturb(array: Array) -> Array:
            factors = 1 + self._perturbation * generator.standard_normal(array.shape, np.float32)
            return np.asarray(array * factors, array.dtype)

        weighted = (node for node in model.graph.all_nodes() if node.op_type in {*_WEIGHTED, "QuantizeLinear"})
        for value in dict.fromkeys(operand(node, 1) for node in weighted):
            if value is not None and (array := constant_of(value)) is not None and array.dtype.kind == "f":
                value.const_value = ir.tensor(perturb(array), name=value.name)
        reference, settings = Reference(model), signature_of(model).settings
        found: list[list[Arrays]] = [[] for _ in self._cases]
        for outputs, (inputs, _) in zip(found, self._cases, strict=True):
            for _ in range(4 if len(self._cases) > 1 else 1):
                moved = {n: perturb(a) if a.dtype.kind == "f" and n not in settings else a for n, a in inputs.items()}
                try:
                    outputs.append(reference.run(moved))
                except CannotEvaluate:
                    continue
        return found


def expose(model: ir.Model, names: Iterable[str]) -> None:
    """Make outputs of those of these tensors that the network still computes."""
    values = {value.name: value for node in model.graph for value in node.outputs if not value.is_graph_output()}
    model.graph.outputs.extend([values[name] for name in names if name in values])


def _scores(graph: ir.Graph, random: set[ir.Value]) -> list[str]:
    """The computed float tensors that a decision reads, or that noise is added to."""
    deciding = (node for node in graph if node.op_type in _DECISIONS or not random.isdisjoint(node.outputs))
    read = dict.fromkeys(value for node in deciding for value in node.inputs if value is not None)
    return [
        name_of(value)
        for value in read
        if value.dtype == ir.DataType.FLOAT and value.producer() and value not in random and not value.is_graph_output()
    ]


def _arithmetic(model: ir.Model) -> tuple[float, float]:
    nodes = list(model.graph.all_nodes())
    if any(node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear")) for node in nodes):
        return _QUANTIZED
    halves = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
    return _FP16 if any(value.dtype in halves for node in nodes for value in node.outputs) else _FP32


def work_of(model: ir.Model, per_layer: float = 1e5) -> float:
    """Roughly what one run costs, in multiply-adds, with an overhead for each layer and each input value."""
    values = sum(prod(sizes_or_ones(value)) for value in model.graph.inputs)
    return sum(multiply_adds(node) + per_layer for node in model.graph) + 1e3 * values
