"""The features that a frozen network gives its head, computed once and kept in a temporary file.

Each batch is read from the file when it is needed, so memory does not grow with the number of samples.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from workbench.training.data.batch_order import BatchOrder
from workbench.training.data.loader import Batch, Loader
from workbench.training.devices.accelerator import Accelerator

_SHARE_OF_FREE_DISK = 0.5
# Beyond this, reading a sample's features takes about as long as computing them.
_MOST_BYTES_OF_A_SAMPLE = 2**22


def are_worth_keeping(example: Sequence[Tensor], samples: int) -> bool:
    """`example` has the features of one sample."""
    size, free = sum(each.nbytes for each in example), shutil.disk_usage(tempfile.gettempdir()).free
    return size <= _MOST_BYTES_OF_A_SAMPLE and size * samples <= _SHARE_OF_FREE_DISK * free


class Features:
    """Every process computes its share, and keeps them all."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
        # One sample's features and, last, its target.
        self._layout: list[Tensor] = []
        self._magnitude = 0.0
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def mean_magnitude(self) -> float:
        return self._magnitude / self.count

    def compute(
        self, body: Callable[[Batch], Sequence[Tensor]], loader: Loader, view: int, tick: Callable[[], None]
    ) -> None:
        """Add one view of every sample."""
        batches, group = loader.epoch(view), self._accelerator.group
        for _ in range(loader.steps):
            if (batch := next(batches, None)) is None:
                parts = [each[:0] for each in self._layout]
            else:
                assert batch.targets is not None
                parts = [*body(batch), batch.targets]
            parts = [group.concatenate(part).cpu() for part in parts]
            self._layout = self._layout or [part[:1].clone() for part in parts]
            rows = [part.reshape(len(part), -1).contiguous().view(torch.uint8) for part in parts]
            self._file.write(torch.cat(rows, 1).numpy().tobytes())
            self._magnitude += float(parts[0].reshape(len(parts[0]), -1).double().abs().mean(1).sum())
            self.count += len(parts[0])
            tick()

    def read(self, indices: Sequence[int]) -> list[Tensor]:
        sizes = [each.nbytes for each in self._layout]
        rows = torch.empty((len(indices), sum(sizes)), dtype=torch.uint8)
        for row, index in zip(rows.numpy(), indices, strict=True):
            self._file.seek(index * len(row))
            self._file.readinto(row)
        return [
            part.flatten().clone().view(like.dtype).reshape(-1, *like.shape[1:]).to(self._accelerator.device)
            for part, like in zip(torch.split(rows, sizes, 1), self._layout, strict=True)
        ]


class FeatureLoader:
    """In the place of a Loader. Where the features are of several views of each sample, epochs take them in turn."""

    def __init__(self, features: Features, order: BatchOrder) -> None:
        self._features, self._order, self.steps = features, order, order.steps

    def alone(self) -> "FeatureLoader":
        """One that gives this process every sample."""
        return FeatureLoader(self._features, replace(self._order, rank=0, world=1))

    def epoch(self, epoch: int = 0, start: int = 0) -> Iterator[Batch]:
        count = self._order.count
        for indices, total in self._order.epoch(epoch, start):
            views = (indices + epoch) % (self._features.count // count)
            *inputs, targets = self._features.read((views * count + indices).tolist())
            yield Batch({str(number): each for number, each in enumerate(inputs)}, targets, indices, total)
