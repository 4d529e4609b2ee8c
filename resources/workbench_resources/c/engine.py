"""Runs a generated C network through its header. It needs NumPy alone."""

from __future__ import annotations

import ctypes
import filecmp
import hashlib
import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..native import Array, checked_inputs, empty_arrays, load_library, pointers, set_shapes

DESCRIPTION_FILE = "engine.json"
WEIGHTS_FILE = "weights.bin"
_ALIGNMENT = 64
_BAD_INDEX, _BAD_SIZE, _CACHE_FULL = 6, 7, 8  # As the header numbers its statuses.
# Reading the clock takes some tens of nanoseconds, so shorter runs than this are timed in groups.
_SHORTEST_TIMED_MS = 0.005
_SHORT_RUN_MS, _MORE_SHORT_RUNS = 0.5, 20


def aligned_bytes(size: int) -> Array:
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size]


def _load(path: Path) -> ctypes.CDLL:
    if sys.platform == "win32":
        return _load_on_windows(path)
    # The loader knows a library by its path, and would hand back an older one that lay there.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return ctypes.CDLL(str(shutil.copy(path, scratch)))
        except OSError:  # Some systems run nothing from their temporary folder.
            return ctypes.CDLL(str(path.resolve()))


def _load_on_windows(path: Path) -> ctypes.CDLL:
    """A copy, since Windows lets nobody delete a loaded library, build it again or rename its folder."""
    copy = Path(tempfile.gettempdir(), f"network-{hashlib.sha256(path.read_bytes()).hexdigest()[:24]}.dll")
    try:
        if not (copy.is_file() and filecmp.cmp(path, copy, shallow=False)):
            shutil.copyfile(path, copy)
        return ctypes.CDLL(str(copy))
    except OSError:
        return ctypes.CDLL(str(path.resolve()))


