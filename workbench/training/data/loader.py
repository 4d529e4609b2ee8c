"""Batches as tensors on a device, decoded ahead of the step that needs them.

Pictures travel as bytes, which are a quarter of their floats, and are normalized on the device by the same float32
operations as in the preprocessing. The values are the same to the last bit.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from typing import Self

import numpy as np
import torch

from workbench.data.images import ImageInput
from workbench.network.tensors import Array
from workbench.training.data.augmentation import resized_exactly
from workbench.training.data.batch_order import BatchOrder, usable_cores
from workbench.training.data.decoders import Decoded, Decoder, Part, ProcessDecoder, ThreadDecoder
from workbench.training.data.records import Augmentation
from workbench.training.data.resizing import resized_quickly
from workbench.training.data.training_set import Rows, TrainingSet

_PICTURES_OF_A_PART, _MOST_DECODERS = 16, 32
_USUAL_SIDE = 640  # Of pictures for a network that takes any size.


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, torch.Tensor]
    # Classes: int64, samples. Masks: int64, samples × the input's height × width. Values: float64, samples × values.
    targets: torch.Tensor | None
    indices: Array
    total: int  # The samples of this step in all the processes.


class Loader:
    """`batch_size` counts the samples of all `world` processes. `processes` decode, or with 0 threads do."""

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
        processes: int | None = None,
    ) -> None:
        self._set, self._device = samples, torch.device(device)
        self._order = BatchOrder(samples.count, batch_size, shuffle, seed, rank, world)
        self._part_size = _PICTURES_OF_A_PART if samples.place.is_dir() or samples.image else self._order.size
        cores = min(max(usable_cores() // world, 1), _MOST_DECODERS) if samples.image else 1
        resize = resized_exactly if samples.masks else resized_quickly
        # The epoch that is being decoded ahead, once the one before it has been handed out whole.
        self._ahead: tuple[int, Iterator[Decoded]] | None = None

        def read(part: Part) -> Rows:
            return samples.rows(part.indices, augmentation, seed, part.epoch, resize)

        if processes is None:
            processes = cores if self._needs_processes(cores) else 0
        self._decoder: Decoder = (
            ProcessDecoder(read, processes, self._part_bytes(), pins_memory=self._device.type == "cuda")
            if processes
            else ThreadDecoder(read, cores)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ahead = None
        self._decoder.close()

    @property
    def steps(self) -> int:
        return self._order.steps

    def epoch(self, epoch: int = 0, start: int = 0) -> Iterator[Batch]:
        """The batches from step `start` on."""
        ahead, self._ahead = self._ahead, None
        decoded = ahead[1] if ahead and (ahead[0], 0) == (epoch, start) else self._decoded_from(epoch, start)
        for indices, total in self._order.epoch(epoch, start):
            yield self._batch(list(islice(decoded, math.ceil(len(indices) / self._part_size))), indices, total)
        if self._order.shuffle:
            self._ahead = epoch + 1, decoded

    def _decoded_from(self, first_epoch: int, start: int) -> Iterator[Decoded]:
        """Shuffled epochs follow each other, so their decoding does not pause between two."""
        order, size = self._order, self._part_size
        return self._decoder.decoded(
            Part(indices[at : at + size].tolist(), epoch)
            for epoch in (count(first_epoch) if order.shuffle else [first_epoch])
            for indices, _ in order.epoch(epoch, start if epoch == first_epoch else 0)
            for at in range(0, len(indices), size)
        )

    def _needs_processes(self, cores: int) -> bool:
        """A few pictures are decoded before the processes would have started."""
        is_long = self._set.image is not None and self._set.count >= 4 * cores * self._part_size
        return self._device.type == "cuda" and sys.platform == "linux" and cores >= 4 and is_long

    def _part_bytes(self) -> int:
        assert self._set.image is not None
        picture = self._set.image.picture
        return self._part_size * picture.channels * (picture.height or _USUAL_SIDE) * (picture.width or _USUAL_SIDE)

    def _batch(self, parts: list[Decoded], indices: Array, total: int) -> Batch:
        inputs = {name: self._joined([part.inputs[name] for part in parts]) for name in parts[0].inputs}
        if (image := self._set.image) is not None:
            pixels = inputs[image.name]
            if lights := [part.light for part in parts if part.light is not None]:
                pixels = _lit(pixels, self._joined([torch.from_numpy(np.concatenate(lights))]))
            inputs = {image.name: normalized(pixels, image)}
        if not (given := [part.targets for part in parts if part.targets is not None]):
            return Batch(inputs, None, indices, total)
        targets = self._joined([torch.from_numpy(np.concatenate(given))])
        return Batch(inputs, targets.double() if targets.ndim == 2 else targets.long(), indices, total)

    def _joined(self, parts: list[torch.Tensor]) -> torch.Tensor:
        if self._device.type == "cuda":
            parts = [part.pin_memory().to(self._device, non_blocking=True) for part in parts]
        return torch.cat(parts)


def _lit(pixels: torch.Tensor, light: torch.Tensor) -> torch.Tensor:
    """`light` has each picture's factors of brightness and contrast."""
    brightness, contrast = light[:, :, None, None, None].unbind(1)
    some = pixels[:, ::4, ::4]
    means = some.sum((1, 2, 3), keepdim=True) / some[0].numel()
    return torch.addcmul(means * brightness * (1 - contrast), pixels, brightness * contrast).clamp_(0, 255)


def normalized(pixels: torch.Tensor, image: ImageInput) -> torch.Tensor:
    """`ImageInput.rows` for bytes, samples × height × width × channels, on any device. Channels stay last in memory."""
    picture, steps = image.picture, image.picture.steps
    values = pixels.flip(3) if steps["order"] == "bgr" else pixels
    values = values.permute(0, 3, 1, 2) if picture.channels_first else values
    if np.dtype(picture.dtype).kind == "f":
        shape = (-1, 1, 1) if picture.channels_first else (-1,)
        divisor, mean, deviation = (
            _constant(steps[name], pixels.device).reshape(shape) for name in ("divisor", "mean", "deviation")
        )
        values = values.float().div_(divisor).sub_(mean).div_(deviation)
    values = values.to(getattr(torch, picture.dtype))
    if image.rank == 2:
        return values.squeeze(1 if picture.channels_first else 3)
    return values[:, None] if image.rank == 4 else values


@cache
def _constant(numbers: float | tuple[float, ...], device: torch.device) -> torch.Tensor:
    """A GPU divides by a tensor exactly, but would multiply by the reciprocal of a plain number."""
    with torch.inference_mode(False):
        return torch.tensor(numbers, dtype=torch.float32, device=device)
