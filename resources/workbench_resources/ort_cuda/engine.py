"""Runs the network with ONNX Runtime on an NVIDIA GPU, and never on the CPU without saying so."""

from __future__ import annotations

import ctypes
import json
import os
import re
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..indices import check_indices

Arrays = dict[str, NDArray[Any]]
SETTINGS_FILE = "engine.json"
PROVIDER, MEMORY = "CUDAExecutionProvider", "cuda"
_FLOATS = {"float": "fp32", "float16": "fp16", "double": "fp64"}


@dataclass(frozen=True)
class Settings:
    network: str = "model.onnx"
    tf32: bool = False
    cuda_graph: bool = False
    prefer_nhwc: bool = False
    fuse_conv_bias: bool = False
    conv_search: str = "exhaustive"
    # Whether any node is known to run on the CPU. If not, a session that would put one there is refused.
    uses_cpu: bool = False
    # The shape and type of each output, whose memory is then kept from run to run. Empty if a shape can vary.
    outputs: dict[str, tuple[list[int], str]] = field(default_factory=dict)
    # For each input that holds indices, the length of the axis that they are for. The runtime does not check them.
    index_ranges: dict[str, int] = field(default_factory=dict)
    # The user's layers behind each node.
    sources: dict[str, list[str]] = field(default_factory=dict)
    # The runtime's graph optimizations that get this network wrong, and so are off.
    wrong_rewrites: list[str] = field(default_factory=list)
    # What it keeps between steps, as `state.py` describes it.
    state: dict[str, Any] | None = None

    @property
    def kernel_options(self) -> dict[str, str]:
        """The provider's options that choose its kernels."""
        return {
            "use_tf32": str(int(self.tf32)),  # It is on by default, and would round what was asked for in fp32.
            "prefer_nhwc": str(int(self.prefer_nhwc)),
            "fuse_conv_bias": str(int(self.fuse_conv_bias)),
            "cudnn_conv_algo_search": self.conv_search.upper(),
        }

    def write(self, folder: Path) -> None:
        lines = [
            f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in asdict(self).items() if value is not None
        ]
        (folder / SETTINGS_FILE).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def load_runtime() -> Any:
    # ONNX Runtime reports to its makers from the moment it is imported, unless this is set first.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise RuntimeError("ONNX Runtime is not installed. Run: pip install -r requirements.txt") from error
    if PROVIDER not in onnxruntime.get_available_providers():
        raise RuntimeError("This ONNX Runtime is the one for the CPU. Uninstall it, and install onnxruntime-gpu.")
    onnxruntime.preload_dlls()
    return onnxruntime


def problems(folder: Path) -> list[str]:
    """That there is no ONNX Runtime at all is for `machine.py` to say."""
    try:
        load_runtime()
    except RuntimeError as error:
        return [] if isinstance(error.__cause__, ImportError) else [str(error)]
    return []


