"""Runs a network's compute shaders through the C runtime. It needs NumPy and the Vulkan loader."""

from __future__ import annotations

import ctypes
import json
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ..native import Array, checked_inputs, empty_arrays, load_library, pointers

DESCRIPTION_FILE = "engine.json"
PLAN_FILE = "plan.bin"
WEIGHTS_FILE = "weights.bin"
LIBRARY_FILE = "vulkan_runtime.so"
# What run.py calls this engine's devices.
DEVICE_KIND = "vulkan"
_BAD_INDEX = 4  # As runtime.h numbers its statuses.
_SOFTWARE = 4  # VK_PHYSICAL_DEVICE_TYPE_CPU
_LISTENER = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p, c_uint64, c_char_p)
# The parameters after the engine.
_FUNCTIONS: dict[str, list[Any]] = {
    "close": [],
    "error": [],
    "list_devices": [_LISTENER, c_void_p],
    "choose": [c_char_p, c_size_t, c_int],
    "load": [c_char_p, c_size_t],
    "create_pipeline": [c_uint32],
    "record": [],
    "run": [c_void_p, c_void_p],
    "run_batches": [c_size_t, c_void_p, c_void_p],
    "time_runs": [c_void_p, c_void_p, c_uint32, c_void_p],
    "time_steps": [c_uint32, c_uint32, c_uint32, c_uint32, c_void_p],
    "profile": [c_uint32, c_void_p],
    "memory_in_use": [],
    "write": [c_uint64, c_void_p, c_size_t],
    "read": [c_uint64, c_void_p, c_size_t],
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def device_title(facts: Mapping[str, Any]) -> str:
    """A software driver's own name ends in the versions of its parts."""
    name = str(facts["deviceName"])
    return f"{name.partition(' (')[0]} (software driver)" if facts["deviceType"] == _SOFTWARE else name


class Runtime:
    """The functions of runtime.h, on one engine of its. Threads take it in turns."""

    def __init__(self, library: Path) -> None:
        self._handle, self.lock = None, threading.RLock()
        loaded = ctypes.CDLL(str(library.resolve()))
        self._functions = {name: getattr(loaded, f"wbvk_{name}") for name in _FUNCTIONS}
        for name, parameters in _FUNCTIONS.items():
            self._functions[name].argtypes = [c_void_p, *parameters]
        loaded.wbvk_new.restype, loaded.wbvk_error.restype, loaded.wbvk_close.restype = c_void_p, c_char_p, None
        loaded.wbvk_memory_in_use.restype = c_uint64
        self._handle = loaded.wbvk_new()

    def call(self, name: str, *arguments: object) -> None:
        with self.lock:
            if not self._handle:
                raise RuntimeError("The engine has been closed.")
            if status := self._functions[name](self._handle, *arguments):
                text = self._functions["error"](self._handle).decode(errors="replace")
                if status == _BAD_INDEX:
                    raise ValueError(f"{text} Check that the inputs were made for this network.")
                raise RuntimeError(text)

    def devices(self) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}

        def note(_: object, device: int, name: bytes, number: int, text: bytes | None) -> None:
            found.setdefault(device, {})[name.decode()] = number if text is None else text.decode(errors="replace")

        self.call("list_devices", _LISTENER(note), None)
        return list(found.values())

    def choose(self, plan: bytes, device: int) -> None:
        self.call("choose", plan, len(plan), device)

    def load(self, weights: bytes) -> None:
        self.call("load", weights, len(weights))

    def create_pipelines(self, count: int) -> list[int]:
        """Each one's VkResult. A driver can take a fifth of a second for each, unless its own cache has it."""
        with self.lock, ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(lambda number: self._functions["create_pipeline"](self._handle, number), range(count)))

    def time_steps(self, steps: range, repeats: int, runs: int) -> list[float]:
        times = (ctypes.c_double * runs)()
        self.call("time_steps", steps.start, steps.stop, repeats, runs, times)
        return list(times)

    def memory_in_use(self) -> int:
        with self.lock:
            return int(self._functions["memory_in_use"](self._handle)) if self._handle else 0

    def write(self, offset: int, array: Array) -> None:
        self.call("write", offset, array.ctypes.data, array.nbytes)

    def read(self, offset: int, array: Array) -> None:
        self.call("read", offset, array.ctypes.data, array.nbytes)

    def close(self) -> None:
        with self.lock:
            if self._handle:
                self._functions["close"](self._handle)
                self._handle = None

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


