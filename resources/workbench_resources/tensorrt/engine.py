"""Runs the bundle's plan with TensorRT, and builds one on this machine where there is none."""

from __future__ import annotations

import math
import re
import signal
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..indices import check_indices
from .build import Watcher, build_plan
from .gpu import Buffer, Gpu, Graph
from .kernel_cache import KernelCache
from .layers import arithmetic, read_layers
from .library import load_library
from .plan import PLAN_FILE, Unfit, check_gpu, covers, read_plan, write_plan
from .settings import RTX, Settings

Arrays = dict[str, NDArray[Any]]
# What is built on this machine goes here, so that the bundle's own files stay as they were exported.
LOCAL = "local"


class WrongShape(ValueError):
    """An input has a shape that the plan was not built for."""


def rebuild(folder: Path, device: int = 0) -> None:
    """Build a plan for this machine, showing its progress. Ctrl-C cancels."""
    settings = Settings.read(folder)
    library = load_library(settings.module)
    with ExitStack() as stack:
        try:
            gpu: Gpu | None = stack.enter_context(closing(Gpu(device)))
        except RuntimeError:
            if settings.module != RTX:
                raise
            gpu = None
        if gpu and settings.module == RTX and not covers(settings.compute_capabilities, gpu.capability):
            settings = replace(settings, compute_capabilities=["{}.{}".format(*gpu.capability)])
        shown = [-1]

        def show(done: int, total: int) -> None:
            if (tenths := 10 * done // total) != shown[0]:
                shown[0] = tenths
                print(f"Building the plan: {10 * tenths}%", file=sys.stderr, flush=True)

        watcher = Watcher(show)
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: watcher.stop.set()))
        timings = folder / LOCAL / "timing.cache" if settings.timing_cache else None
        plan = build_plan(library, folder / settings.network, settings, watcher, timings)
        write_plan(folder / LOCAL, plan, library, gpu)
        settings.write(folder / LOCAL)


def problems(folder: Path) -> list[str]:
    """Why the plan does not suit this machine's TensorRT. That there is no TensorRT is for `machine.py` to say."""
    home = folder / LOCAL if (folder / LOCAL / PLAN_FILE).exists() else folder
    try:
        if (home / PLAN_FILE).exists():
            settings = Settings.read(home)
            read_plan(home, settings, load_library(settings.module))
    except RuntimeError as error:
        return [str(error)] if isinstance(error, Unfit) else []
    return []


