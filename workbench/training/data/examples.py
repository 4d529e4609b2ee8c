"""Samples together with what the network should give for each, as they are written in the user's files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.data.samples import Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Dimension, TensorInfo
from workbench.training.data.records import Task


@dataclass(frozen=True)
class Examples:
    place: Path
    samples: Samples
    labels: Sequence[str] | None = None
    masks: Sequence[Path] | None = None
    values: Array | None = None  # A row for each sample.
    value_names: tuple[str, ...] = ()
    # Of a table: the columns that were taken, so that a second table is read in the same way.
    columns: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()

    @classmethod
    def labelled(cls, place: Path, samples: Samples) -> "Examples":
        """With the labels that the samples came with, if any."""
        if samples.labels is None:
            return cls(place, samples)
        return cls(place, samples, [samples.label_words.get(label, str(label)) for label in samples.labels.tolist()])

    @property
    def task(self) -> Task:
        if self.masks is not None:
            return "masks"
        return "values" if self.values is not None else "classes" if self.labels is not None else "unlabelled"


def output_sizes(signature: Signature) -> list[int]:
    """How many numbers each output holds for one sample. An open size counts as 1."""
    shapes = ((tensor.shape or ())[signature.is_batched :] for tensor in _floats_first(signature))
    return [math.prod(size for size in shape if isinstance(size, int)) for shape in shapes]


def gives_a_map(signature: Signature) -> bool:
    """Whether the output has scores or a class for each pixel, as that of a network for segmentation does."""
    shape, taken = scores_shape(signature), signature.inputs[0].shape or ()
    if len(shape) == 3:
        return len(taken) == 4 and shape[1:] in (taken[2:], taken[1:3])
    return len(shape) == 4 and sum(size != 1 for size in shape[1:]) > 1


def scores_shape(signature: Signature) -> tuple[Dimension, ...]:
    return _floats_first(signature)[0].shape or ()


def _floats_first(signature: Signature) -> list[TensorInfo]:
    """Some networks give the best class before their scores."""
    return sorted(signature.outputs, key=lambda tensor: "float" not in tensor.dtype)
