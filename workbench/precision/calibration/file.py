"""The calibration result file as JSON. The project's cache holds calibrations in this form too."""

from pathlib import Path
from typing import Literal, Self

from pydantic import FiniteFloat

from workbench.base.records import Record, to_json
from workbench.base.stored_formats import Format, only_adds_fields
from workbench.data.preprocessing import Preprocessing
from workbench.precision.formats import Precision
from workbench.precision.settings import Calibration, Kept

FORMAT = Format(
    "network-workbench-calibration",
    "a calibration result file",
    "Save it again, on the Precision page or with `workbench calibrate PROJECT --save FILE`.",
    migrations=(only_adds_fields,),
)


class KeptLayers(Record):
    """The layers that engines of one precision keep in a wider type, so as not to be poor."""

    precision: Precision
    targets: tuple[str, ...]
    layers: tuple[Kept, ...]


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
    # Found when the file is saved. A precision that could not be checked has no entry.
    kept: tuple[KeptLayers, ...] = ()

    def kept_for(self, target: str, precision: Precision) -> tuple[Kept, ...] | None:
        return next((each.layers for each in self.kept if each.precision == precision and target in each.targets), None)

    def without_channels(self) -> Self:
        """Those are most of its bulk, and only building needs them."""
        return self.changed(ranges=tuple(each.changed(channels=None) for each in self.ranges))

    def as_json(self) -> bytes:
        first = ("format", "format_version", "method", "samples", "preprocessing", "kept", "layers", "weights")
        return to_json(FORMAT.with_header(self.model_dump(mode="json")), first).encode()


def read_calibration(path: Path) -> CalibrationFile:
    return FORMAT.read(path, CalibrationFile)


def parse_calibration(content: bytes, path: Path) -> CalibrationFile:
    return FORMAT.parse(content, path, CalibrationFile)
