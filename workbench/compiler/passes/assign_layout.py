"""Kernel selection and layout assignment: gives each operation to the first kernel that accepts it, or decomposes it.

A kernel asks for its operands in the layout that it reads, which adds a copy only where they do not lie so already. It
writes its result in whatever layout suits it, and the readers' indices are rewritten to match:

    y = Conv(x), 21 filters    ->    y' = a kernel that writes 24 channels for each pixel
    z = Loop y[21*i0 + i1]           z = Loop y'[24*i0 + i1]

Afterwards a program holds only loops and the target's own calls.
"""

from workbench.compiler.decompose.table import decompose
from workbench.compiler.ir.builder import Builder, Scope
from workbench.compiler.ir.operations import Attention, Contraction, TensorOperation
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.kernels import KernelTable
from workbench.compiler.lower.graph import REFUSALS
from workbench.compiler.passes.inline_loops import Inliner


class _Selector(Builder):
    """Also selects for the operations that a kernel or a decomposition emits."""

    def __init__(self, program: Program, table: KernelTable) -> None:
        super().__init__(program)
        self._table = table

    def emit(self, operation: TensorOperation) -> list[Tensor]:
        kernel = self._table.kernel_for(operation)
        # The copies that a kernel needs are the work of its first layer, not of all that it has taken in.
        names = operation.layers[:1] if kernel and isinstance(operation, Contraction | Attention) else operation.layers
        scope = Scope(self, names, operation.output.dtype)
        outputs = kernel.emit(operation, scope) if kernel else decompose(operation, scope)
        return [outputs] if isinstance(outputs, Tensor) else outputs


def assign_layout(program: Program, table: KernelTable) -> None:
    selector = _Selector(program, table)
    inliner = Inliner(program, selector)
    for operation in map(inliner.inlined, inliner.operations):
        if not isinstance(operation, TensorOperation):
            inliner.keep(operation)
            continue
        try:
            computed = selector.emit(operation)
        except REFUSALS as error:
            program.refusals.append((operation.layers[0], error))
            program.operations.append(operation)
            continue
        for output, tensor in zip(operation.outputs, computed, strict=True):
            if tensor.element != output.element:
                inliner.define(output.buffer, tensor.transposed(output.natural_order()))
