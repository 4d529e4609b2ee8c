"""Guarding fp16 and bf16 with data that was not calibrated on. They need only each tensor's extremes."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of, signature_of
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import float_tensors
from workbench.precision.mixed_precision import Mix, lowerable, upgrade_for
from workbench.precision.passes.convert_to_half import Extremes, choose_halves, extremes_in
from workbench.precision.settings import Kept, Precision


def measure_extremes(network: ir.Model, samples: Samples, reporter: Reporter) -> Extremes:
    """Of the finite values of the simplified network's tensors."""
    signature, model = signature_of(network), lowerable(network)
    tensors = float_tensors(model)
    model.graph.outputs.extend([each for each in tensors if not each.is_graph_input() and not each.is_graph_output()])
    reference, batch = Reference(model), signature.fixed_batch or 1
    extremes = dict.fromkeys(map(name_of, tensors), (np.inf, -np.inf))
    for start, chunk in samples.chunks(batch):
        reporter.progress("Finding the range of each tensor", start, samples.count)
        inputs = signature.one_batch(chunk, batch)
        found = inputs | reference.run(inputs)
        for name, (low, high) in extremes.items():
            values = found[name] if (finite := np.isfinite(found[name])).all() else found[name][finite]
            extremes[name] = float(values.min(initial=low)), float(values.max(initial=high))
    return {name: (low, high) for name, (low, high) in extremes.items() if low <= high}


def layers_beyond(network: ir.Model, mix: Mix, half: Precision, measured: Sequence[Extremes]) -> list[Kept]:
    """The layers that have to stay in fp32 for these extremes, though not for the calibration's."""
    model = lowerable(network)
    upgrade_for(model, mix)
    calibrated = extremes_in(mix.calibration.ranges if mix.calibration else ())
    joined = dict(calibrated)
    for name, (low, high) in (item for extremes in measured for item in extremes.items()):
        known = joined.get(name, (low, high))
        joined[name] = min(low, known[0]), max(high, known[1])
    before, after = (choose_halves(model, extremes, lambda _: half)[1] for extremes in (calibrated, joined))
    known_layers = {item.layer for item in before}
    return [item for item in after if item.layer not in known_layers]
