"""Assembling a network layer by layer, for the readers whose files are not ONNX."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from workbench.network.editor import GraphEditor

# Old enough for every runtime that we build for, and new enough for per-channel int8.
OPSET = 17
IR_VERSION = 8


class NetworkBuilder(GraphEditor):
    def __init__(self, name: str) -> None:
        super().__init__(ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name=name))

    def input(self, name: str, sample_shape: Sequence[int]) -> ir.Value:
        """A float input with an open batch dimension before `sample_shape`."""
        value = ir.val(self.tensor_name(name), ir.DataType.FLOAT, ir.Shape(["batch", *sample_shape]))
        self.graph.inputs.append(value)
        return value

    def output(self, value: ir.Value, name: str | None = None) -> None:
        if name is not None and name != value.name:
            value.name = self.tensor_name(name)
        self.graph.outputs.append(value)

    def integers(self, name: str, numbers: Sequence[int] | int) -> ir.Value:
        return self.weight(name, np.asarray(numbers, np.int64))

    def reshape(self, name: str, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        return self.append("Reshape", name, [value, self.integers(f"{name}.shape", shape)])

    def model(self) -> ir.Model:
        for node in self.graph:
            self.graph.opset_imports.setdefault(node.domain, 1)
        return ir.Model(self.graph, ir_version=IR_VERSION, producer_name="network-workbench")