def _runtime_in(folder: Path) -> Runtime:
    return load_library(folder, LIBRARY_FILE, "runtime", Runtime)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RuntimeError(f"Cannot read {path.name}: {error.strerror}.") from error


def device_problems(folder: Path, device: int = 0) -> list[str]:
    """What this machine lacks: the loader, a driver, the device, or something that the shaders need of it."""
    try:
        with _runtime_in(folder) as runtime:
            runtime.choose(_read(folder / PLAN_FILE), device)
    except RuntimeError as error:
        return [str(error)]
    return []


class Engine:
    """One arena on one device. Threads that share an Engine take turns."""

    def __init__(self, folder: Path, device: int | None = None, library: Path | None = None) -> None:
        """`library` is the compiled runtime, in place of the folder's own."""
        self.description = json.loads(_read(folder / DESCRIPTION_FILE))
        self.state = self.description.get("state")
        self._runtime = runtime = Runtime(library) if library else _runtime_in(folder)
        try:
            runtime.choose(_read(folder / PLAN_FILE), device or 0)
            runtime.load(_read(folder / WEIGHTS_FILE))
            runtime.create_pipelines(self.description["pipelines"])
            runtime.call("record")
        except RuntimeError:
            runtime.close()
            raise
        facts = runtime.devices()[device or 0]
        self.device_name = device_title(facts)
        self.versions = {"driver": f"{facts['driverName']} {facts['driverInfo']}".strip()}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """One batch in, one batch out, both by name. Raises ValueError for inputs that the network cannot take."""
        given, outputs = self._arrays(inputs)
        self._runtime.call("run", pointers(given), pointers(outputs))
        return {port["name"]: array for port, array in zip(self.description["outputs"], outputs, strict=True)}

    def run_batches(self, inputs: Mapping[str, Array], count: int) -> dict[str, Array]:
        """Each array has a further first axis of `count` batches. One is copied while another is computed."""
        taken, made = (
            [port | {"shape": [count, *port["shape"]]} for port in self.description[side]]
            for side in ("inputs", "outputs")
        )
        given, outputs = checked_inputs(taken, inputs), empty_arrays(made)
        self._runtime.call("run_batches", count, pointers(given), pointers(outputs))
        return {port["name"]: array for port, array in zip(made, outputs, strict=True)}

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        from ..state import checked_stream  # Only for: state

        first = checked_stream(self.state, stream)
        with self._runtime.lock:
            for offset, size in self.state["spans"]:
                zeros = np.zeros(size * (self.state["streams"] if first is None else 1), np.uint8)
                self._runtime.write(offset + size * (first or 0), zeros)

    def time(self, inputs: Mapping[str, Array], runs: int) -> list[float]:
        """The milliseconds of each of `runs` runs on the device, without the copies."""
        with self._runtime.lock:
            self.run(inputs)
            return self._runtime.time_steps(range(len(self.description["steps"])), 1, runs)

    def time_with_copies(self, inputs: Mapping[str, Array], runs: int) -> list[float]:
        """The same from host memory to host memory, called from C."""
        (given, outputs), times = self._arrays(inputs), (ctypes.c_double * runs)()
        self._runtime.call("time_runs", pointers(given), pointers(outputs), runs, times)
        return list(times)

    def layer_times(self, inputs: Mapping[str, Array], runs: int) -> list[dict[str, Any]]:
        """Each step's description, with its usual `ms`."""
        steps = self.description["steps"]
        times = np.zeros((runs, len(steps)))
        with self._runtime.lock:
            self.run(inputs)
            self._runtime.call("profile", runs, times.ctypes.data)
        return [step | {"ms": float(ms)} for step, ms in zip(steps, np.median(times, axis=0), strict=True)]

    def memory_in_use(self) -> int:
        """What the driver counts against this process on the device, or 0 if it does not say."""
        return self._runtime.memory_in_use()

    def close(self) -> None:
        self._runtime.close()

    def _arrays(self, inputs: Mapping[str, Array]) -> tuple[list[Array], list[Array]]:
        return checked_inputs(self.description["inputs"], inputs), empty_arrays(self.description["outputs"])
