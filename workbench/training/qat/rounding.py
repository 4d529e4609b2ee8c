"""Where an int8 engine would round a network, and how coarsely, in terms of the network's own tensors and layers.

The passes of `precision/` decide that, as they do in a build. They work on a copy whose channels they rescale, so one
scale there is a scale for each channel here: a tensor with the scale 0.1 and the gains 1 and 4 is rounded to steps of
0.1 and 0.025.
"""

import numpy as np
import onnx_ir as ir

from workbench.base.records import Record
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of, source_layers
from workbench.network.tensors import Arrays
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.patterns import Axis
from workbench.precision.pipeline import Mix, prepare_quantization, simplified_fp32
from workbench.precision.settings import DEFAULT_METHOD, Calibration, QuantizationScheme

# That of `ort-cpu`, which rounds in more places than any other.
_SCHEME = QuantizationScheme(sums_pairs_in_16_bits=True)


class Steps(Record):
    """The scales of a tensor: one for each channel on `axis`, or with no axis one for them all."""

    sizes: tuple[float, ...]
    axis: Axis | None


class Rounding(Record):
    # By tensor. It has two where it leaves one int8 layer and enters another with other gains.
    tensors: dict[str, list[Steps]] = {}
    # By layer, the gains of its input's channels, which its weights are divided by before they are rounded.
    layers: dict[str, tuple[float, ...]] = {}


def find_rounding(network: ir.Model, inputs: Arrays) -> Rounding:
    calibration = Calibration(ranges=calibrate(network, HeldSamples(inputs), Reporter()), method=DEFAULT_METHOD)
    plan = prepare_quantization(simplified_fp32(network), Mix("int8", {}, _SCHEME, calibration, plain=True))
    placement, tensors = plan.placement(), dict[str, list[Steps]]()
    for value, range_name in placement.tensors.items():
        if range_name == name_of(value):  # The others only move values that are rounded already.
            rescaling = plan.rescaling_of(range_name)
            sizes = np.atleast_1d(plan.scale_of(value) / rescaling.gains).tolist()
            tensors.setdefault(rescaling.original, []).append(Steps(sizes=sizes, axis=rescaling.axis))
    layers = {
        source_layers(node)[0]: np.broadcast_to(
            plan.rescaling_of(name_of(weights.source)).gains, weights.input_channels
        ).tolist()
        for node, weights in placement.layers.items()
    }
    return Rounding(tensors=tensors, layers=layers)


class HeldSamples(Samples):
    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self.count = arrays, len(next(iter(arrays.values())))

    def read(self, start: int, stop: int) -> Arrays:
        return {name: array[start:stop] for name, array in self._arrays.items()}
