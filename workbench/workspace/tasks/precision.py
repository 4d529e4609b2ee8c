"""Calibrating, calibration files, and each layer's effect."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from workbench.base.files import write_atomically
from workbench.data.dataset import Dataset
from workbench.data.input_ranges import disagreements, ranges_of
from workbench.data.loading import open_dataset
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import run_each
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import Reference
from workbench.network.source import Attachment
from workbench.precision.calibration.calibrate import calibrate, describe
from workbench.precision.calibration.file import CalibrationFile, KeptLayers, read_calibration
from workbench.precision.calibration.importing import import_calibration
from workbench.precision.formats import Precision
from workbench.precision.pipeline import Mix
from workbench.precision.sensitivity import measure_effects
from workbench.precision.settings import Effects, QuantizationScheme
from workbench.project.recipe import Data, WorkingNetwork
from workbench.workspace.requests import StoredCalibration
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.network import model_of


def find_ranges(
    reporter: Reporter, network: WorkingNetwork, dataset: Dataset, preprocessing: Preprocessing
) -> tuple[bytes, CalibrationFile]:
    """The content of a calibration result file, and the same without the channels' ranges."""
    model = model_of(network, reporter)
    ranges = calibrate(model, open_dataset(dataset, signature_of(model), preprocessing), reporter)
    steps = preprocessing if dataset.kind == "images" else None
    calibration = describe(model, ranges, samples=dataset.count, preprocessing=steps)
    return calibration.as_json(), calibration.without_channels()


def import_file(
    reporter: Reporter, network: WorkingNetwork, data: Data, file: Attachment
) -> tuple[bytes, CalibrationFile, Sequence[str]]:
    model, path = model_of(network, reporter), Path(file.location)
    calibration, warnings = import_calibration(model, path)
    if data.validation is not None and not data.validation.is_missing and calibration.samples:
        seen = {found.tensor: found.limits["minmax"] for found in calibration.ranges}
        warnings += disagreements(
            seen, ranges_of(open_dataset(data.validation, signature_of(model), data.preprocessing))
        )
    return calibration.as_json(), calibration.without_channels(), warnings


def read_file(reporter: Reporter, calibration: StoredCalibration) -> CalibrationFile:
    return calibration_of(calibration).without_channels()


def save_file(reporter: Reporter, stored: StoredCalibration, destination: Path, kept: tuple[KeptLayers, ...]) -> None:
    calibration = calibration_of(stored).changed(kept=kept)
    if destination.suffix.lower() == ".mat":
        from workbench.precision.calibration.matlab_table import write_table  # Slow to import, and seldom needed.

        write_table(destination, calibration)
    else:
        write_atomically(destination, calibration.as_json())


def layer_effects(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    precision: Precision,
    scheme: QuantizationScheme | None,
    calibration: StoredCalibration | None,
) -> Effects:
    mix = Mix(precision, {}, scheme, calibration_of(calibration) if calibration else None)
    return effects_on(model_of(network, reporter), mix, data, reporter)


def effects_on(model: ir.Model, mix: Mix, data: Data, reporter: Reporter) -> Effects:
    """On the calibration data. With only a calibration file, the validation data has to serve."""
    signature = signature_of(model)
    evaluation = evaluation_of(data.changed(validation=data.calibration or data.validation), signature)
    samples = evaluation.samples
    (example,) = run_each(signature, Reference(model).run, samples.read(0, 1), signature.fixed_batch or 1)
    return measure_effects(model, mix, samples, evaluation.judge(model, example).answers == "classes", reporter)


def calibration_of(stored: StoredCalibration) -> CalibrationFile:
    return read_calibration(stored.path).changed(method=stored.method)
