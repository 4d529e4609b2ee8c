"""Sensitivity analysis: the error in the network's outputs when one layer alone is in a lower precision.

It ranks the layers for the guard, the budget search and the user's pins. The network is cut into stages and run once
in fp32. Then each layer in turn is run with fake-quantized weights and tensors, and only the stages after it are run
again. If fc2 alone in int8 adds noise of 1% of the outputs' power, its `LayerEffect.noise` is 0.01, or 20 dB.

Noise from different layers is taken to add up, so it does not show errors that cancel or magnify each other.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.data.fed_samples import fed_with_state
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import constant_of, name_of, scores_of, signature_of, source_layers
from workbench.network.reference.partition import Segment
from workbench.network.tensors import Array, Arrays, by_channel
from workbench.precision.formats import QUANTIZED
from workbench.precision.passes.convert_to_half import choose_halves, extremes_in
from workbench.precision.patterns import result_of, with_activation
from workbench.precision.pipeline import (
    Mix,
    prepare_quantization,
    simplified_fp32,
    upgrade_for,
    with_plain_convolutions,
)
from workbench.precision.quantize_weights import quantize_weights
from workbench.precision.settings import Effects, LayerEffect
from workbench.precision.weights import Weights

# Each sample runs half of the network, on average, for each layer. These bound that in multiplications and in stages.
_MOST_WORK, _MOST_STAGE_RUNS = 6e11, 4e5
_FEWEST_SAMPLES = 4
# A thread holds about so many tensors at once, and large ones leave room for fewer threads.
_MOST_THREADS, _TENSORS_A_THREAD, _MOST_BYTES_IN_THREADS = 8, 5, 2**31
_LEADING_CLASSES = 10


@dataclass(frozen=True)
class _Unit:
    """A layer, and what its lower precision does to the tensors that it touches."""

    nodes: tuple[ir.Node, ...]
    weights: Callable[[], Arrays]
    roundings: dict[str, Callable[[Array], Array]]
    work: int


def measure_effects(network: ir.Model, mix: Mix, samples: Samples, classifies: bool, reporter: Reporter) -> Effects:
    """Worst first. The scores of a network that `classifies` are judged together, and before any softmax."""
    reporter.progress("Preparing each layer")
    signature, model = signature_of(network), simplified_fp32(network)
    samples = fed_with_state(samples, network)
    upgrade_for(model, mix)
    units = list(_quantized_units(model, mix) if mix.precision in QUANTIZED else _half_units(model, mix))
    last = (scores := scores_of(model.graph)).producer()
    if classifies and last is not None and last.op_type in ("Softmax", "LogSoftmax") and last.inputs[0] is not None:
        model.graph.outputs.append(scores := last.inputs[0])
    judged = list(map(name_of, [scores] if classifies else model.graph.outputs))
    pipeline = _Pipeline(model, units, judged)

    work, batch = sum(unit.work for unit in units), signature.fixed_batch or 1
    affordable = min(_MOST_WORK / max(work * len(units) / 2, 1), _MOST_STAGE_RUNS / max(len(units) ** 2, 1)) / batch
    runs = min(max(int(affordable), -(-_FEWEST_SAMPLES // batch)), -(-samples.count // batch))
    starts = np.linspace(0, max(samples.count - batch, 0), runs).astype(int)  # Folders may be sorted by class.
    sums = [_Sums() for _ in units]

    def measure(start: int) -> None:
        exact = pipeline.run(signature.one_batch(samples.alike(start, batch), batch))

        def add(unit: _Unit, total: _Sums) -> None:
            found = pipeline.rerun(unit, exact)
            for name in judged:
                total.add(name, exact[name], found[name], are_scores=classifies)

        largest = max(getattr(tensor, "nbytes", 0) for tensor in exact.values())
        fitting = _MOST_BYTES_IN_THREADS // max(_TENSORS_A_THREAD * largest, 1)
        with ThreadPoolExecutor(max(min(os.cpu_count() or 1, _MOST_THREADS, fitting), 1)) as pool:
            list(pool.map(add, units, sums))

    for done, start in enumerate(starts):
        reporter.progress("Measuring each layer's effect", done, runs)
        measure(start)
    layers = (
        LayerEffect(layer=source_layers(unit.nodes[0])[0], noise=total.noise, largest=total.largest, work=unit.work)
        for unit, total in zip(units, sums, strict=True)
    )
    ranked = sorted(layers, key=lambda effect: -effect.noise)
    return Effects(precision=mix.precision, samples=min(runs * batch, samples.count), layers=ranked)


def _quantized_units(model: ir.Model, mix: Mix) -> Iterator[_Unit]:
    plan = prepare_quantization(model, with_plain_convolutions(model, mix))

    def unit(weights: Weights) -> _Unit:
        node, source = weights.node, name_of(weights.source)

        def restored() -> Arrays:
            found = quantize_weights(weights, plan.parameters[source], plan.channels.get(source), plan.scheme)
            parts = (weights.as_stored(found.values * found.scales[:, None, None]), found.bias)
            stored = zip(node.inputs[1:], parts, strict=False)
            return {name_of(value): np.array(part, np.float32) for value, part in stored if value and part is not None}

        rounds_result = node.op_type == "Conv" and not plan.scheme.gives_floats
        tensors = [source, name_of(result_of(node))][: 1 + rounds_result]
        roundings = {name: plan.parameters[name].fake_quantize for name in tensors if name in plan.parameters}
        return _Unit(with_activation(node), restored, dict(roundings), weights.work)

    layers = (weights for node in model.graph if (weights := Weights.of(node)))
    return (unit(weights) for weights in layers if weights.source.name in plan.parameters)


def _half_units(model: ir.Model, mix: Mix) -> Iterator[_Unit]:
    extremes = extremes_in(mix.calibration.ranges if mix.calibration else ())
    layers, _ = choose_halves(model, extremes, lambda _: mix.precision)

    def unit(node: ir.Node, dtype: ir.DataType) -> _Unit:
        def rounded(array: Array) -> Array:
            with np.errstate(over="ignore"):
                return array.astype(dtype.numpy()).astype(np.float32)

        floats = [value for value in (*node.inputs, *node.outputs) if value and value.dtype == ir.DataType.FLOAT]
        stored = {name_of(value): array for value in floats if (array := constant_of(value)) is not None}
        stored = {} if node.op_type == "Resize" else stored  # Its scales stay in fp32.
        weights = Weights.of(node)
        roundings = dict.fromkeys(map(name_of, floats), rounded)
        work = weights.work if weights else 0
        return _Unit((node,), lambda: {name: rounded(array) for name, array in stored.items()}, dict(roundings), work)

    return (unit(node, dtype) for node, dtype in layers.items())


class _Pipeline:
    """The network as a stage for each unit, and one for each stretch between two."""

    def __init__(self, model: ir.Model, units: list[_Unit], judged: list[str]) -> None:
        unit_of = {node: unit for unit in units for node in unit.nodes}
        heads = (node for node in model.graph if node not in unit_of or node is unit_of[node].nodes[0])
        self._judged = judged
        self._stored = {name_of(value): constant_of(value) for value in model.graph.outputs if value.is_initializer()}
        self._stages: list[Segment] = []
        self._lowered: dict[ir.Node, tuple[int, Segment]] = {}
        for head, stretch in groupby(heads, lambda node: node if node in unit_of else None):
            self._stages.append(Segment(model, unit_of[head].nodes if head else list(stretch)))
            if head:
                self._lowered[head] = (len(self._stages), Segment(model, unit_of[head].nodes, unit_of[head].weights()))
        self._last_read = {name: index for index, stage in enumerate(self._stages) for name in stage.inputs}

    def run(self, inputs: Arrays) -> dict[str, Any]:
        tensors: dict[str, Any] = self._stored | inputs
        for stage in self._stages:
            tensors |= stage.run(tensors)
        return tensors

    def rerun(self, unit: _Unit, exact: dict[str, Any]) -> dict[str, Any]:
        """The judged tensors with one unit lowered. Stages that its error does not reach are not run."""

        def rounded(tensors: dict[str, Any]) -> dict[str, Any]:
            return {name: unit.roundings.get(name, np.asarray)(array) for name, array in tensors.items()}

        start, lowered = self._lowered[unit.nodes[0]]
        changed = rounded(lowered.run(rounded({name: exact[name] for name in lowered.inputs})))
        for index, stage in enumerate(self._stages[start:], start):
            if not changed.keys().isdisjoint(stage.inputs):
                changed |= stage.run({name: changed.get(name, exact[name]) for name in stage.inputs})
                for name in (name for name in stage.inputs if self._last_read[name] == index):
                    if name not in self._judged:
                        changed.pop(name, None)
        return {name: changed.get(name, exact[name]) for name in self._judged}


def _leading(values: Array, scores: Array) -> Array:
    """What decides a class: how the values of the best few classes differ from each other."""
    rows = (-1, max(scores.shape[1:] or scores.shape or (1,)))
    best = np.take_along_axis(values.reshape(rows), np.argsort(-scores.reshape(rows))[:, :_LEADING_CLASSES], 1)
    return np.reshape(best - best.mean(axis=1, keepdims=True) * (best.shape[1] > 1), (1, -1))


class _Sums:
    """By channel, so that large boxes do not hide what happens to small scores beside them."""

    def __init__(self) -> None:
        self.largest = 0.0
        self._powers: dict[tuple[str, int], Array] = {}

    def add(self, name: str, exact: Any, found: Any, *, are_scores: bool) -> None:
        if not isinstance(exact, np.ndarray) or exact.dtype.kind not in "biuf" or not exact.size:
            return
        exact = np.nan_to_num(exact.astype(np.float64), posinf=0, neginf=0)
        # An output that changes its size, or stops being finite, counts as lost.
        error = np.where(np.isfinite(found), found - exact, exact) if found.shape == exact.shape else exact
        self.largest = max(self.largest, float(np.abs(error).max()))
        rows = (_leading(array, exact) if are_scores else by_channel(array) for array in (error, exact))
        powers = np.array([np.square(array).sum(axis=1) for array in rows])
        self._powers[name, powers.shape[1]] = self._powers.get((name, powers.shape[1]), 0) + powers

    @property
    def noise(self) -> float:
        shares = [(noise / np.maximum(signal, noise + 1e-300)).mean() for noise, signal in self._powers.values()]
        return float(np.mean(shares)) if shares else 0.0
