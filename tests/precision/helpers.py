"""Calibrating small networks on arrays, and writing a mix of precisions into them."""

import numpy as np
import onnx
import onnx_ir as ir

from tests.samples import HeldSamples
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Evaluation
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.sensitivity import measure_effects
from workbench.precision.settings import Calibration
from workbench.search.budget import BudgetSearch
from workbench.targets.engine_spec import Budget
from workbench.targets.ort_cpu.spec import TARGET as ORT_CPU


def calibrated(model, x, method="mse"):
    samples = HeldSamples({"x": np.asarray(x, model.graph.inputs[0].dtype.numpy())})
    return Calibration(ranges=calibrate(model, samples, Reporter()), method=method)


def mixed(model, x, precision, scheme=None, pins=None):
    """The rewritten copy, which ONNX's checker has passed, and what the rewriter says of it."""
    copy = simplify(model)
    written = write_mix(copy, Mix(precision, pins or {}, scheme, calibrated(model, x)))
    onnx.checker.check_model(ir.to_proto(copy), full_check=True)
    return copy, written


def ranked(model, x, precision="int8", classifies=False):
    mix = Mix(precision, {}, ORT_CPU.scheme, calibrated(model, x))
    return measure_effects(model, mix, HeldSamples({"x": x}), classifies, Reporter())


def searched(folder, model, x, pins=None, **budget):
    """The search on ort-cpu, calibrated on the first half of `x` and validated on the second."""
    budget, (one, other) = Budget(**budget), np.array_split(x.astype(np.float32), 2)
    spec = ORT_CPU.engine_spec("int8", threads=1)
    mix = Mix("int8", pins or {}, ORT_CPU.scheme, calibrated(model, one))
    evaluation = Evaluation(HeldSamples({"x": other}), "validation", expects_classes=budget.min_agreement is not None)
    search = BudgetSearch(model, ORT_CPU, spec, mix, budget, Reporter())
    return search.run(evaluation, lambda: ranked(model, one), folder)


def quality(copy, model, x):
    x = x.astype(np.float32)
    return decibels(Reference(copy).run({"x": x})["y"], Reference(model).run({"x": x})["y"])


def decibels(actual, expected):
    return 10 * np.log10((expected.astype(float) ** 2).sum() / ((actual - expected).astype(float) ** 2).sum())
