"""State that stays in the GPU's memory. Each tensor has two blocks, which swap after a step."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..state import checked_stream, length_after, shape_at


class GpuState:
    def __init__(self, state: Mapping[str, Any], on_device: Callable[[Any], Any], memory: str, device: int) -> None:
        """`on_device` makes an OrtValue of an array."""
        self._state, self._place = state, (memory, device)
        self.length = self._growth = 0
        limit = state["cache"]["limit"] if state["cache"] else 0
        largest = [np.zeros(shape_at(tensor, limit), tensor["dtype"]) for tensor in state["tensors"]]
        self._blocks = [[on_device(zeros.copy()) for zeros in largest] for _ in range(2)]

    def check_room(self, inputs: Mapping[str, Any]) -> None:
        self._growth = length_after(self._state, self.length, inputs) - self.length

    def step(self, binding: Any, run: Callable[[], None]) -> None:
        """On inputs like those that were last checked."""
        length = self.length + self._growth
        for tensor, old, new in zip(self._state["tensors"], *self._blocks, strict=True):
            where = (*self._place, np.dtype(tensor["dtype"]).type)
            binding.bind_input(tensor["input"], *where, shape_at(tensor, self.length), old.data_ptr())
            binding.bind_output(tensor["output"], *where, shape_at(tensor, length), new.data_ptr())
        run()
        self._blocks.reverse()
        self.length = length

    def reset(self, stream: int | None) -> None:
        stream = checked_stream(self._state, stream)
        for tensor, block in zip(self._state["tensors"], self._blocks[0], strict=True):
            if 0 not in tensor["shape"]:
                values = np.array(block.numpy())
                values[... if stream is None else stream] = 0
                block.update_inplace(values)
        self.length = 0
