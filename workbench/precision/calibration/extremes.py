"""Finding the layers that would overflow fp16 or bf16 on data that calibration has not seen, from min and max alone."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of
from workbench.precision.calibration.calibrate import float_tensors, observe
from workbench.precision.formats import Precision
from workbench.precision.passes.convert_to_half import Extremes, choose_halves, extremes_in
from workbench.precision.pipeline import Mix, simplified_fp32, upgrade_for
from workbench.precision.settings import Kept


def measure_extremes(network: ir.Model, samples: Samples, reporter: Reporter) -> Extremes:
    """Of the finite values of the simplified network's tensors."""
    model = simplified_fp32(network)
    extremes = dict.fromkeys(map(name_of, float_tensors(model)), (np.inf, -np.inf))
    for start, arrays in observe(network, model, samples, optimized=False):
        reporter.progress("Finding the range of each tensor", start, samples.count)
        for (name, (low, high)), array in zip(extremes.items(), arrays, strict=True):
            values = array if (finite := np.isfinite(array)).all() else array[finite]
            extremes[name] = float(values.min(initial=low)), float(values.max(initial=high))
    return {name: (low, high) for name, (low, high) in extremes.items() if low <= high}


def layers_beyond(network: ir.Model, mix: Mix, half: Precision, measured: Sequence[Extremes]) -> list[Kept]:
    """The layers that have to stay in fp32 for these extremes, though not for the calibration's."""
    model = simplified_fp32(network)
    upgrade_for(model, mix)
    calibrated = extremes_in(mix.calibration.ranges if mix.calibration else ())
    joined = dict(calibrated)
    for name, (low, high) in (item for extremes in measured for item in extremes.items()):
        known = joined.get(name, (low, high))
        joined[name] = min(low, known[0]), max(high, known[1])
    before, after = (choose_halves(model, extremes, lambda _: half)[1] for extremes in (calibrated, joined))
    known_layers = {item.layer for item in before}
    return [item for item in after if item.layer not in known_layers]
