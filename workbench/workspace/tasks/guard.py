"""Checking lower precisions on the CPU, with real rounding."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import Cancelled, WorkbenchError
from workbench.data.byte_input import RoundedSamples
from workbench.data.samples import BadSample
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import AccuracyAccumulator, run_in_order
from workbench.measure.results import Accuracy
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.stepping import Stepper
from workbench.precision.emulation import Emulator
from workbench.precision.formats import Precision
from workbench.precision.pipeline import Mix
from workbench.precision.settings import QuantizationScheme
from workbench.project.recipe import Data, WorkingNetwork
from workbench.search.guard import Guard
from workbench.search.report import GuardReport
from workbench.targets.byte_input import read_byte_input
from workbench.targets.registry import target_named
from workbench.targets.runtime_model import written_network
from workbench.workspace.requests import StoredCalibration
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.precision import calibration_of


def guard_mixes(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    stored: StoredCalibration | None,
    mixes: Sequence[tuple[str, Precision, dict[str, Precision], QuantizationScheme | None]],
) -> list[GuardReport]:
    """Each mix is a target, a precision, the user's pins, and a scheme if the target's own is not meant."""
    calibration = calibration_of(stored) if stored else None
    guard = cache(lambda: _guard(model_of(network, reporter), data, reporter))

    def report_on(
        target: str, precision: Precision, pins: dict[str, Precision], scheme: QuantizationScheme | None = None
    ) -> GuardReport:
        recorded = calibration.kept_for(target, precision) if calibration else None
        if recorded is not None:
            recorded = tuple(item for item in recorded if item.layer not in pins)
        unchecked = GuardReport(precision=precision, raised=recorded or (), is_from_file=recorded is not None)
        if not data.datasets:
            return unchecked
        mix = Mix(precision, pins, scheme or target_named(target).scheme, calibration)
        try:
            return guard().run(mix, recorded)
        except (BadSample, Cancelled):
            raise
        except WorkbenchError as error:
            # A vendor's runtime may have layers that the CPU's lacks. A precision that cannot be written fails its
            # own build, and must not stop a calibration file from being saved for the others.
            return unchecked.changed(why_unchecked=f"Its accuracy cannot be checked on the CPU. {error.problem}")

    return [report_on(*mix) for mix in mixes]


def emulate(reporter: Reporter, network: WorkingNetwork, data: Data, folder: Path) -> Accuracy | None:
    model = model_of(network, reporter)
    signature = signature_of(model)
    evaluation, batch = evaluation_of(data, signature), signature.fixed_batch or 1
    if byte_input := read_byte_input(folder):
        evaluation = replace(evaluation, samples=RoundedSamples(evaluation.samples, byte_input))
    try:
        emulator, tally = Emulator(written_network(folder).model), None
        runs = Reference(model).run, lambda given: emulator.run(byte_input.as_bytes(given) if byte_input else given)
        steppers = [Stepper(signature, run) for run in runs]
        for index, inputs in evaluation.samples.chunks(1):
            reporter.progress("Emulating the engine on the CPU", index, evaluation.samples.count)
            (expected,), (actual,) = (
                run_in_order(signature, each, evaluation.samples, index, inputs, batch) for each in steppers
            )
            tally = tally or AccuracyAccumulator(evaluation.judge(model, expected), evaluation)
            tally.add(index, expected, actual)
    except CannotEvaluate:
        return None
    return tally.result("an emulation on the CPU").changed(is_emulated=True) if tally else None


def _guard(model: ir.Model, data: Data, reporter: Reporter) -> Guard:
    signature = signature_of(model)
    alone = (
        data.changed(**{"calibration": None, "validation": None, use: each}) for use, each in data.datasets.items()
    )
    evaluations = [evaluation_of(each, signature) for each in alone]
    uncalibrated = [each.samples for each in evaluations if each.data.endswith("validation") or data.calibration_file]
    return Guard(model, evaluations, uncalibrated, reporter)
