"""Calibrating small networks on arrays, and writing a mix of precisions into them."""

import numpy as np
import onnx
import onnx_ir as ir

from workbench.data.samples import HeldSamples
from workbench.jobs.reporter import Reporter
from workbench.network.simplify import simplify
from workbench.precision.calibrate import calibrate
from workbench.precision.mix import Mix, write_mix
from workbench.precision.settings import Calibration


def calibrated(model, x, method="mse"):
    samples = HeldSamples({"x": np.asarray(x, model.graph.inputs[0].dtype.numpy())})
    return Calibration(ranges=calibrate(model, samples, Reporter()), method=method)


def mixed(model, x, precision, dialect=None, pins=None):
    """The rewritten copy, which ONNX's checker has passed, and what the rewriter says of it."""
    copy = simplify(model)
    written = write_mix(copy, Mix(precision, pins or {}, dialect, calibrated(model, x)))
    onnx.checker.check_model(ir.to_proto(copy), full_check=True)
    return copy, written


def decibels(actual, expected):
    return 10 * np.log10((expected.astype(float) ** 2).sum() / ((actual - expected).astype(float) ** 2).sum())
