"""A bundle's C library: one small interface over any target's engine, with CMake, an example and a self-test."""

import shutil
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workbench.compiler.render.templates import Templates
from workbench.network.tensors import TensorInfo, shape_text
from workbench.targets.library_shapes import size_checks, tested_shapes
from workbench.targets.spec import Library
from workbench_resources import RESOURCES
from workbench_resources.bundle.checking import RESETS_FILE
from workbench_resources.state import growth_of

_FILES = RESOURCES / "library"
_TEMPLATES = Templates(_FILES / "templates")
_C_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}

Adapter = Literal["c", "cudnn", "onnxruntime", "tensorrt", "vulkan"]
_OF_VENDORS = ("onnxruntime", "tensorrt")


@dataclass(frozen=True)
class Port:
    label: str  # Such as input_0.
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.element_bytes

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def c_type(self) -> str:
        return _C_TYPES.get(self.dtype, f"{self.dtype}_t")


@dataclass(frozen=True)
class Session:
    """What `<name>_session.h` stands on. `templates/<adapter>.c.jinja` is its code, and is given the `settings`."""

    name: str
    adapter: Adapter
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    settings: Mapping[str, object]
    on_gpu: bool = False
    # The files that it reads, with the network's first; and those of them whose checksum it checks.
    data: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    # By their numbers, the outputs with an axis whose size depends on the data, which is given at its largest.
    counted_axes: Mapping[int, int] = field(default_factory=dict)
    # What the engine keeps between steps, as the resources' `state.py` describes it.
    state: Mapping[str, Any] | None = None
    # Of generated code with ranges: the shapes that it takes, in words. Its tensors are given at their largest.
    size_rule: str = ""


def ports_of(side: str, tensors: Sequence[TensorInfo]) -> list[Port]:
    return [Port(f"{side}_{i}", tensor.name, tensor.dtype, tensor.sized()) for i, tensor in enumerate(tensors)]


def write_library(bundle: Path, session: Session, tolerance: float) -> Library:
    """The vectors and the session's data are there. A target that generates code writes its own CMakeLists.txt."""
    name, has_core = session.name, session.adapter in ("c", "cudnn")
    inputs, is_varying = ports_of("input", session.inputs), any(tensor.varying_axes for tensor in session.inputs)
    by_size = _tested_ports(bundle, session) if is_varying or session.size_rule else {}
    usual = by_size["vectors"][0] if by_size else inputs
    outputs = usual[len(inputs) :] if is_varying else ports_of("output", session.outputs)
    shapes = ", ".join(f"'{tensor.name}' as {shape_text(tensor.shape)}" for tensor in session.inputs).replace("×", "x")
    growth = growth_of(session.state, {x.name: np.broadcast_to(0, x.shape) for x in usual}) if session.state else 0
    source = f"{name}_session.{'cpp' if session.adapter == 'tensorrt' else 'c'}"
    tested = [
        replace(port, shape=np.load(bundle / f"vectors/{port.label}.npy").shape[1:]) if session.counted_axes else port
        for port in outputs
    ]
    values = vars(session) | {
        "tested": tested,
        "inputs": inputs,
        "outputs": outputs,
        "ports": [*inputs, *outputs],
        "channels": {port.label: _channels_of(bundle / "vectors", number, port) for number, port in enumerate(tested)},
        "checksums": {file: _length_and_checksum(bundle / file) for file in session.checked},
        "has_core": has_core,
        "kept": _kept_ports(session.state) if session.state else [],
        "growth": (by_size and _growth_in_a_call(session)) or growth,
        "is_shaped": bool(by_size),
        "by_size": by_size,
        "usual_ports": usual if by_size else [*inputs, *outputs],
        "usual_shapes": [port.shape for port in usual[: len(inputs)]],
        "size_checks": size_checks(session.inputs) if is_varying else [],
        "size_rule": session.size_rule
        or f"The engine takes {shapes}. The outputs' elements above are for the usual shapes.",
        "resets": np.load(bundle / "vectors" / RESETS_FILE).tolist() if session.state else [],
        "source": source,
        "tolerance": tolerance,
    }
    shutil.copytree(_FILES / "host", bundle / "host", copy_function=shutil.copyfile, dirs_exist_ok=True)
    _TEMPLATES.write("session.h", bundle / f"{name}_session.h", **values)
    _TEMPLATES.write("session.c", bundle / source, **values)
    for file in ("self_test.c", "predict.c", "session.cmake", *["CMakeLists.txt"] * (session.adapter in _OF_VENDORS)):
        _TEMPLATES.write(file, bundle / file, **values)
    threads = ("host/workers.c",) if session.settings.get("threads") != 1 else ()
    return Library(
        name=name,
        is_shaped=bool(by_size),
        readme=_TEMPLATES.text("README.md", **values),
        sources=(f"{name}.c", source, *threads) if session.adapter == "c" else (),
        counted={number: (axis, outputs[number].shape) for number, axis in session.counted_axes.items()},
    )


def _kept_ports(state: Mapping[str, Any]) -> list[tuple[Port, str, int]]:
    """Each input of the state at its largest, with its output, and with the axis that grows or -1."""
    found = []
    for tensor in state["tensors"]:
        shape, axis = tensor["shape"], tensor["shape"].index(0) if 0 in tensor["shape"] else -1
        largest = tuple(size or state["cache"]["limit"] for size in shape)
        found.append((Port("", tensor["input"], tensor["dtype"], largest), tensor["output"], axis))
    return found


def _tested_ports(bundle: Path, session: Session) -> dict[str, tuple[list[Port], dict[str, tuple[int, int]]]]:
    """By the folder of each size: the inputs and the outputs as its vectors have them, and the outputs' channels."""
    found: dict[str, tuple[list[Port], dict[str, tuple[int, int]]]] = {}
    for side, tensors in (("input", session.inputs), ("output", session.outputs)):
        for folder, shapes in tested_shapes(bundle, side, len(tensors)).items():
            ports, channels = found.setdefault(folder, ([], {}))
            for number, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True)):
                ports.append(port := Port(f"{side}_{number}", tensor.name, tensor.dtype, shape))
                channels |= {port.label: _channels_of(bundle / folder, number, port)} if side == "output" else {}
    return found


def _growth_in_a_call(session: Session) -> str:
    """In C, the positions that a step adds to a cache, if an input's shape tells."""
    cache, names = (session.state or {}).get("cache") or {}, [tensor.name for tensor in session.inputs]
    return f"session->shapes[{names.index(cache['input'])}][{cache['axis']}]" if cache.get("input") in names else ""


def _channels_of(vectors: Path, number: int, port: Port) -> tuple[int, int]:
    """How many channels of an output the self-test takes a mean of, and how many values in a row belong to one."""
    sizes = np.load(vectors / f"typical_{number}.npy").shape[1:]
    axis = int(np.argmax(sizes)) if sizes else 0
    return prod(sizes), max(1, prod(port.shape[axis + 1 :]))


def _length_and_checksum(path: Path) -> tuple[int, int]:
    checksum = 1
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.adler32(block, checksum)
        return file.tell(), checksum
