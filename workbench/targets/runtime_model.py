"""What the targets of the vendors' GPU runtimes share: the ONNX file that the runtime is given, and its bundling."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from workbench.network.graph import name_of, operand, source_layers
from workbench.network.serialization import write_onnx
from workbench.precision.formats import Precision
from workbench.precision.retype import FLOAT_NAMES
from workbench.targets.backend import MODEL_FILE, copy_scripts
from workbench_resources import RESOURCES
from workbench_resources.tensorrt.layers import arithmetic

FIXED_FILE = "fixed.onnx"
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class RuntimeModel:
    """A network, and the name of its file in the engine's folder."""

    file: str
    model: ir.Model

    @property
    def sources(self) -> dict[str, list[str]]:
        """The user's layers behind each node."""
        return {name_of(node): list(source_layers(node)) for node in self.model.graph.all_nodes()}

    @property
    def weighted(self) -> list[str]:
        return [name_of(node) for node in self.model.graph.all_nodes() if node.op_type in _WEIGHTED]

    def written_in(self, asked: Precision) -> str:
        """The arithmetic that the graph is written in, such as "int8, 1 layer fp16"."""
        nodes = list(self.model.graph.all_nodes())
        weighted = [node for node in nodes if node.op_type in _WEIGHTED]
        found = (_precision_of(node, asked) for node in weighted or nodes if node.op_type != "Cast")
        return arithmetic(found, asked) or "fp32"


def written_network(folder: Path) -> RuntimeModel:
    """The network in its precision, with its open axes."""
    return RuntimeModel(MODEL_FILE, ir.load(folder / MODEL_FILE))


def at_one_shape(written: RuntimeModel, fixed: ir.Model, folder: Path) -> RuntimeModel:
    """A second file is worth its room only where fixing the shapes has folded some layers away."""
    if [node.op_type for node in fixed.graph.all_nodes()] == [node.op_type for node in written.model.graph.all_nodes()]:
        return written
    write_onnx(fixed, folder / FIXED_FILE)
    return RuntimeModel(FIXED_FILE, fixed)


def _precision_of(node: ir.Node, asked: Precision) -> str:
    producers = [value.producer() if value is not None else None for value in (operand(node, 0), operand(node, 1))]
    is_weighted = node.op_type in _WEIGHTED
    if is_weighted and all(producer and producer.op_type == "DequantizeLinear" for producer in producers):
        stored = producers[0].inputs[0] if producers[0] else None
        return "fp8" if stored is not None and stored.dtype == ir.DataType.FLOAT8E4M3FN else "int8"
    types = (value.dtype for value in (*node.outputs, *node.inputs) if value is not None)
    found = next((FLOAT_NAMES[dtype] for dtype in types if dtype in FLOAT_NAMES), "")
    return "tf32" if is_weighted and (found, asked) == ("fp32", "tf32") else found


def copy_to_bundle(code: Iterable[Path], folder: Path, patterns: Iterable[str], bundle: Path) -> None:
    """An engine's code, and the files of its `folder` that match."""
    copy_scripts((*code, RESOURCES / "indices.py"), bundle)
    for path in (path for pattern in (*patterns, f"{FIXED_FILE}*") for path in folder.glob(pattern)):
        shutil.copyfile(path, bundle / path.name)
