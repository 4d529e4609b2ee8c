"""All that a target tells the compiler: a table of its kernels."""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from workbench.compiler.ir.builder import Scope
from workbench.compiler.ir.expressions import DType
from workbench.compiler.ir.operations import Feature, TensorOperation
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import OpenSize

_Operation = TypeVar("_Operation", bound=TensorOperation)


@dataclass(frozen=True)
class Kernel(Generic[_Operation]):
    operation: type[_Operation]
    # Passes ask this of every longer operation that they could form. It looks at types, shapes and constants, and not
    # at how an operand lies in memory, which is not settled yet.
    accepts: Callable[[_Operation], bool]
    # Packs the operands, adds the target's own call to the scope's builder, and gives the outputs in any layout.
    emit: Callable[[_Operation, Scope], Tensor | list[Tensor]]
    # It is not even asked about an operation that has any other, so a new feature never reaches an older kernel.
    features: Set[Feature] = frozenset()


@dataclass(frozen=True)
class KernelTable:
    """The first kernel that accepts an operation computes it. With none, the operation is decomposed into loops."""

    kernels: Sequence[Kernel[Any]] = ()
    # Types that tensors between operations are held in, in place of their own.
    held_as: Mapping[DType, DType] = field(default_factory=dict)
    # Whether it runs If and While.
    has_control_flow: bool = False
    # Whether it quantizes to fp8, whose bits it holds in uint8 tensors.
    has_fp8: bool = False
    # The user's bound on each count that depends on the data, or 0 for as many as there can be.
    max_count: int = 0

    def kernel_for(self, operation: TensorOperation) -> Kernel[Any] | None:
        kernels = [kernel for kernel in self.kernels if isinstance(operation, kernel.operation)]
        features = operation.features if kernels else set()
        for kernel in (each for each in kernels if features <= each.features):
            with suppress(OpenSize):  # It needs a fixed size where this operation has a range.
                if kernel.accepts(operation):
                    return kernel
        return None

    def has(self, kind: type[TensorOperation]) -> bool:
        """Whether any kernel is for this kind of operation."""
        return any(issubclass(kind, kernel.operation) for kernel in self.kernels)

    def accepts(self, operation: TensorOperation) -> bool:
        return self.kernel_for(operation) is not None
