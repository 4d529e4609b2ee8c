"""State that stays in the GPU's memory, in the engine's own buffers.

Tensors of a fixed size are copied back within the run, so that a CUDA graph can replay it. A cache has another shape
at each step, so its two buffers swap instead.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..state import check_shape, checked_stream, length_after, shape_at
from .gpu import Buffer, Gpu


class GpuState:
    def __init__(
        self, state: Mapping[str, Any], gpu: Gpu, buffers: dict[str, Buffer], types: Mapping[str, np.dtype[Any]]
    ) -> None:
        self._state, self._gpu, self._buffers = state, gpu, buffers
        self.length = self._next_length = 0
        self._fixed = [tensor for tensor in state["tensors"] if 0 not in tensor["shape"]]
        for tensor in state["tensors"]:
            count = math.prod(shape_at(tensor, state["cache"]["limit"] if state["cache"] else 0))
            for name in (tensor["input"], tensor["output"]):
                buffers[name] = Buffer(gpu, count * types[name].itemsize)
        self.reset(None)

    def shapes_for(self, inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Of the state that a step on these inputs takes. Raises ValueError if the cache has no room for it."""
        self._next_length = length_after(self._state, self.length, inputs)
        return {tensor["input"]: shape_at(tensor, self.length) for tensor in self._state["tensors"]}

    def check(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        for tensor in self._state["tensors"]:
            check_shape(tensor, shapes[tensor["output"]], self._next_length)

    def enqueue_copies(self) -> None:
        for old, new in ((self._buffers[each["input"]], self._buffers[each["output"]]) for each in self._fixed):
            self._gpu.call("cuMemcpyDtoDAsync", old.address, new.address, old.size, self._gpu.stream)

    def end_step(self) -> None:
        for old, new in ((each["input"], each["output"]) for each in self._state["tensors"] if 0 in each["shape"]):
            self._buffers[old], self._buffers[new] = self._buffers[new], self._buffers[old]
        self.length = self._next_length

    def reset(self, stream: int | None) -> None:
        stream = checked_stream(self._state, stream)
        self._gpu.activate()
        for buffer in (self._buffers[tensor["input"]] for tensor in self._fixed):
            size = buffer.size if stream is None else buffer.size // self._state["streams"]
            self._gpu.call("cuMemsetD8Async", buffer.address + size * (stream or 0), 0, size, self._gpu.stream)
        self.length = 0
