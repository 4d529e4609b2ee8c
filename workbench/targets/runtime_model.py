"""The ONNX file that a vendor's runtime is given, and what that graph asks it to compute in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from workbench.network.graph import name_of, operand, source_layers
from workbench.network.serialization import write_onnx
from workbench.precision.formats import Precision
from workbench.targets.backend import MODEL_FILE
from workbench_resources.tensorrt.layers import arithmetic

FIXED_FILE = "fixed.onnx"
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN")
_FLOATS = {
    ir.DataType.FLOAT: "fp32",
    ir.DataType.FLOAT16: "fp16",
    ir.DataType.BFLOAT16: "bf16",
    ir.DataType.DOUBLE: "fp64",
}


@dataclass(frozen=True)
class Handover:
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
        found = (_precision_of(node, asked) for node in weighted or _computing(nodes))
        return arithmetic(found, asked) or "fp32"


def written_network(folder: Path) -> Handover:
    """The network in its precision, with its open axes."""
    return Handover(MODEL_FILE, ir.load(folder / MODEL_FILE))


def at_one_shape(written: Handover, fixed: ir.Model, folder: Path) -> Handover:
    """A second file is worth its room only where fixing the shapes has folded some layers away."""
    if [node.op_type for node in fixed.graph.all_nodes()] == [node.op_type for node in written.model.graph.all_nodes()]:
        return written
    write_onnx(fixed, folder / FIXED_FILE)
    return Handover(FIXED_FILE, fixed)


def _precision_of(node: ir.Node, asked: Precision) -> str:
    makers = [value.producer() if value is not None else None for value in (operand(node, 0), operand(node, 1))]
    is_weighted = node.op_type in _WEIGHTED
    if is_weighted and all(maker and maker.op_type == "DequantizeLinear" for maker in makers):
        return "int8"
    types = (value.dtype for value in (*node.outputs, *node.inputs) if value is not None)
    found = next((_FLOATS[dtype] for dtype in types if dtype in _FLOATS), "")
    return "tf32" if is_weighted and (found, asked) == ("fp32", "tf32") else found


def _computing(nodes: list[ir.Node]) -> Iterator[ir.Node]:
    return (node for node in nodes if node.op_type != "Cast")
