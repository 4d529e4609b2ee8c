"""Calibration, pins, and what each layer loses in a lower precision."""

from collections.abc import Sequence
from pathlib import Path

from workbench.jobs.job import Job
from workbench.precision.calibration.file import CalibrationFile
from workbench.precision.formats import Precision
from workbench.precision.settings import Effects
from workbench.workspace.methods.base import Methods, listed
from workbench.workspace.operations import (
    precision,
)
from workbench.workspace.operations.network import path_of


class PrecisionMethods(Methods):
    def calibrate(self, method: str | None = None) -> Job[CalibrationFile]:
        """Find each tensor's range, unless it is known. `method` is minmax, percentile, entropy or mse, and stays."""
        return self._long("Calibrate", precision.calibrate, method)

    def calibration(self) -> Job[CalibrationFile | None]:
        """The current ranges if they are at hand. Unlike `calibrate`, this never runs the network."""
        return self._quick("Read the calibration", precision.known_calibration)

    def save_calibration(self, path: str | Path) -> Job[Path]:
        """Write the calibration result file: `.json`, or `.mat` for a table with MATLAB's columns."""
        return self._long("Save the calibration", precision.save, path_of(path))

    def load_calibration(self, path: str | Path | None) -> Job[None]:
        """Take the ranges from a calibration result file or TensorRT's cache. With None, from the data again."""
        place = None if path is None else str(path_of(path))
        return self._quick("Load a calibration", precision.load, place)

    def pin(self, layers: str | Sequence[str], to: str | None) -> Job[dict[str, Precision]]:
        """Hold layers in a precision, in every engine below fp32. None frees them. A name may have `*` in it."""
        return self._quick("Pin layers", precision.pin, listed(layers), to)

    def effects(self, of: str = "int8", *, target: str | None = None) -> Job[Effects]:
        """Rank the layers by what the outputs lose when each alone is in a lower precision."""
        return self._long(f"Rank the layers in {of}", precision.effects, of, target)
