"""Training samples for the eye."""

from dataclasses import dataclass

from workbench.data.dataset import Thumbnail
from workbench.network.tensors import Array
from workbench.training.data.records import DataSummary


@dataclass(frozen=True)
class TrainingPreview:
    """What a training would make of its data. The thumbnails are some of the training samples, spread over them."""

    summary: DataSummary
    thumbnails: tuple[Thumbnail, ...]
    # For masks: the class of each pixel of each thumbnail, or -1 where it is ignored.
    masks: tuple[Array, ...] = ()
    # Where the samples are, and each thumbnail's index among all that are stored there.
    location: str = ""
    indices: tuple[int, ...] = ()
