"""The operation that the layer `Suppress` of network/suppression.py becomes."""

from dataclasses import dataclass

from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Suppress(TensorOperation):
    """For each sample, the places of the best boxes that score above 0 and survive, best first, and then -1.

    A box survives unless a better one of its class does, and overlaps it by more than `overlap`.
    """

    # [samples, boxes, 4], and [samples, boxes] twice.
    corners: Tensor
    scores: Tensor
    classes: Tensor
    overlap: Tensor

    @property
    def flops(self) -> int:
        return self.scores.count