class Engine:
    """A loaded plan. After the first run at a shape, it replays that run as a CUDA graph.

    TensorRT-RTX's compiled kernels are kept in the folder `caches`, which for a bundle is its own `local`.
    """

    def __init__(self, folder: Path, device: int = 0, caches: Path | None = None) -> None:
        if not (folder / PLAN_FILE).exists() and not (folder / LOCAL / PLAN_FILE).exists():
            rebuild(folder, device)
        home = folder / LOCAL if (folder / LOCAL / PLAN_FILE).exists() else folder
        self._settings = settings = Settings.read(home)
        self._library = library = load_library(settings.module)
        plan, origin = read_plan(home, settings, library)
        self._gpu = Gpu(device)
        self.device_name = self._gpu.name
        self.versions = {settings.title: library.version}
        self.size_bytes, self.plan_sha256 = len(plan), origin.sha256
        self._buffers: dict[str, Buffer] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._allocators: dict[str, Any] = {}
        self._graph: Graph | None = None
        self._may_capture = False
        self.state = settings.state
        self._held: Any = None
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._kernel_cache: KernelCache | None = None
        caches = caches or (folder / LOCAL if (folder / "manifest.json").exists() else None)
        kernels = re.sub(r"[^\w.]+", "-", f"kernels {library.version} {self.device_name}.cache")
        try:
            check_gpu(origin, settings, self._gpu)
            self._load(plan, caches and caches / kernels)
        except BaseException:
            self.close()
            raise

    @property
    def uses_graph(self) -> bool:
        return self._graph is not None

    def run(self, inputs: Arrays) -> Arrays:
        """One batch in, one batch out, both by name."""
        self._feed(inputs)
        self._enqueue()
        if self._allocators:
            self._gpu.wait()
        pinned = {name: self._download(name) for name in self._outputs}
        self._gpu.wait()
        outputs = {name: array.astype(self._settings.outputs[name]) for name, array in pinned.items()}
        if self.state and self.state["cache"]:
            self._held.end_step()
            self._forget_shapes()
        elif self._kernel_cache is not None:
            self._kernel_cache.keep([self._shapes[name] for name in self._inputs])
        if self._may_capture:  # The first run at a shape has allocated and compiled, which a graph cannot record.
            self._may_capture = False
            self._graph = self._gpu.capture(self._execute)
            self._library.errors.clear()
        return outputs

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        self._held.reset(stream)

    @property
    def cache_length(self) -> int:
        return int(self._held.length)

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        """The milliseconds of each run, with inputs and outputs staying on the GPU."""
        self.run(inputs)
        return self._gpu.time(self._enqueue, runs)

    def memory(self) -> tuple[int, int]:
        """The bytes on the GPU of the plan, and of the tensors. TensorRT counts its scratch space among those."""
        return self.size_bytes, self._engine.device_memory_size_v2 + sum(each.size for each in self._buffers.values())

    def layers(self) -> list[dict[str, Any]]:
        inspector = self._engine.create_engine_inspector()
        report = inspector.get_engine_information(self._library.trt.LayerInformationFormat.JSON)
        return read_layers(report or "{}", self._settings)

    @property
    def ran_in(self) -> str:
        """What the plan's layers compute in. Empty if the inspector does not say."""
        layers = self.layers()
        counted = [layer for layer in layers if layer["has_weights"]] or layers
        return arithmetic((layer["precision"] for layer in counted), self._settings.precision)

    def layer_times(self, inputs: Arrays, runs: int) -> list[dict[str, Any]]:
        """The layers, each with its mean `ms`. A profiler slows its context for good, so it gets one of its own."""
        trt, totals = self._library.trt, defaultdict[str, float](float)

        class Profiler(trt.IProfiler):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                trt.IProfiler.__init__(self)

            def report_layer_time(self, name: str, ms: float) -> None:
                totals[name] += ms

        self._gpu.activate()
        self._new_context()
        if self._held:
            self._held.reset(None)
        try:
            profiler = self._context.profiler = Profiler()
            self._feed(inputs)
            for number in range(runs + 1):
                self._enqueue()
                self._gpu.wait()
                if number == 0:
                    totals.clear()
            layers = {layer["name"]: layer for layer in self.layers()}
        finally:
            self._new_context()
        del profiler
        unknown = {"layers": [], "precision": ""}
        timed = {name: layers.get(name, unknown) | {"name": name, "ms": ms / runs} for name, ms in totals.items()}
        return list((layers | timed).values())

    def close(self) -> None:
        self._gpu.activate()
        self._forget_shapes()
        self._context = self._kernel_cache = self._engine = self._runtime = None
        for buffer in self._buffers.values():
            buffer.close()
        self._buffers.clear()
        self._gpu.close()

    def _load(self, plan: bytes, kernels: Path | None) -> None:
        library, trt = self._library, self._library.trt
        library.errors.clear()
        self._runtime = trt.Runtime(library.logger)
        if self._settings.version_compatible:  # Such a plan brings the runtime that it needs.
            self._runtime.engine_host_code_allowed = True
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise Unfit(f"{self._settings.title} cannot load the plan on the {self.device_name}. {library.reason()}")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        # Tensors go by their names in the plan. For an input, this gives the name that callers know.
        self._inputs = {name: self._settings.inputs_in_plan[name] for name in inputs}
        self._types = {name: np.dtype(trt.nptype(engine.get_tensor_dtype(name))) for name in names}
        self._outputs = list(self._settings.outputs)
        if self.state:
            from .gpu_state import GpuState  # Only for: state

            self._held = GpuState(self.state, self._gpu, self._buffers, self._types)
            for tensor in self.state["tensors"]:
                del self._inputs[tensor["input"]]
                self._outputs.remove(tensor["output"])
        if self._settings.module == RTX:
            self._kernel_cache = KernelCache(trt, engine, kernels)
        self._new_context()

    def _new_context(self) -> None:
        self._forget_shapes()
        self._context = None  # Its memory is freed before the next one asks for as much.
        configs = [self._kernel_cache.config] if self._kernel_cache else []
        self._context = self._engine.create_execution_context(*configs)
        if self._context is None:
            raise RuntimeError(f"{self._settings.title} cannot prepare the plan to run. {self._library.reason()}")

    def _forget_shapes(self) -> None:
        if self._graph is not None:
            self._graph.close()
        self._graph, self._shapes, self._may_capture = None, {}, False

    def _feed(self, inputs: Arrays) -> None:
        self._gpu.activate()
        if missing := [own for own in self._inputs.values() if own not in inputs]:
            raise ValueError(f"The input '{missing[0]}' is missing.")
        check_indices(inputs, self._settings.index_ranges)
        shapes = {name: tuple(np.shape(inputs[own])) for name, own in self._inputs.items()}
        shapes |= self._held.shapes_for(inputs) if self._held else {}
        if not self._shapes or any(self._shapes[name] != shape for name, shape in shapes.items()):
            self._bind(shapes)
        for name, own in self._inputs.items():
            self._buffers[name].upload(np.asarray(inputs[own]), self._types[name])

    def _bind(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self._forget_shapes()
        for name, shape in shapes.items():
            least, _, most = self._settings.shapes[own := self._inputs.get(name, name)]
            if len(shape) != len(least) or not all(a <= n <= b for a, n, b in zip(least, shape, most, strict=True)):
                takes = f"only {least}" if least == most else f"from {least} to {most}"
                raise WrongShape(f"The input '{own}' has shape {list(shape)}, but the plan takes {takes}.")
            if not self._context.set_input_shape(name, shape):
                raise WrongShape(f"The plan cannot take '{own}' at {list(shape)}. {self._library.reason()}")
        shapes = shapes | {name: tuple(self._context.get_tensor_shape(name)) for name in self._settings.outputs}
        self._allocators = {}
        if self._held:
            self._held.check(shapes)
        for name, shape in shapes.items():
            if -1 in shape:  # Its size follows the data, and is known only during a run.
                self._allocators[name] = self._allocator(name)
                self._context.set_output_allocator(name, self._allocators[name])
            else:
                self._context.set_tensor_address(name, self._room(name, math.prod(shape) * self._types[name].itemsize))
        self._shapes, self._may_capture = shapes, self._settings.cuda_graph and not self._allocators

    def _room(self, name: str, size: int) -> int:
        """The address of a tensor's buffer, which grows as needed."""
        if name in self._buffers and self._buffers[name].size < size:
            self._buffers.pop(name).close()
        if name not in self._buffers:
            self._buffers[name] = Buffer(self._gpu, size)
        return self._buffers[name].address

    def _allocator(self, name: str) -> Any:
        trt, engine = self._library.trt, self

        class Allocator(trt.IOutputAllocator):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                trt.IOutputAllocator.__init__(self)

            def reallocate_output(self, tensor: str, memory: int, size: int, alignment: int) -> int:
                return engine._room(name, size)

            def reallocate_output_async(self, tensor: str, memory: int, size: int, alignment: int, stream: int) -> int:
                return engine._room(name, size)

            def notify_shape(self, tensor: str, shape: Any) -> None:
                engine._shapes[name] = tuple(shape)

        self._room(name, 1)
        return Allocator()

    def _enqueue(self) -> None:
        if self._graph is not None:
            self._graph.launch()
        elif not self._execute():
            raise RuntimeError(f"{self._settings.title} failed to run the plan. {self._library.reason()}")

    def _execute(self) -> bool:
        is_queued = bool(self._context.execute_async_v3(int(self._gpu.stream)))
        if is_queued and self._held:
            self._held.enqueue_copies()
        return is_queued

    def _download(self, name: str) -> NDArray[Any]:
        return self._buffers[name].download(self._shapes[name], self._types[name])