class Engine:
    """Inputs and outputs are bound to memory on the GPU, which keeps its addresses while the shapes stay."""

    def __init__(
        self, folder: Path, device: int = 0, settings: Settings | None = None, profile_into: Path | None = None
    ) -> None:
        self.settings = settings = settings or Settings(**json.loads((folder / SETTINGS_FILE).read_bytes()))
        self._folder, self._device, self._ort = folder, device, load_runtime()
        self.versions = {"ONNX Runtime": self._ort.__version__}
        self._session = self._new_session(profile_into)
        self._outputs = list(settings.outputs) or [output.name for output in self._session.get_outputs()]
        self._binding: Any = None
        self._inputs: dict[str, Any] = {}
        self.state, self._held = settings.state, None
        if self.state:
            from .gpu_state import GpuState  # Only for: state

            self._held = GpuState(self.state, self._on_device, MEMORY, device)
            self._outputs = [x for x in self._outputs if all(x != each["output"] for each in self.state["tensors"])]

    @property
    def device_name(self) -> str:
        driver, handle = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), ctypes.c_int()
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(handle), self._device)
        driver.cuDeviceGetName(name, len(name), handle)
        return name.value.decode(errors="replace")

    def placement(self) -> list[tuple[str, str, bool]]:
        """Each node's name and operator, and whether it runs on the CPU."""
        parts = self._session.get_provider_graph_assignment_info()
        return [(node.name, node.op_type, part.ep_name != PROVIDER) for part in parts for node in part.get_nodes()]

    def layers_behind(self, name: str) -> list[str]:
        """The user's layers that a node stands for. The runtime adds to the name of one that it rewrites."""
        sources = self.settings.sources
        known = name if name in sources else max((node for node in sources if node in name), key=len, default="")
        return sources.get(known, [])

    def run(self, inputs: Arrays) -> Arrays:
        """One batch in, one batch out, both by name."""
        check_indices(inputs, self.settings.index_ranges)
        if self._held is not None:
            self._held.check_room(inputs)
        inputs = {name: np.asarray(array, order="C") for name, array in inputs.items()}
        try:
            if self._binding is not None and all(list(a.shape) == self._inputs[n].shape() for n, a in inputs.items()):
                for name, array in inputs.items():
                    self._inputs[name].update_inplace(array)
            else:
                self._bind(inputs)
            self._execute()
            if self._held is None:
                arrays = self._binding.copy_outputs_to_cpu()
            else:
                arrays = [value.numpy() for value in self._binding.get_outputs()[: len(self._outputs)]]
        except Exception as error:  # The runtime's errors have no base class of their own.
            self._binding = None
            raise RuntimeError(f"ONNX Runtime fails on the inputs: {_plain(error)}") from error
        return {name: np.array(array) for name, array in zip(self._outputs, arrays, strict=True)}

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        assert self._held is not None
        self._held.reset(stream)

    @property
    def cache_length(self) -> int:
        return self._held.length if self._held else 0

    def time(self, inputs: Arrays, runs: int) -> list[float]:
        """The milliseconds of each run, with inputs and outputs staying on the GPU. A run waits for its end."""
        if self.state and self.state["cache"]:
            from ..state import time_sequences  # Only for: state

            return time_sequences(self, inputs, runs)
        self.run(inputs)
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            self._execute()
            times.append((time.perf_counter() - start) * 1000)
        return times

    def layer_times(self, inputs: Arrays, runs: int) -> list[dict[str, Any]]:
        """Each node after fusion, with its mean `ms`. A CUDA graph hides them, so this runs without one."""
        plain = replace(self.settings, cuda_graph=False)
        with tempfile.TemporaryDirectory() as scratch:
            engine = Engine(self._folder, self._device, plain, Path(scratch) / "profile")
            engine.time(inputs, runs)
            events = json.loads(Path(engine._session.end_profiling()).read_bytes())
        by_node = defaultdict(list)
        for event in events:
            if event.get("cat") == "Node" and event["name"].endswith("_kernel_time"):
                by_node[event["name"].removesuffix("_kernel_time")].append(event)
        return [
            {
                "name": name,
                "layers": self.layers_behind(name),
                "precision": self._precision_of(each[0]["args"]),
                "on_cpu": each[0]["args"]["provider"] != PROVIDER,
                # The first run chooses the kernels.
                "ms": sum(event["dur"] for event in each[1:]) / 1000 / runs,
                "tensor_bytes": sum(int(each[0]["args"].get(size, 0)) for size in ("activation_size", "output_size")),
            }
            for name, each in by_node.items()
        ]

    def close(self) -> None:
        self._binding = self._session = self._held = None
        self._inputs = {}

    def _precision_of(self, node: dict[str, Any]) -> str:
        types = [dtype for tensor in node.get("output_type_shape", []) for dtype in tensor]
        found = next((_FLOATS[dtype] for dtype in types if dtype in _FLOATS), "")
        multiplies = node["provider"] == PROVIDER and re.search("Conv|Gemm|MatMul", node["op_name"])
        return "tf32" if found == "fp32" and self.settings.tf32 and multiplies else found

    def _new_session(self, profile_into: Path | None = None) -> Any:
        ort, settings = self._ort, self.settings
        options = ort.SessionOptions()
        options.log_severity_level = 4  # Errors arrive as exceptions.
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        if not settings.uses_cpu:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        if settings.wrong_rewrites:
            names = ";".join(settings.wrong_rewrites)
            options.add_session_config_entry("optimization.disable_specified_optimizers", names)
        if profile_into:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_into)
        provider = {
            "device_id": str(self._device),
            "enable_cuda_graph": str(int(settings.cuda_graph)),
            **settings.kernel_options,
        }
        try:
            # Without enable_fallback=0 the Python layer answers any error by starting again on the CPU.
            session = ort.InferenceSession(
                str(self._folder / settings.network), options, providers=[(PROVIDER, provider)], enable_fallback=0
            )
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" in str(error):
                raise RuntimeError(
                    f"ONNX Runtime would run layers on the CPU, and is not allowed to. {_NEEDS}"
                ) from error
            raise RuntimeError(f"ONNX Runtime cannot load the network: {_plain(error)}") from error
        if PROVIDER not in session.get_providers():  # A provider that fails to load is only warned of.
            raise RuntimeError(f"ONNX Runtime's CUDA provider does not load. {_NEEDS}")
        return session

    def _bind(self, inputs: Arrays) -> None:
        if self.settings.cuda_graph and self._inputs:  # A session's graph holds the addresses that it first saw.
            self._session = self._new_session()
        self._binding = binding = self._session.io_binding()
        self._inputs = {name: self._on_device(array) for name, array in inputs.items()}
        for name, value in self._inputs.items():
            binding.bind_ortvalue_input(name, value)
        for name, (shape, dtype) in self.settings.outputs.items():
            binding.bind_ortvalue_output(name, self._on_device(np.zeros(shape, dtype)))

    def _on_device(self, array: NDArray[Any]) -> Any:
        return self._ort.OrtValue.ortvalue_from_numpy(array, MEMORY, self._device)

    def _execute(self) -> None:
        if not self.settings.outputs:
            for name in self._outputs:
                self._binding.bind_output(name, MEMORY, self._device)
        if self._held is None:
            self._session.run_with_iobinding(self._binding)
        else:
            self._held.step(self._binding, lambda: self._session.run_with_iobinding(self._binding))


_NEEDS = "It needs an NVIDIA GPU and driver, CUDA 13 and cuDNN 9: pip install -r requirements.txt"


def _plain(error: Exception) -> str:
    return re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))[:600]
