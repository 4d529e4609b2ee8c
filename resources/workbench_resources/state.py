"""What the engines of a network with state share. `state` is that entry of an engine's description or of a manifest.

It lists the `tensors`, each with its `input`, its `output` and its `shape`, in which an axis that grows is 0. They all
start as zeros. Where there are several `streams`, the first axis counts them. `cache` says how the growing ones grow.
"""

from __future__ import annotations

import operator
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
# A step's time grows with its cache, so it is timed in sequences of one length.
TIMED_POSITIONS = 64


def checked_stream(state: Mapping[str, Any] | None, stream: int | None) -> int | None:
    """None stands for all of them."""
    if not state:
        raise ValueError("The engine keeps no state, so there is nothing to reset.")
    streams = state["streams"]
    if stream is not None and not (hasattr(stream, "__index__") and 0 <= operator.index(stream) < streams):
        raise ValueError(f"The engine has no stream {stream!r}. It has {streams}, which are numbered from 0.")
    if stream is not None and streams > 1 and state["cache"]:
        raise ValueError("The streams of a cache have one length, so they can only be reset together.")
    return None if stream is None or streams == 1 else operator.index(stream)


def growth_of(state: Mapping[str, Any], inputs: Mapping[str, Any]) -> int:
    """How many positions a step on these inputs adds to the cache."""
    if not (cache := state["cache"]):
        return 0
    return int(np.shape(inputs[cache["input"]])[cache["axis"]] if cache["input"] else cache["growth"])


def length_after(state: Mapping[str, Any], length: int, inputs: Mapping[str, Any], steps: int = 1) -> int:
    """Of the cache. Raises ValueError if it has no room."""
    added = steps * growth_of(state, inputs)
    if added and length + added > state["cache"]["limit"]:
        raise ValueError(
            f"The cache holds {length:,} of at most {state['cache']['limit']:,} positions, so it has no room for "
            f"{added:,} more. Reset it, or build the engine with a larger limit."
        )
    return length + added


def shape_at(tensor: Mapping[str, Any], length: int) -> tuple[int, ...]:
    return tuple(size or length for size in tensor["shape"])


def check_shape(tensor: Mapping[str, Any], shape: Any, length: int) -> None:
    if tuple(shape) != shape_at(tensor, length):
        raise ValueError(
            f"These inputs give the state '{tensor['output']}' the shape {list(shape)}, and it must have "
            f"{list(shape_at(tensor, length))}."
        )


def timed_steps(state: Mapping[str, Any], inputs: Mapping[str, Any]) -> int:
    """How many steps a timed sequence has."""
    return max(1, min(TIMED_POSITIONS, state["cache"]["limit"]) // growth_of(state, inputs))


def time_sequences(engine: Any, inputs: Arrays, runs: int) -> list[float]:
    """The milliseconds of each of `runs` steps of an engine with a cache. A full sequence gives way to a new one."""
    times, growth = [], growth_of(engine.state, inputs)
    for _ in range(runs):
        if engine.cache_length + growth > timed_steps(engine.state, inputs) * growth:
            engine.reset()
        start = time.perf_counter()
        engine.run(inputs)
        times.append((time.perf_counter() - start) * 1000)
    return times


class HostState:
    """The state of an engine that takes and gives it as arrays. A step that fails leaves it as it was."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._state, self._lock = state, threading.Lock()
        self.arrays: Arrays = {}
        self.length = 0  # Of the cache.
        self.reset()

    def step(self, run: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
        """One step's outputs are the next one's inputs, with no copy."""
        with self._lock:
            length = length_after(self._state, self.length, inputs)
            outputs = run({**inputs, **self.arrays})
            for tensor in self._state["tensors"]:
                check_shape(tensor, outputs[tensor["output"]].shape, length)
            self.arrays = {tensor["input"]: outputs.pop(tensor["output"]) for tensor in self._state["tensors"]}
            self.length = length
            return outputs

    def reset(self, stream: int | None = None) -> None:
        with self._lock:
            if (stream := checked_stream(self._state, stream)) is not None:
                for array in self.arrays.values():
                    array[stream] = 0
                return
            self.arrays = {each["input"]: np.zeros(each["shape"], each["dtype"]) for each in self._state["tensors"]}
            self.length = 0
