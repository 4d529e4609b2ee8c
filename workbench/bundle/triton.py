"""A bundle as a model repository for Triton Inference Server."""

import json
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from workbench.bundle.draft import FILES, Draft
from workbench.bundle.manifest import MANIFEST_FILE
from workbench.bundle.postprocessing import NAMES_FILE
from workbench.network.tensors import TensorInfo
from workbench.targets.backend import MODEL_FILE
from workbench.targets.registry import target_named
from workbench.targets.spec import TritonBackend
from workbench_resources.ort_cuda import engine as ort_cuda
from workbench_resources.tensorrt.plan import PLAN_FILE

REPOSITORY = "model_repository"
# What the Python backend needs of a bundle: not its sources, nor its vectors.
_RUN_BY_PYTHON = (".py", ".json", ".so", ".bin", ".plan", ".txt")
# Without it, the server refuses a plan that was built to load in later versions.
_VERSION_COMPATIBLE = " --backend-config=tensorrt,version-compatible=true"


@dataclass(frozen=True)
class Tensor:
    name: str
    data_type: str
    dims: tuple[int, ...]
    has_labels: bool


@dataclass(frozen=True)
class Config:
    backend: TritonBackend
    on_gpu: bool
    max_batch: int = 0  # With 0, `dims` include the first axis.
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    threads: int = 0
    cuda_options: dict[str, str] = field(default_factory=dict)
    server_options: str = ""  # To add to the command that starts the server.


def add_model_repository(draft: Draft) -> str:
    facts, files, config = draft.facts, draft.files, _config(draft)
    model = f"{REPOSITORY}/{facts.package}"
    version = draft.folder / model / "1"
    if config.backend == "python":
        suffixes = _RUN_BY_PYTHON if draft.library else (*_RUN_BY_PYTHON, ".onnx", ".data")
        kept = [file for file in files if "/" not in file and file.endswith(suffixes) and file != "CMakeLists.txt"]
        copies = {draft.folder / file: f"bundle/{file}" for file in kept} | {FILES / "triton_model.py": "model.py"}
    elif config.backend == "tensorrt":
        copies = {draft.folder / PLAN_FILE: "model.plan"}
    else:
        copies = {path: path.name for path in draft.folder.glob(f"{MODEL_FILE}*")}
    for source, name in copies.items():
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, version / name)
    if any(tensor.has_labels for tensor in config.outputs):
        shutil.copyfile(draft.folder / NAMES_FILE, version.parent / "labels.txt")
    draft.write("config.pbtxt", f"{model}/config.pbtxt", config=config)
    return draft.text("triton.md", config=config)


def server_options(draft: Draft) -> str:
    return _config(draft).server_options


def manifest_copies(bundle: Path) -> list[Path]:
    """The Python backend's engine reads a manifest of its own."""
    return [folder / MANIFEST_FILE for folder in bundle.glob(f"{REPOSITORY}/*/1/bundle")]


def _on_onnx_runtime(bundle: Path, stored: dict[str, Any], otherwise: Config) -> Config:
    if stored.get("wrong_rewrites"):  # This backend cannot do without one optimizer.
        return otherwise
    graph = onnx.load(bundle / MODEL_FILE, load_external_data=False).graph
    # Int8 weights that came with the source can saturate without a setting that this backend does not offer.
    if stored.get("switched_on") and any(re.search("Quantize|QLinear|Integer", node.op_type) for node in graph.node):
        return otherwise
    firsts = [axis for value in (*graph.input, *graph.output) for axis in value.type.tensor_type.shape.dim[:1]]
    return Config(
        "onnxruntime",
        otherwise.on_gpu,
        0 if any(axis.HasField("dim_value") for axis in firsts) else otherwise.max_batch,
        threads=stored.get("threads", 0),
        cuda_options=ort_cuda.Settings(**stored).kernel_options if otherwise.on_gpu else {},
    )


def _config(draft: Draft) -> Config:
    """Triton's own backend for a runtime, where that can run the engine as it was measured, and else its Python one."""
    facts, stored = draft.facts, json.loads((draft.folder / "engine.json").read_bytes())
    # Triton cuts a batch's outputs by rows, which it cannot do where those count the things found.
    has_rows = all(tensor.shape and tensor.shape[0] == facts.batch for tensor in facts.outputs)
    config = Config("python", draft.requires.machine.gpu, facts.batch if facts.batched and has_rows else 0)
    if facts.state:  # An instance holds one sequence, and a request is one step of all its streams.
        config = replace(config, max_batch=0)
    has_scalars = any(tensor.shape == () for tensor in (*facts.inputs, *facts.outputs))
    has_doubles = any(tensor.dtype == "float64" for tensor in (*facts.inputs, *facts.outputs))
    ranges = stored.get("shapes", {})  # The smallest, the usual and the largest, of an engine that takes several.
    varying = {axis for low, _, high in ranges.values() for axis in range(len(low)) if low[axis] != high[axis]}
    varies_within = bool(varying - ({0} if facts.batched else set()))
    backend = "python" if facts.state else target_named(facts.target).triton_backend
    # TensorRT renames an input that is also an output.
    passes_through = not {tensor.name for tensor in facts.inputs}.isdisjoint(tensor.name for tensor in facts.outputs)
    fits_tensorrt = PLAN_FILE in draft.files and not (has_scalars or has_doubles or varies_within or passes_through)
    if backend == "tensorrt" and fits_tensorrt:
        # Triton may send any batch from 1 up, so the plan has to take them all.
        least, _, most = ranges[facts.inputs[0].name]
        is_batched = facts.batched and has_rows and bool(varying) and least[0] == 1
        options = _VERSION_COMPATIBLE if stored.get("version_compatible") else ""
        config = Config("tensorrt", True, most[0] if is_batched else 0, server_options=options)
        varies_within = bool(varying) and not is_batched
    elif backend == "onnxruntime" and not has_scalars:
        config = _on_onnx_runtime(draft.folder, stored, config)

    def tensor_of(tensor: TensorInfo) -> Tensor:
        dims = [size if isinstance(size, int) else -1 for size in tensor.shape or ()]
        if varies_within and tensor.name in ranges:
            dims = [low if low == high else -1 for low, _, high in zip(*ranges[tensor.name], strict=True)]
        elif varies_within:  # An output's sizes are known only at the usual shape of the inputs.
            dims = [-1] * len(dims)
        kind = tensor.dtype.upper().replace("FLOAT", "FP")
        is_named = draft.answers.kind == "classes" and draft.answers.output == tensor.name and NAMES_FILE in draft.files
        dims = dims[1:] if config.max_batch else dims
        return Tensor(tensor.name, f"TYPE_{kind}", tuple(dims), is_named and max(dims, default=1) > 1)

    return replace(config, inputs=tuple(map(tensor_of, facts.inputs)), outputs=tuple(map(tensor_of, facts.outputs)))
