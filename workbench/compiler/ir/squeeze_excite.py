"""The operation for a squeeze-and-excitation block."""

from dataclasses import dataclass

from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.tensor import Tensor


@dataclass(frozen=True, eq=False)
class SqueezeExcite(TensorOperation):
    """`x * gate(activation(mean(x) @ transpose(first) + first_bias) @ second + second_bias)`.

    `x` and the output are [batch, pixels, channels], and the mean is over the pixels. Both matrices are
    [hidden, channels]. They and the biases are constants.
    """

    x: Tensor
    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    activation: Activation | None
    gate: Activation | None

    @property
    def flops(self) -> int:
        return 2 * self.x.count + 4 * self.x.shape[0] * self.first.count
