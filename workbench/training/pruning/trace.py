"""Running a network, or a stretch of it, in PyTorch at its own batch size, to see what is inside it."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod

import onnx_ir as ir
import torch
from torch import Tensor

from workbench.network.graph import downstream_values, name_of, signature_of
from workbench.network.operation_counts import multiply_adds
from workbench.network.tensors import Array, Arrays
from workbench.training.module.batching import Run
from workbench.training.module.layer import Operator, as_tensor
from workbench.training.module.operators.table import OPERATORS
from workbench.training.module.program import Mode, Program, Setup

_ON_CPU = Mode(False, torch.device("cpu"), torch.float32)


def stretch(
    model: ir.Model,
    starts: Sequence[ir.Value],
    ends: Sequence[ir.Value],
    operators: Mapping[str, Operator] = OPERATORS,
) -> Run:
    """Computes `ends` from `starts`, with the weights that the network has at its first call."""
    return partial(Program(model.graph, starts, ends, Setup(model.opset_imports[""], operators)), _ON_CPU)


def runs_of(model: ir.Model, samples: Arrays) -> list[list[Tensor]]:
    """The inputs of as many runs as it takes to go through the samples."""
    signature = signature_of(model)
    batch, runs = signature.fixed_batch or 1, []
    for start in range(0, min(map(len, samples.values())), batch):
        arrays = signature.one_batch({name: rows[start:] for name, rows in samples.items()}, batch)
        tensors = (as_tensor(arrays[name_of(value)]) for value in model.graph.inputs)
        runs.append([x.float() if x.is_floating_point() else x for x in tensors])
    return runs


class Trace:
    """What one run shows: every tensor's shape, and the values of those that are not computed from the data."""

    def __init__(self, model: ir.Model, inputs: Sequence[Tensor]) -> None:
        graph = model.graph
        read = (value for node in graph for value in node.inputs if value is not None)
        values = list(dict.fromkeys([*read, *graph.outputs]))
        with torch.no_grad():
            results = stretch(model, graph.inputs, values)(*inputs)
        self._tensors = {value: x for value, x in zip(values, results, strict=True) if isinstance(x, Tensor)}
        self.shapes = {value: tuple(x.shape) for value, x in self._tensors.items()}
        self.follows_inputs = downstream_values(graph, graph.inputs)  # By their values or their shapes.
        for value in self.follows_inputs & self._tensors.keys():
            if self._tensors[value].is_floating_point():
                del self._tensors[value]
        self.multiply_adds = {node: count for node in graph if (count := self._multiply_adds(node))}

    def array(self, value: ir.Value) -> Array:
        """A weight, or a tensor of sizes."""
        return self._tensors[value].numpy()

    def elements(self, value: ir.Value) -> int:
        return prod(self.shapes.get(value, ()))

    def _multiply_adds(self, node: ir.Node) -> int:
        def sized(value: ir.Value | None) -> ir.Value:
            return ir.Value(shape=ir.Shape(self.shapes[value]) if value in self.shapes else None)

        twin = ir.Node("", node.op_type, map(sized, node.inputs), outputs=[sized(node.outputs[0])])
        twin.attributes.update({name: each for name, each in node.attributes.items() if name in ("group", "transA")})
        return multiply_adds(twin)
