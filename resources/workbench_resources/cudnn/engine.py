"""Runs a generated CUDA engine through its C header. It needs NumPy, cuDNN 9, cuBLASLt and an NVIDIA driver."""

import ctypes
import json
import os
import platform
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_void_p
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

DESCRIPTION_FILE = "engine.json"
STEPS_FILE = "steps.json"
TUNING_FILE = "tuning.txt"
WEIGHTS_FILE = "weights.bin"
CUDNN_LIBRARY = "libcudnn.so.9"

_BAD_INDEX, _BAD_SIZE = 6, 7  # As the header numbers its statuses.

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Report = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_int, c_int)


class _Options(ctypes.Structure):
    _fields_ = (
        ("weights_path", c_char_p),
        ("tuning_path", c_char_p),
        ("device", c_int),
        ("autotune", c_int),
        ("report", _Report),
        ("report_context", c_void_p),
    )


# The result and then the parameters of each function of the header.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "create": (c_int, POINTER(_Options), POINTER(c_void_p)),
    "destroy": (None, c_void_p),
    "select_batch": (c_int, c_void_p, c_int),
    "output": (c_void_p, c_void_p, c_int),
    "run": (c_int, c_void_p, c_void_p),
    "run_host": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "run_batches": (c_int, c_void_p, c_size_t, POINTER(c_void_p), POINTER(c_void_p)),
    "time": (c_int, c_void_p, c_int, POINTER(c_float)),
    "profile": (c_int, c_void_p, POINTER(c_char_p)),
    "memory": (c_int, c_void_p, *[POINTER(c_size_t)] * 3),
    "tuning": (c_char_p, c_void_p),
    "device_name": (c_char_p, c_void_p),
    "last_error": (c_char_p,),
}
_OF_STATE: dict[str, tuple[Any, ...]] = {"clear_state": (c_int, c_void_p), "clear_stream": (c_int, c_void_p, c_int)}
_OF_RANGES: dict[str, tuple[Any, ...]] = {
    "set_shapes": (c_int, c_void_p, c_void_p),
    "output_shape": (c_int, c_void_p, c_int, c_void_p),
}


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Batch:
    """The network at one batch size."""

    size: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


@dataclass(frozen=True)
class Description:
    name: str
    compute_capability: str
    cuda_major: int
    autotune: bool
    batches: tuple[Batch, ...]  # An engine starts at the first.
    state: dict[str, Any] | None = None
    # With ranges: which shapes it takes, and those of the inputs that it starts at. A port's own is its largest.
    size_rule: str | None = None
    usual_shapes: list[tuple[int, ...]] | None = None


@dataclass(frozen=True)
class StepTime:
    microseconds: float
    kernel: str
    remark: str
    layers: str
    tensor_cores: bool | None = None  # None for a step whose work the next one does.

    @property
    def is_widened(self) -> bool:
        """Whether it is a quantized layer that an fp16 kernel does."""
        return self.kernel.startswith("fp16 ")


def read_description(folder: Path) -> Description:
    def ports(listed: list[dict[str, Any]]) -> tuple[Port, ...]:
        return tuple(Port(port["name"], port["dtype"], tuple(port["shape"])) for port in listed)

    try:
        fields = json.loads((folder / DESCRIPTION_FILE).read_text(encoding="utf-8"))
        batches = tuple(
            Batch(each["size"], ports(each["inputs"]), ports(each["outputs"])) for each in fields["batches"]
        )
        return Description(**fields | {"batches": batches})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RuntimeError(f"{folder / DESCRIPTION_FILE} is missing or damaged. Build the engine again.") from error


def wheel_folders(package: str) -> list[Path]:
    """Where pip has put one of NVIDIA's packages."""
    return [folder for entry in sys.path if (folder := Path(entry, "nvidia", package).absolute()).is_dir()]


def cublas_library(cuda_major: int) -> str:
    return f"libcublasLt.so.{cuda_major}"


