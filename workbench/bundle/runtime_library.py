"""The C library of an engine that a vendor's runtime runs. Its settings are those that the bundle's Python uses."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.bundle.manifest import EngineFacts
from workbench.targets.backend import MODEL_FILE
from workbench.targets.library import Adapter, Session, write_library
from workbench.targets.registry import target_named
from workbench.targets.spec import Library
from workbench_resources.ort_cpu.engine import OPTIONS_FILE
from workbench_resources.ort_cuda import engine as ort_cuda
from workbench_resources.tensorrt import settings as tensorrt
from workbench_resources.tensorrt.plan import PLAN_FILE


def _ort_cpu(stored: dict[str, Any]) -> dict[str, Any]:
    entries = dict.fromkeys(stored["switched_on"], "1")
    if stored["disabled_optimizers"]:
        entries["optimization.disable_specified_optimizers"] = ";".join(stored["disabled_optimizers"])
    return {"threads": stored["threads"], "entries": entries}


def _ort_cuda(stored: dict[str, Any]) -> dict[str, Any]:
    """Without the CUDA graph, which needs tensors that stay on the GPU."""
    cuda = ort_cuda.Settings(**stored)
    entries = {} if cuda.uses_cpu else {"session.disable_cpu_ep_fallback": "1"}
    if cuda.wrong_rewrites:
        entries["optimization.disable_specified_optimizers"] = ";".join(cuda.wrong_rewrites)
    return {"threads": 0, "entries": entries, "provider": cuda.kernel_options}


def _tensorrt(stored: dict[str, Any]) -> dict[str, Any]:
    plan = tensorrt.Settings(**stored)
    return stored | {"title": plan.title, "is_rtx": plan.module == tensorrt.RTX}


# By target: the template of its library, and what gives that its settings.
RUNTIMES: dict[str, tuple[Adapter, Callable[[dict[str, Any]], dict[str, Any]]]] = {
    "ort-cpu": ("onnxruntime", _ort_cpu),
    "ort-cuda": ("onnxruntime", _ort_cuda),
    "tensorrt": ("tensorrt", _tensorrt),
    "tensorrt-rtx": ("tensorrt", _tensorrt),
}


def add_runtime_library(bundle: Path, facts: EngineFacts, tolerance: float) -> Library:
    stored, (adapter, settings) = json.loads((bundle / OPTIONS_FILE).read_bytes()), RUNTIMES[facts.target]
    network = stored.get("network", MODEL_FILE)
    data = tuple(path.name for pattern in (f"{network}*", PLAN_FILE) for path in sorted(bundle.glob(pattern)))
    on_gpu = target_named(facts.target).device_kind.is_gpu
    session = Session(facts.package, adapter, facts.inputs, facts.outputs, settings(stored), on_gpu, data, checked=data)
    return write_library(bundle, replace(session, state=stored.get("state")), tolerance)
