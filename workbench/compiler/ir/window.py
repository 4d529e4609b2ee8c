"""The sliding window that convolution and pooling share."""

from dataclasses import dataclass

from workbench.compiler.ir.expressions import Number
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.tensor import Tensor


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    after: Shape
    positions: Shape

    @property
    def reach(self) -> Shape:
        """How much of the padded input the window passes over."""
        axes = zip(self.positions, self.strides, self.kernel, self.dilations, strict=True)
        return tuple((count - 1) * stride + (size - 1) * dilation + 1 for count, stride, size, dilation in axes)

    def patches(self, x: Tensor, outside: float) -> Tensor:
        """`x` with its spatial axes, which are the last, replaced by the positions and then by the kernel."""
        spatial = len(self.kernel)
        leading, rank = x.rank - spatial, x.rank + spatial
        coordinates = [Index.axis(rank, axis) for axis in range(leading)]
        for axis in range(spatial):
            position = Index.axis(rank, leading + axis, self.strides[axis], -self.before[axis])
            coordinates.append(position + Index.axis(rank, x.rank + axis, self.dilations[axis]))
        return x.windowed(x.shape[:leading] + self.positions + self.kernel, coordinates, Number(outside))
