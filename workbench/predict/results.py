"""The records that pass between the prediction worker and its callers. Importing them loads no runtime."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from workbench.base.errors import WorkbenchError
from workbench.measure.judging import Answers
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays
from workbench_resources.bundle import answers

if TYPE_CHECKING:
    from workbench_resources.bundle.pictures import Placement

# The most values that get a slider each. An input with two long axes is a sequence, which curves show better.
MOST_SLIDERS, MOST_SLIDERS_OF_A_SEQUENCE = 512, 128
RangeOrigin = Literal["limits", "data", "none"]


@dataclass(frozen=True, repr=False)
class Prediction(answers.Prediction):
    """What a bundle's `predict` gives, with the name of its sample."""

    name: str = ""
    # What the outputs are read as.
    kind: Answers = "values"
    class_names: tuple[str, ...] = ()

    def class_name(self, index: int) -> str:
        return self.class_names[index] if 0 <= index < len(self.class_names) else str(index)


@dataclass(frozen=True, eq=False)
class LoadedSample:
    name: str
    rows: Arrays  # The network's inputs, with a first axis of 1.
    count: int  # Of the samples in its file or dataset.
    # Where a picture lies in the input, and its RGB bytes for the eye, which are reduced if it is large.
    placement: "Placement | None" = None
    picture: Array | None = None
    label: int | None = None
    notes: tuple[str, ...] = ()
    # For a network with state: how many steps of its sequence come before it, and those steps if it is to be shown.
    step: int = 0
    earlier: tuple[Arrays, ...] = ()


@dataclass(frozen=True)
class Slider:
    """One value of the network's inputs."""

    label: str
    input: str
    low: float
    high: float
    start: float
    origin: RangeOrigin
    is_whole: bool = False
    # What the calibration data spans. A quantized engine clips values far beyond it.
    calibrated: tuple[float, float] | None = None


@dataclass(frozen=True)
class InputForm:
    """How a network's inputs can be given."""

    signature: Signature
    takes_pictures: bool
    # Empty for pictures, open sizes, and more than MOST_SLIDERS values.
    sliders: tuple[Slider, ...] = ()


@dataclass(frozen=True, eq=False)
class SideBySide:
    """The network's answer for one sample, and perhaps an engine's. Masks have a reduced size."""

    sample: LoadedSample
    network: Prediction
    # The least score of a box or of a pixel's class. None for other answers.
    threshold: float | None = None
    engine_name: str = ""
    engine: Prediction | None = None
    engine_error: WorkbenchError | None = None
    # The places of the network's boxes that the engine lacks, and of the engine's that the network lacks.
    lost: frozenset[int] = frozenset()
    added: frozenset[int] = frozenset()
    # The pixels whose class differs, and their share of those that the network sees.
    differs: Array | None = None
    share_differing: float = 0
    # By class, its share of those pixels in the network's mask and in the engine's. The largest comes first.
    mask_shares: dict[int, tuple[float, float]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Swept:
    """One input value, by its place among them all, and the range that it goes through."""

    place: int
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """The outputs along one input value, or over two. Each array has an axis for each, and then the output values."""

    swept: tuple[Swept, ...]
    positions: tuple[Array, ...]
    network: Array
    engine: Array | None


@dataclass(frozen=True, eq=False)
class Activations:
    """A layer's first output for one sample, in the network."""

    layer: str
    shape: tuple[int, ...]
    # Of the finite values.
    low: float
    high: float
    mean: float
    share_of_zeros: float
    not_finite: int
    # Maps × rows × columns, thinned out for the eye. They are the first of `channels`.
    maps: Array
    channels: int
