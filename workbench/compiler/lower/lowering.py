"""The walk with hooks, which the c target uses until it has a kernel table."""

from typing import Any

import onnx_ir as ir

from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import MOST_ELEMENTS as MOST_ELEMENTS
from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.expressions import LARGEST_EXPRESSION, size_of
from workbench.compiler.ir.operations import Conv, MatMul, TensorOperation
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.kernels import KernelTable
from workbench.compiler.lower.graph import _Lowering
from workbench.compiler.lower.layer import Layer
from workbench.compiler.passes.fuse_loops import fuse_loops
from workbench.compiler.passes.remove_dead_code import remove_dead_code


class _Eager(Builder):
    lowering: Any
    held_as: Any = {}

    def emit(self, operation: TensorOperation) -> list[Tensor]:
        self.current, layer = operation, self.lowering.layer
        if isinstance(operation, Conv):
            return [self.lowering.convolve(layer, operation.x, operation.weights, operation.window)]
        if isinstance(operation, MatMul):
            return [self.lowering.product(layer, operation.x, operation.weights)]
        return decompose(operation, Scope(self, operation.layers, operation.output.dtype))

    @property
    def steps(self) -> Any:
        return self.program.operations


class Lowering(_Lowering):
    def __init__(self, model: ir.Model) -> None:
        super().__init__(model, Program())
        self.program = self._builder = _Eager(self._result.program)
        self.program.lowering = self
        self.findings, self.skipped, self.blockers = self._result.findings, self._result.skipped, self._result.blockers

    def run(self) -> Program:
        self._result.program.held_as = self.program.held_as
        program = self.walk().program
        remove_dead_code(program)
        fuse_loops(program, KernelTable())
        return program

    def product(self, layer: Layer, rows: Tensor, columns: Tensor) -> Tensor:
        return decompose(self.program.current, layer)[0]

    def convolve(self, layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor:
        return decompose(self.program.current, layer)[0]

    def _lower_node(self, layer: Layer) -> None:
        self.layer = layer
        super()._lower_node(layer)

    def _as_view(self, tensor: Tensor) -> Tensor:
        shared = any(len(value.uses()) + value.is_graph_output() > 1 for value in self.layer.node.outputs)
        return self.program.stored(tensor) if shared or size_of(tensor.element) > LARGEST_EXPRESSION // 2 else tensor
