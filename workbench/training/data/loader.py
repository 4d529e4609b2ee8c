"""Batches as tensors on a device, decoded ahead of the step that needs them.

Pictures travel as bytes, which are a quarter of their floats, and are normalized on the device by the same float32
operations as in the preprocessing. The values are the same to the last bit.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch

from workbench.data.images import ImageInput
from workbench.network.tensors import Array
from workbench.training.data.batch_order import BatchOrder, usable_cores
from workbench.training.data.records import Augmentation
from workbench.training.data.training_set import Rows, TrainingSet

_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, torch.Tensor]
    # Classes: int64, samples. Masks: int64, samples × the input's height × width. Values: float64, samples × values.
    targets: torch.Tensor | None
    indices: Array
    total: int  # The samples of this step in all the processes.


class Loader:
    def __init__(
        self,
        samples: TrainingSet,
        batch_size: int,
        *,
        device: torch.device | str = "cpu",
        shuffle: bool = False,
        seed: int = 0,
        augmentation: Augmentation = "none",
        rank: int = 0,
        world: int = 1,
    ) -> None:
        self._set, self._device, self._augmentation = samples, torch.device(device), augmentation
        self._order = BatchOrder(samples.count, batch_size, shuffle, seed, rank, world)
        self._threads = max(usable_cores() // world, 1) if samples.image else 1
        self._pool = ThreadPoolExecutor(self._threads, "decoding")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    @property
    def steps(self) -> int:
        return self._order.steps

    def epoch(self, epoch: int = 0, start: int = 0) -> Iterator[Batch]:
        """The batches from step `start` on."""

        def begun(indices: Array) -> list[Future[Rows]]:
            parts = np.array_split(indices, min(self._threads, len(indices)))
            arguments = self._augmentation, self._order.seed, epoch
            return [self._pool.submit(self._set.rows, part.tolist(), *arguments) for part in parts]

        steps = ((indices, total, begun(indices)) for indices, total in self._order.epoch(epoch, start))
        ahead = deque(islice(steps, _BATCHES_AHEAD))
        while ahead:
            indices, total, parts = ahead.popleft()
            ahead.extend(islice(steps, 1))
            yield self._batch([part.result() for part in parts], indices, total)

    def _batch(self, parts: list[Rows], indices: Array, total: int) -> Batch:
        inputs = {name: self._joined([part.inputs[name] for part in parts]) for name in parts[0].inputs}
        if (image := self._set.image) is not None:
            inputs = {image.name: normalized(inputs[image.name], image)}
        if not (given := [part.targets for part in parts if part.targets is not None]):
            return Batch(inputs, None, indices, total)
        targets = self._joined(given)
        return Batch(inputs, targets.double() if targets.ndim == 2 else targets.long(), indices, total)

    def _joined(self, parts: list[Array]) -> torch.Tensor:
        tensor = torch.from_numpy(np.concatenate(parts))
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor


def normalized(pixels: torch.Tensor, image: ImageInput) -> torch.Tensor:
    """`ImageInput.rows` for bytes, samples × height × width × channels, on any device."""
    picture, steps = image.picture, image.picture.steps
    values = pixels.flip(3) if steps["order"] == "bgr" else pixels
    values = (values.permute(0, 3, 1, 2) if picture.channels_first else values).contiguous()
    if np.dtype(picture.dtype).kind == "f":
        # As tensors, since a GPU would multiply by the reciprocal of a plain number.
        divisor, mean, deviation = (
            torch.tensor(steps[name], dtype=torch.float32)
            .reshape((-1, 1, 1) if picture.channels_first else (-1,))
            .to(pixels.device, non_blocking=True)
            for name in ("divisor", "mean", "deviation")
        )
        values = values.float().div_(divisor).sub_(mean).div_(deviation)
    values = values.to(getattr(torch, picture.dtype))
    if image.rank == 2:
        return values.squeeze(1 if picture.channels_first else 3)
    return values[:, None] if image.rank == 4 else values