def library_folders(package: str) -> list[tuple[Path, Path]]:
    """The folders of headers and of libraries where "cudnn" or "cublas" may be, the most deliberate choice first."""
    named = [Path(os.environ[name]) for name in ("CUDNN_ROOT", "CUDA_HOME", "CONDA_PREFIX") if os.environ.get(name)]
    chosen, others = (named[:1], named[1:]) if os.environ.get("CUDNN_ROOT") else ([], named)
    roots = [*chosen, *wheel_folders(package), *wheel_folders("cu13"), *others, Path("/usr/local/cuda"), Path("/usr")]
    triplet = f"{platform.machine()}-linux-gnu"
    return [
        (root / include, root / lib)
        for root in roots
        for lib in ("lib", "lib64", f"lib/{triplet}")
        for include in ("include", f"include/{triplet}")
    ]


def _load_library(title: str, package: str, name: str, variable: str) -> None:
    found = (file for _, folder in library_folders(package) if (file := folder / name).is_file())
    try:
        # One that the process already holds, such as PyTorch's, must be the only one.
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        try:
            ctypes.CDLL(str(next(found, name)))
        except OSError as error:
            raise RuntimeError(
                f"{title} cannot be loaded ({error}). Install requirements.txt, or set {variable} to its folder."
            ) from error


def problems(folder: Path) -> list[str]:
    """The libraries that this machine lacks."""
    found = []
    for library in _libraries(read_description(folder).cuda_major) if sys.platform == "linux" else ():
        try:
            _load_library(*library)
        except RuntimeError as error:
            found.append(str(error))
    return found


def _libraries(cuda_major: int) -> list[tuple[str, str, str, str]]:
    return [
        ("cuBLASLt", "cublas", cublas_library(cuda_major), "CUDA_HOME"),
        ("cuDNN 9", "cudnn", CUDNN_LIBRARY, "CUDNN_ROOT"),
    ]


def _load(path: Path, cuda_major: int) -> ctypes.CDLL:
    for library in _libraries(cuda_major):
        _load_library(*library)
    # cuDNN looks for this by name when it compiles an attention. Without it, another kernel does that layer.
    with suppress(RuntimeError):
        _load_library("NVRTC", "cuda_nvrtc", f"libnvrtc.so.{cuda_major}", "CUDA_HOME")
    # The loader knows a library by its path, and would hand back an earlier engine that was built in this place.
    with tempfile.TemporaryDirectory() as scratch:
        alias = Path(scratch, path.name)
        alias.symlink_to(path.absolute())
        try:
            return ctypes.CDLL(str(alias))
        except OSError as error:
            reason = str(error).removeprefix(f"{alias}: ")
            raise RuntimeError(f"{path} cannot be loaded: {reason}. Build it on this machine.") from error


def _in_turn(method: _Method) -> _Method:
    """An engine has one set of tensors and one selected batch size, so its callers take turns."""

    @wraps(method)
    def locked(engine: "Engine", *arguments: Any, **keywords: Any) -> Any:
        with engine._lock:
            return method(engine, *arguments, **keywords)

    return cast(_Method, locked)