class Engine:
    """One arena. Threads that share an Engine take turns, so give each its own to run them side by side."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self._workers, self._lock = None, threading.RLock()
        self._description_file = folder.resolve() / DESCRIPTION_FILE
        self.description = json.loads(self._description_file.read_bytes())
        # Only a profile needs the steps' descriptions, which can take more memory than a small network does.
        self.step_count = len(self.description.pop("steps"))
        self.state = self.description.get("state")
        self._has_cache = bool(self.state and self.state["cache"])
        # The outputs whose size depends on the data.
        self._counted = [each for each in enumerate(self.description["outputs"]) if "counted_axis" in each[1]]
        self._library = load_library(folder, f"{self.description['name']}.so", "network", _load)
        self._run = self._function("run_steps", c_int, c_void_p, c_void_p, c_void_p, c_int, c_int)
        self._arena, self._weights = aligned_bytes(self.description["arena_bytes"]), aligned_bytes(0)
        if self.description["weight_file_bytes"]:
            try:
                with (folder / WEIGHTS_FILE).open("rb") as file:
                    self._weights = aligned_bytes(os.fstat(file.fileno()).st_size)
                    file.readinto(self._weights.data)
            except OSError as error:
                raise RuntimeError(f"Cannot read {WEIGHTS_FILE}: {error.strerror}.") from error
        init = self._function("init", c_int, c_void_p, c_size_t, c_void_p, c_size_t)
        self._check(init(self._arena.ctypes.data, self._arena.size, self._weights.ctypes.data, self._weights.size))
        self.threads = min(threads or self.description["threads"], self.description["threads"])
        if self.threads > 1:
            self._library.wb_workers_start.restype = c_void_p
            self._workers = c_void_p(self._library.wb_workers_start(self.threads))
            use_threads = self._function("use_threads", None, c_void_p, c_void_p, c_void_p)
            if self._workers:
                use_threads(self._arena.ctypes.data, self._library.wb_workers_spread, self._workers)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """One batch in, one batch out, both by name. Raises ValueError for inputs that the network cannot take."""
        with self._lock:
            given, outputs = self._arrays(inputs)
            if self._has_cache:
                from ..state import length_after  # Only for: state

                length_after(self.state, self.cache_length, inputs)
            self._check(self._run(self._arena.ctypes.data, pointers(given), pointers(outputs), 0, self.step_count))
            for number, port in self._counted:
                shape = [-1 if axis == port["counted_axis"] else size for axis, size in enumerate(port["shape"])]
                count = self._function("output_count", c_size_t, c_void_p, c_int)(self._arena.ctypes.data, number)
                outputs[number] = outputs[number].ravel()[:count].reshape(shape).copy()
        return {port["name"]: array for port, array in zip(self.description["outputs"], outputs, strict=True)}

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        from ..state import checked_stream  # Only for: state

        with self._lock:
            if (stream := checked_stream(self.state, stream)) is None:
                self._function("clear_state", None, c_void_p)(self._arena.ctypes.data)
            else:
                self._check(self._function("clear_stream", c_int, c_void_p, c_int)(self._arena.ctypes.data, stream))

    @property
    def cache_length(self) -> int:
        if not self._has_cache:
            return 0
        with self._lock:
            return int(self._function("cached_positions", c_size_t, c_void_p)(self._arena.ctypes.data))

    def time(self, inputs: Mapping[str, Array], runs: int) -> list[float]:
        """The milliseconds of each of `runs` runs, called from C."""
        if self._has_cache:
            from ..state import time_sequences  # Only for: state

            return time_sequences(self, dict(inputs), runs)
        with self._lock:
            tensors, steps = self._arrays(inputs), range(self.step_count)
            times = self.time_steps(*tensors, steps, runs)
            if times and min(times) < _SHORTEST_TIMED_MS:
                return self.time_steps(*tensors, steps, runs, int(_SHORTEST_TIMED_MS / max(min(times), 1e-4)) + 1)
        return times

    def profile(self, inputs: Mapping[str, Array], runs: int) -> list[float]:
        """The usual milliseconds of each step, with the caches as a whole run leaves them."""
        with self._lock:
            (given, outputs), steps = self._arrays(inputs), self.step_count
            if self._has_cache:
                self.reset()
            if self.time_steps(given, outputs, range(steps), 1)[0] < _SHORT_RUN_MS:
                runs *= _MORE_SHORT_RUNS
            times = np.zeros((runs, steps))
            tensors = c_void_p(self._arena.ctypes.data), pointers(given), pointers(outputs)
            for rows in self._sequences(inputs, times):
                self._library.wb_time_each(self._run, *tensors, steps, len(rows), c_void_p(rows.ctypes.data))
        # The mean of the middle half, since a short step lasts only a few of the clock's ticks.
        return [float(ms) for ms in np.sort(times, axis=0)[runs // 4 : runs - runs // 4].mean(axis=0)]

    def layer_times(self, inputs: Mapping[str, Array], runs: int) -> list[dict[str, Any]]:
        """Each step's description, with its `ms`."""
        steps = json.loads(self._description_file.read_bytes())["steps"]
        return [step | {"ms": ms} for step, ms in zip(steps, self.profile(inputs, runs), strict=True)]

    def time_steps(
        self, inputs: Sequence[Array], outputs: Sequence[Array], steps: range, runs: int, repeats: int = 1
    ) -> list[float]:
        """Nothing is checked: the arrays must have the sizes that the header gives."""
        times = (ctypes.c_double * runs)()
        tensors = c_void_p(self._arena.ctypes.data), pointers(inputs), pointers(outputs)
        with self._lock:
            self._library.wb_time(self._run, *tensors, steps.start, steps.stop, repeats, runs, times)
        return list(times)

    def close(self) -> None:
        """Ends its threads. It can still run, on the caller's."""
        with self._lock:
            if self._workers:
                self._function("use_threads", None, c_void_p, c_void_p, c_void_p)(self._arena.ctypes.data, None, None)
                self._library.wb_workers_stop(self._workers)
                self._workers = None

    def __del__(self) -> None:
        self.close()

    def _sequences(self, inputs: Mapping[str, Array], runs: Array) -> Iterator[Array]:
        """The rows of `runs`, of which a cache takes only so many between two resets."""
        if not self._has_cache:
            yield runs
            return
        from ..state import timed_steps  # Only for: state

        for first in range(0, len(runs), length := timed_steps(self.state, inputs)):
            self.reset()
            yield runs[first : first + length]

    def _function(self, name: str, result: Any, *parameters: Any) -> Any:
        function = getattr(self._library, f"{self.description['name']}_{name}")
        function.restype, function.argtypes = result, parameters
        return function

    def _check(self, status: int) -> None:
        if status == _BAD_INDEX:
            text = self._function("index_error", c_char_p, c_void_p)(self._arena.ctypes.data)
            raise ValueError(f"{text.decode(errors='replace')} Check that the inputs were made for this network.")
        if status:
            kind = ValueError if status in (_BAD_SIZE, _CACHE_FULL) else RuntimeError
            raise kind(self._function("status_text", c_char_p, c_int)(status).decode())

    def _arrays(self, inputs: Mapping[str, Array]) -> tuple[list[Array], list[Array]]:
        """With ranges, this also sets the shapes of the runs that follow, so the caller holds the lock."""
        given, arena = checked_inputs(self.description["inputs"], inputs), self._arena.ctypes.data
        if "size_rule" not in self.description:
            return given, empty_arrays(self.description["outputs"])
        set_all = partial(self._function("set_shapes", c_int, c_void_p, c_void_p), arena)
        get_one = partial(self._function("output_shape", c_int, c_void_p, c_int, c_void_p), arena)
        return given, set_shapes(self.description, given, set_all, get_one)
