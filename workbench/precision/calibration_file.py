"""The calibration result file as JSON. The project's cache holds calibrations in this form too."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import FiniteFloat, ValidationError

from workbench.data.preprocessing import Preprocessing
from workbench.errors import InputError
from workbench.limits import read_whole
from workbench.precision.settings import Calibration
from workbench.records import Record, to_json

FORMAT = "network-workbench-calibration"
FORMAT_VERSION = 1
SAVE_AGAIN = "Save it again, on the Precision page or with `workbench calibrate PROJECT --save FILE`."


class WeightRange(Record):
    """Of a layer as it is built, with any batch normalization folded in."""

    layer: str
    part: Literal["Weights", "Bias"]
    low: FiniteFloat
    high: FiniteFloat


class CalibrationFile(Calibration):
    # Both are None for ranges that another tool found.
    samples: int | None
    preprocessing: Preprocessing | None
    # Every layer of the network that was calibrated, with its operator and a digest of its weights.
    layers: dict[str, str]
    weights: tuple[WeightRange, ...]

    def without_channels(self) -> Self:
        """Those are most of its bulk, and only building needs them."""
        return self.changed(ranges=tuple(each.changed(channels=None) for each in self.ranges))

    def as_json(self) -> bytes:
        document = {"format": FORMAT, "format_version": FORMAT_VERSION, **self.model_dump(mode="json")}
        return to_json(
            document, first=("format", "format_version", "method", "samples", "preprocessing", "layers", "weights")
        ).encode()


def read_calibration(path: Path) -> CalibrationFile:
    return parse_calibration(read_whole(path), path)


def parse_calibration(content: bytes, path: Path) -> CalibrationFile:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole JSON file.", SAVE_AGAIN) from error
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f"{path} is not a calibration result file: it is some other kind of JSON.", SAVE_AGAIN)
    if (version := document.pop("format_version", None)) != FORMAT_VERSION:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer Network Workbench.", "Upgrade to load it.")
        raise InputError(f"{path} has no valid format_version.", SAVE_AGAIN)
    try:
        return CalibrationFile.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where, why = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ").lower()
        raise InputError(f"{path} is damaged at {where}: {why}.", SAVE_AGAIN) from error