class Engine:
    """One engine on one GPU. Threads that share it take turns.

    `report` hears of tuning: a message, and the steps done of a total or 0.
    """

    def __init__(
        self,
        folder: Path,
        device: int = 0,
        tuning: Path | None = None,
        report: Callable[[str, int, int], None] = lambda message, done, total: None,
    ) -> None:
        self._handle, self._lock = c_void_p(), threading.RLock()
        if sys.platform != "linux":
            raise RuntimeError("This engine runs on Linux only.")
        self._folder = folder
        self.description = read_description(folder)
        self.batch, self.state = self.description.batches[0], self.description.state
        file = f"lib{self.description.name}.so"
        # A library that CMake has built here suits this machine better than the bundled one.
        rebuilt = folder / "build" / file
        library = _load(rebuilt if rebuilt.is_file() else folder / file, self.description.cuda_major)
        signatures = (
            _SIGNATURES | (_OF_STATE if self.state else {}) | (_OF_RANGES if self.description.size_rule else {})
        )
        self._has_cache = bool(self.state and self.state["cache"])
        signatures |= {"cached_positions": (c_size_t, c_void_p)} if self._has_cache else {}
        self._functions = {name: library[f"{self.description.name}_{name}"] for name in signatures}
        for name, (result, *parameters) in signatures.items():
            self._functions[name].restype, self._functions[name].argtypes = result, parameters
        options = _Options(
            os.fsencode(folder / WEIGHTS_FILE),
            os.fsencode(tuning or folder / TUNING_FILE),
            device,
            self.description.autotune,
            _Report(lambda _, message, done, total: report(message.decode(errors="replace"), done, total)),
        )
        self._check(self._functions["create"](options, ctypes.byref(self._handle)))
        self.device_name: str = self._functions["device_name"](self._handle).decode()
        self.tuning: str = self._functions["tuning"](self._handle).decode()

    @_in_turn
    def select_batch(self, size: int) -> None:
        self._check(self._functions["select_batch"](self._handle, size))
        self.batch = next(batch for batch in self.description.batches if batch.size == size)

    @_in_turn
    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Copy one batch to the GPU, run it, and copy the outputs back. The inputs' shapes select the batch size."""
        given, outputs = self._arrays(inputs)
        if self.state and self._has_cache:
            from ..state import length_after  # Only for: state

            length_after(self.state, self.cache_length, inputs)
        self._check(self._functions["run_host"](self._handle, _addresses(given), _addresses(outputs)))
        return {port.name: array for port, array in zip(self.batch.outputs, outputs, strict=True)}

    @_in_turn
    def run_batches(self, inputs: Mapping[str, NDArray[Any]], count: int) -> dict[str, NDArray[Any]]:
        """Each array has a further first axis of `count` batches. One is copied while another is computed."""
        if count < 1 or any(len(array) != count for array in inputs.values()):
            raise ValueError(f"Each input must hold {count} batches, and at least one.")
        self._arrays({name: array[0] for name, array in inputs.items()})  # This selects the batch size.
        given = [np.asarray(inputs[port.name], port.dtype, order="C") for port in self.batch.inputs]
        outputs = [np.empty((count, *port.shape), port.dtype) for port in self.batch.outputs]
        self._check(self._functions["run_batches"](self._handle, count, _addresses(given), _addresses(outputs)))
        return {port.name: array for port, array in zip(self.batch.outputs, outputs, strict=True)}

    @_in_turn
    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every row of the batch or in one."""
        from ..state import checked_stream  # Only for: state

        row = checked_stream(self.state, stream)
        call = self._functions["clear_state" if row is None else "clear_stream"]
        self._check(call(self._handle) if row is None else call(self._handle, row))

    @property
    def cache_length(self) -> int:
        with self._lock:
            return int(self._functions["cached_positions"](self._handle)) if self._has_cache else 0

    @_in_turn
    def launch(self, stream: int = 0) -> None:
        """Queue a run on a CUDA stream, on the inputs that are on the GPU already."""
        self._check(self._functions["run"](self._handle, stream))

    def output_address(self, index: int) -> int:
        """Where each run leaves an output on the GPU."""
        return int(self._functions["output"](self._handle, index) or 0)

    @_in_turn
    def time(self, inputs: Mapping[str, NDArray[Any]], runs: int) -> list[float]:
        """The milliseconds of each run on the GPU, without the copies. With a cache, those of whole calls."""
        if self._has_cache:
            return self.time_with_copies(inputs, runs)
        self.run(inputs)
        milliseconds = (c_float * runs)()
        self._check(self._functions["time"](self._handle, runs, milliseconds))
        return list(milliseconds)

    @_in_turn
    def time_with_copies(self, inputs: Mapping[str, NDArray[Any]], runs: int) -> list[float]:
        """The milliseconds that each run takes a caller in C, from arrays on the host to arrays on the host."""
        if self._has_cache:
            from ..state import time_sequences  # Only for: state

            return time_sequences(self, dict(inputs), runs)
        given, outputs = self._arrays(inputs)
        run, arguments, times = self._functions["run_host"], (self._handle, _addresses(given), _addresses(outputs)), []
        for _ in range(runs):
            start = perf_counter()
            status = run(*arguments)
            times.append((perf_counter() - start) * 1000)
            self._check(status)
        return times

    @_in_turn
    def memory(self) -> tuple[int, int, int]:
        """The bytes on the GPU of the weights, the tensors and the workspace."""
        weights, tensors, workspace = c_size_t(), c_size_t(), c_size_t()
        self._check(self._functions["memory"](self._handle, weights, tensors, workspace))
        return weights.value, tensors.value, workspace.value

    @_in_turn
    def profile(self, inputs: Mapping[str, NDArray[Any]], runs: int) -> list[dict[str, Any]]:
        """Each step's kernel, layers, precision and milliseconds. The engine repeats each as often as it needs."""
        if self._has_cache:
            self.reset()
        self.run(inputs)
        steps = json.loads((self._folder / STEPS_FILE).read_text(encoding="utf-8"))[str(self.batch.size)]
        return [
            {
                "name": time.kernel,
                "layers": step["layers"],
                "precision": "fp16" if time.is_widened else step["precision"],
                "ms": time.microseconds / 1000,
                **step.get("work_with_shortcut" if time.kernel.endswith("with shortcut") else "work", {}),
                "tensor_cores": time.tensor_cores,
            }
            for step, time in zip(steps, self.step_times(), strict=True)
        ]

    layer_times = profile  # The name that run.py knows it by.

    @_in_turn
    def step_times(self) -> list[StepTime]:
        """Time each step alone. That overwrites the outputs on the GPU."""
        text = c_char_p()
        self._check(self._functions["profile"](self._handle, ctypes.byref(text)))
        lines = (line.split("\t", 4) for line in (text.value or b"").decode(errors="replace").split("\n")[:-1])
        return [
            StepTime(float(microseconds), kernel, remark, layers, {"0": False, "1": True}.get(on_tensor_cores))
            for microseconds, on_tensor_cores, kernel, remark, layers in lines
        ]

    @_in_turn
    def close(self) -> None:
        if self._handle:
            self._functions["destroy"](self._handle)
            self._handle = c_void_p()

    def __del__(self) -> None:
        self.close()

    def _arrays(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        if self.description.size_rule:
            self._set_shapes(inputs)
        else:
            self.select_batch(_batch_for(inputs, self.description.batches).size)
        given = [np.asarray(inputs[port.name], port.dtype, order="C") for port in self.batch.inputs]
        return given, [np.empty(port.shape, port.dtype) for port in self.batch.outputs]

    def _set_shapes(self, inputs: Mapping[str, NDArray[Any]]) -> None:
        batch = self.description.batches[0]
        if missing := [port.name for port in batch.inputs if port.name not in inputs]:
            raise ValueError(f"Input '{missing[0]}' is missing.")
        given = tuple(replace(port, shape=np.shape(inputs[port.name])) for port in batch.inputs)
        shapes = [np.array(port.shape, np.int64) for port in given]
        has_ranks = all(len(port.shape) == len(shape) for port, shape in zip(batch.inputs, shapes, strict=True))
        status = self._functions["set_shapes"](self._handle, _addresses(shapes)) if has_ranks else _BAD_SIZE
        if status == _BAD_SIZE:
            found = ", ".join(f"'{port.name}' is {list(port.shape)}" for port in given)
            raise ValueError(f"The shapes are out of range: {found}. {self.description.size_rule}")
        self._check(status)
        outputs = []
        for number, port in enumerate(batch.outputs):
            shape = np.zeros(len(port.shape), np.int64)
            self._check(self._functions["output_shape"](self._handle, number, shape.ctypes.data))
            outputs.append(replace(port, shape=tuple(shape.tolist())))
        self.batch = Batch(batch.size, given, tuple(outputs))

    def _check(self, status: int) -> None:
        if status:
            text = self._functions["last_error"]().decode(errors="replace")
            if status == _BAD_INDEX:
                raise ValueError(f"{text} Check that the inputs were made for this network.")
            raise RuntimeError(text)


def _batch_for(inputs: Mapping[str, NDArray[Any]], batches: tuple[Batch, ...]) -> Batch:
    for index, port in enumerate(batches[0].inputs):
        if port.name not in inputs:
            raise ValueError(f"Input '{port.name}' is missing.")
        shape, shapes = np.shape(inputs[port.name]), dict.fromkeys(batch.inputs[index].shape for batch in batches)
        if shape not in shapes:
            built = " or ".join(map(str, shapes))
            raise ValueError(f"Input '{port.name}' has shape {shape}, and the engine was built for {built}.")
        batches = tuple(batch for batch in batches if batch.inputs[index].shape == shape)
    return batches[0]


def _addresses(arrays: list[NDArray[Any]]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
