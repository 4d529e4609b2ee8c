"""The elementwise work that a convolution or a matrix product does on its sums before it stores them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from workbench.compiler.ir.activations import Activation
from workbench.compiler.ir.expressions import UINT8, DType, Expression, Total, call
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.network.tensors import Array

if TYPE_CHECKING:
    from workbench.compiler.ir.operations import Contraction


@dataclass(frozen=True, eq=False)
class Epilogue:
    """`quantize(activation(sums * scale + bias + residual))`, in the parts that kernels take. Each is optional."""

    # One number for each filter.
    scale: Array | None = None
    bias: Array | None = None
    # It has the output's shape. With quantization parameters it is uint8.
    residual: Tensor | None = None
    residual_quantization: Quantization | None = None
    # The operation that gives the residual, in the output's own layout, if nothing else reads its result.
    residual_source: "Contraction | None" = None
    activation: Activation | None = None
    # Whether the residual is added after the activation, in place of before it.
    adds_residual_last: bool = False
    # Of the output, which is then uint8.
    quantization: Quantization | None = None

    @property
    def is_empty(self) -> bool:
        return all(part is None or part is False for part in vars(self).values())

    def expression(self, shape: Shape, axis: int, kind: DType) -> Expression:
        """All of it as a function of `Total`, over an output of `shape` whose filters lie along `axis`."""
        value: Expression = Total(kind)
        for function, name, numbers in (("mul", "scale", self.scale), ("add", "bias", self.bias)):
            if numbers is not None:
                column = np.asarray(numbers, kind).reshape(-1, *(1,) * (len(shape) - 1 - axis))
                value = call(function, value, constant_tensor(name, column).broadcast(shape).element)
        value = self.activation.of(value) if self.activation and self.adds_residual_last else value
        if self.residual:
            residual, parameters = self.residual.element, self.residual_quantization
            value = call("add", value, parameters.dequantized(residual) if parameters else residual)
        value = self.activation.of(value) if self.activation and not self.adds_residual_last else value
        return self.quantization.quantized(value, UINT8) if self.quantization else value
