"""Keeping a quantized engine from being slower than fp16: both are built and timed, and the faster one is kept.

Each layer's kernel is tuned alone, which cannot see what its conversions cost. In a network of depthwise or small
layers they cost more than 8 bits save. A plain engine, and one with a layer pinned to 8 bits, stay as they are asked.
"""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.base.formatting import duration
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.precision.formats import QUANTIZED, Precision, any_quantized
from workbench.precision.settings import Calibration, ConversionReport
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import BuildOutcome, Target

# Timings closer than this are a tie, and the smaller engine is kept.
_TIED_RATIO = 1.02


@runtime_checkable
class TimesItsBuilds(Protocol):
    """A backend that times kernels while it builds."""

    def tunes(self, spec: EngineSpec) -> bool: ...

    def time_in_turns(self, folders: Sequence[Path], spec: EngineSpec) -> list[float]:
        """The milliseconds of a run of each engine."""


def build_no_slower_than_fp16(
    model: ir.Model,
    target: Target,
    spec: EngineSpec,
    folder: Path,
    reporter: Reporter,
    calibration: Calibration | None,
    pins: Mapping[str, Precision],
    preprocessing: Preprocessing | None = None,
) -> tuple[BuildOutcome, ConversionReport]:
    """As `build_engine`."""
    backend, settings = load_backend(target), (calibration, pins, preprocessing)
    is_free = spec.precision in QUANTIZED and not spec.plain and not any_quantized(pins.values())
    if not (is_free and isinstance(backend, TimesItsBuilds) and backend.tunes(spec)):
        return build_engine(model, target, spec, folder, reporter, *settings)
    quantized = build_engine(model.clone(), target, spec, folder, reporter, *settings)
    if not quantized[0].ran_on:
        return quantized
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        other = Path(scratch, "engine")
        outcome, written = build_engine(model, target, spec.changed(precision="fp16"), other, reporter, *settings)
        reporter.progress(f"Timing {spec.precision} beside fp16")
        try:
            own, half = backend.time_in_turns([folder, other], spec)
        except InputError as error:  # A network that computes indices can refuse made-up inputs.
            reporter.log(f"{spec.precision} was not timed beside fp16. On made-up inputs, {error.problem}")
            return quantized
        times = f"A run took {duration(own)} in {spec.precision} and {duration(half)} in fp16"
        reporter.log(f"{times}.")
        if own <= _TIED_RATIO * half:
            return quantized
        shutil.copytree(other, _emptied(folder), dirs_exist_ok=True)
    note = f"{times}, so this engine is in fp16. A plain engine (--plain) is in {spec.precision} all the same."
    return outcome.changed(notes=(note, *outcome.notes)), written


def _emptied(folder: Path) -> Path:
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return folder
