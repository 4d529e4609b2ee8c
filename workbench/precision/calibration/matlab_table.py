"""The calibration result file as a MAT-file: a table with the columns that MATLAB's `calibrate` gives."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.network.importers.matlab.matfile import Columns, load_variables, save_variables, table_columns
from workbench.precision.calibration.file import CalibrationFile, parse_calibration

_COLUMNS = ("Optimized Layer Name", "Network Layer Name", "Learnables / Activations", "MinValue", "MaxValue")
# Beside the table, the JSON form as bytes: the table has no room for the methods' limits or the channels.
_TABLE, _DETAILS = "calResults", "workbenchCalibration"
ACTIVATIONS = "Activations"


@dataclass(frozen=True)
class TableRow:
    name: str
    layer: str
    kind: str  # Weights, Bias or Activations.
    low: float
    high: float


def write_table(path: Path, calibration: CalibrationFile) -> None:
    rows = [
        (f"{item.layer}_{item.part}", item.layer, str(item.part), item.low, item.high) for item in calibration.weights
    ]
    rows += [(found.tensor, found.layer, ACTIVATIONS, *found.limits["minmax"]) for found in calibration.ranges]
    table = Columns(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=False))
    save_variables(path, {_TABLE: table, _DETAILS: np.frombuffer(calibration.as_json(), np.uint8)})


def read_table(path: Path) -> tuple[list[TableRow], CalibrationFile | None]:
    """The rows, and the details if the workbench wrote the file."""
    variables = load_variables(path)
    wanted = list(map(_plain, _COLUMNS))
    tables = ({_plain(name): cells for name, cells in table_columns(item).items()} for item in variables.values())
    if (table := next((table for table in tables if set(wanted) <= set(table)), None)) is None:
        raise InputError(
            f"{path} holds no table with the columns {', '.join(_COLUMNS)}.",
            "In MATLAB, save the table that `calibrate` returns.",
        )
    rows = []
    for number, (name, layer, kind, low, high) in enumerate(zip(*(table[key] for key in wanted), strict=True), 1):
        if not all(isinstance(limit, int | float) and math.isfinite(limit) for limit in (low, high)) or low > high:
            raise InputError(
                f"Row {number} of the table in {path} ({name}) has the range {low} to {high}.",
                "MinValue and MaxValue must be finite numbers, in that order.",
            )
        rows.append(TableRow(str(name), str(layer), str(kind), low, high))
    details = variables.get(_DETAILS)
    return rows, parse_calibration(details.tobytes(), path) if isinstance(details, np.ndarray) else None


def _plain(heading: str) -> str:
    """Older releases cannot have spaces or slashes in a column's name."""
    return "".join(filter(str.isalpha, heading)).lower()
