"""Decoding the parts of batches ahead of time, in threads or in processes. Both give the same values, in order.

Pillow decodes and resizes without Python's lock, so threads keep up with a CPU that trains. A GPU takes thousands of
pictures a second, and its loop needs that lock to launch kernels. Then PyTorch's DataLoader decodes in processes.
"""

import math
import mmap
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from workbench.base.errors import WorkbenchError, portable
from workbench.network.tensors import Array
from workbench.training.data.training_set import Rows

_PARTS_AHEAD = 4  # For each thread or process.
_NICENESS = 5


class Part(NamedTuple):
    indices: list[int]
    epoch: int


class Decoded(NamedTuple):
    inputs: dict[str, torch.Tensor]
    targets: Array | None
    light: Array | None

    @classmethod
    def of(cls, rows: Rows) -> "Decoded":
        inputs = {name: torch.from_numpy(array) for name, array in rows.inputs.items()}
        return cls(inputs, rows.targets, rows.light)


class Decoder(Protocol):
    def decoded(self, parts: Iterable[Part]) -> Iterator[Decoded]: ...

    def close(self) -> None: ...


class ThreadDecoder:
    def __init__(self, read: Callable[[Part], Rows], threads: int) -> None:
        self._read, self._ahead, self._pool = read, _PARTS_AHEAD * threads, ThreadPoolExecutor(threads, "decoding")

    def decoded(self, parts: Iterable[Part]) -> Iterator[Decoded]:
        begun = (self._pool.submit(self._read, part) for part in parts)
        ahead = deque(islice(begun, self._ahead))
        while ahead:
            ahead.extend(islice(begun, 1))
            yield Decoded.of(ahead.popleft().result())

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Slots:
    """Memory that the forked processes share, in which they hand their pictures over. The slots are used in turn.

    A DataLoader would make a file in shared memory for each part, whose pages the system clears, maps and frees.
    """

    def __init__(self, count: int, size: int) -> None:
        self._memory = np.frombuffer(mmap.mmap(-1, count * size), np.uint8).reshape(count, size)

    def put(self, number: int, pictures: Array) -> Array | tuple[int, ...]:
        """Gives their shape, or the pictures themselves if they do not fit."""
        if pictures.dtype != np.uint8 or pictures.size > self._memory.shape[1]:
            return pictures
        self.view(number, pictures.shape)[...] = pictures
        return pictures.shape

    def view(self, number: int, shape: tuple[int, ...]) -> Array:
        return self._memory[number % len(self._memory), : math.prod(shape)].reshape(shape)


class _Sent(NamedTuple):
    inputs: dict[str, Array | tuple[int, ...]]
    targets: Array | None
    light: Array | None


class _Parts(Dataset[_Sent | WorkbenchError]):
    def __init__(self, read: Callable[[Part], Rows], slots: _Slots) -> None:
        self._read, self._slots = read, slots

    def __getitem__(self, numbered: tuple[int, Part]) -> _Sent | WorkbenchError:
        number, part = numbered
        try:
            rows = self._read(part)
        except WorkbenchError as error:  # If it were raised, the DataLoader would put a traceback into its message.
            return portable(error)
        ((name, pictures),) = rows.inputs.items()
        return _Sent({name: self._slots.put(number, pictures)}, rows.targets, rows.light)


class _Sampler:
    """A DataLoader keeps one sampler for life, so this one's parts can be exchanged."""

    parts: Iterable[Part] = ()

    def __iter__(self) -> Iterator[tuple[int, Part]]:
        return enumerate(self.parts)


class ProcessDecoder:
    """For pictures. `part_bytes` is the usual size of a part's, and larger ones only come back more slowly."""

    def __init__(self, read: Callable[[Part], Rows], processes: int, part_bytes: int, *, pins_memory: bool) -> None:
        # The DataLoader asks for another part just before it hands one out, which takes one slot more.
        self._slots = _Slots(_PARTS_AHEAD * processes + 1, part_bytes)
        self._sampler, self._pins_memory = _Sampler(), pins_memory
        self._loader: DataLoader[_Sent | WorkbenchError] | None = DataLoader(
            _Parts(read, self._slots),
            batch_size=None,
            collate_fn=lambda sent: sent,  # The usual one makes tensors of all arrays.
            sampler=self._sampler,
            num_workers=processes,
            worker_init_fn=_yield_to_the_loop,
            prefetch_factor=_PARTS_AHEAD,
            persistent_workers=True,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # Or it would draw from the one that dropout uses.
        )

    def decoded(self, parts: Iterable[Part]) -> Iterator[Decoded]:
        assert self._loader is not None
        self._sampler.parts = parts
        for number, sent in enumerate(self._loader):
            if isinstance(sent, WorkbenchError):
                raise sent
            yield Decoded({name: self._own(number, each) for name, each in sent.inputs.items()}, *sent[1:])

    def _own(self, number: int, sent: Array | tuple[int, ...]) -> torch.Tensor:
        if not isinstance(sent, tuple):
            return torch.from_numpy(sent)
        pictures = torch.empty(sent, dtype=torch.uint8, pin_memory=self._pins_memory)
        # PyTorch's own copy would wake a thread on every core, and wait for those that are decoding.
        np.copyto(pictures.numpy(), self._slots.view(number, sent))
        return pictures

    def close(self) -> None:
        self._loader = None  # Its processes end with it.


def _yield_to_the_loop(_: int) -> None:
    """Every core decodes, and the GPU must not wait while the process that feeds it waits for one."""
    os.nice(_NICENESS)
