"""Calibration: finding the range of every tensor, in one pass over the calibration data.

The simplified fp32 network is run with all its tensors as outputs. Each tensor's values go into a histogram, from
which `methods.py` chooses limits by every method at once, so changing the method needs no second pass.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.data.fed_samples import fed_with_state
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of, signature_of, source_layers
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import Array
from workbench.precision.calibration.channel_statistics import ChannelSums, channel_axes
from workbench.precision.calibration.file import CalibrationFile
from workbench.precision.calibration.fingerprint import layer_digests, weight_ranges
from workbench.precision.calibration.histogram import Histogram
from workbench.precision.calibration.methods import limits_by_method
from workbench.precision.pipeline import simplified_fp32
from workbench.precision.settings import DEFAULT_METHOD, TensorRange

_SHOWN_BINS = 96
_MOST_THREADS, _VALUES_WORTH_A_THREAD = 4, 50_000


def calibrate(network: ir.Model, samples: Samples, reporter: Reporter) -> tuple[TensorRange, ...]:
    """The ranges of the fp32 tensors of the simplified network, which is what precisions are written into."""
    model = simplified_fp32(network)
    layers = float_tensors(model)
    channels = {value: ChannelSums(axis) for value, axis in channel_axes(model.graph).items()}
    histograms = {value: Histogram() for value in layers}

    def count(value: ir.Value, values: Array, sample: int) -> None:
        if value in channels:
            channels[value].add(values)
        if not (finite := np.isfinite(values)).all():
            # Infinities can be meant, as in an attention mask.
            if np.isnan(values).any():
                raise InputError(
                    f"The layer '{layers[value]}' gives NaN for the sample {samples.name_of(sample)}.",
                    "Check the preprocessing, or take that sample out.",
                )
            values = values[finite]
        histograms[value].add(values)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for start, arrays in observe(network, model, samples, optimized=True):
            reporter.progress("Calibrating", start, samples.count)
            is_large = sum(array.size for array in arrays) > _VALUES_WORTH_A_THREAD * len(arrays)
            list((pool.map if is_large else map)(count, layers, arrays, repeat(start)))

    reporter.progress("Choosing ranges")
    return tuple(
        TensorRange(
            tensor=name_of(value),
            layer=layers[value],
            limits={method: (_short(low), _short(high)) for method, (low, high) in limits_by_method(histogram).items()},
            histogram=histogram.coarse(_SHOWN_BINS),
            channels=channels[value].result() if value in channels else None,
        )
        for value, histogram in histograms.items()
        if histogram.size
    )


def observe(
    network: ir.Model, model: ir.Model, samples: Samples, *, optimized: bool
) -> Iterator[tuple[int, list[Array]]]:
    """Each batch's first sample and its `float_tensors`. Those become outputs of `model`, the simplified `network`.

    Each list is emptied before the next run, which then reuses its memory.
    """
    signature, tensors = signature_of(network), float_tensors(model)
    model.graph.outputs.extend([each for each in tensors if not each.is_graph_input() and not each.is_graph_output()])
    reference, batch = Reference(model, optimized=optimized), signature.fixed_batch or 1
    for start, chunk in fed_with_state(samples, network).chunks(batch):
        inputs = signature.one_batch(chunk, batch)
        arrays = list(map((inputs | reference.run(inputs)).__getitem__, map(name_of, tensors)))
        yield start, arrays
        arrays.clear()


def describe(
    network: ir.Model, ranges: Iterable[TensorRange], *, samples: int | None, preprocessing: Preprocessing | None
) -> CalibrationFile:
    """The ranges, with what ties them to this network."""
    return CalibrationFile(
        ranges=tuple(ranges),
        method=DEFAULT_METHOD,
        samples=samples,
        preprocessing=preprocessing,
        layers=layer_digests(network),
        weights=[found for found, _ in weight_ranges(simplified_fp32(network))],
    )


def float_tensors(model: ir.Model) -> dict[ir.Value, str]:
    """The inputs and the computed tensors that have a range, each with the layer that it is listed under."""
    layers = {value: name_of(value) for value in model.graph.inputs}
    layers |= {value: source_layers(node)[0] for node in model.graph for value in node.outputs if value.name}
    return {value: layer for value, layer in layers.items() if value.dtype == ir.DataType.FLOAT}


def _short(number: float) -> float:
    """As many digits as fp32 has."""
    return float(f"{number:.7g}")
