"""Operations that write to places which depend on the data. No loop can do that, so they need a target's kernel."""

from dataclasses import dataclass

from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Reducer
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import largest


@dataclass(frozen=True, eq=False)
class Scatter(TensorOperation):
    """`data` of [slots, width], after each row of `updates` went to its slots in turn. The output is row-major."""

    data: Tensor
    # The slot of each update, or -1 for none. With one column, it is that of a whole row.
    places: Tensor
    updates: Tensor
    # With none, an update replaces what was there.
    reducer: Reducer | None

    @property
    def flops(self) -> int:
        return largest(self.updates.count) if self.reducer else 0


@dataclass(frozen=True, eq=False)
class NonZero(TensorOperation):
    """The places in a vector of truth values that are true, and their number.

    The first output holds as many as fit, and zeros after them. The second counts them all.
    """

    x: Tensor

    @property
    def flops(self) -> int:
        return self.x.count


@dataclass(frozen=True, eq=False)
class NonMaxSuppression(TensorOperation):
    """ONNX's operator. Its outputs are as NonZero's, with a row of sample, class and box in place of each place."""

    boxes: Tensor
    scores: Tensor
    # All are scalars: how many of the boxes are in use, how many of each class to keep at most, the overlap above
    # which a box is dropped, and the score that a box must beat.
    used: Tensor
    most: Tensor
    overlap: Tensor
    least_score: Tensor | None
    # Whether a box is its centre and its size, and not two corners.
    is_centered: bool

    @property
    def flops(self) -> int:
        return self.scores.count
