"""The shared lowering, with the runtime's own steps for the layers that they do faster than loops."""

from collections.abc import Callable

import onnx_ir as ir

from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import Layer, Lowered
from workbench.compiler.lower.lowering import Lowering
from workbench.targets.cudnn.attention import attention
from workbench.targets.cudnn.float_layers import FloatLayers
from workbench.targets.cudnn.int8_layers import Int8Layers
from workbench.targets.cudnn.long_sums import split_long_sums
from workbench.targets.cudnn.products import batched_product
from workbench.targets.cudnn.recurrence import recurrence
from workbench.targets.cudnn.rows import normalization, softmax, spelled_normalization

# The operators that a GELU or a SiLU can end with.
_ENDS_A_GATE = ("Gelu", "Swish", "Mul", "Div")


class CudnnLowering(Lowering):
    def __init__(self, model: ir.Model) -> None:
        super().__init__(model)
        floats, int8 = self._floats, self._int8 = FloatLayers(self.program), Int8Layers(self.program)
        # For each operator, the first of these that gives a result has lowered the layer.
        self._own: dict[str, list[Callable[[Layer], Lowered | None]]] = {
            "Add": [int8.add, floats.add, spelled_normalization],
            "Cast": [int8.cast],
            "Clip": [int8.clamp, floats.clamp],
            "Conv": [int8.convolution, int8.depthwise, self._convolution],
            "DequantizeLinear": [int8.dequantize],
            "Gemm": [int8.dense, floats.dense],
            "GRU": [recurrence],
            "HardSwish": [floats.hard_swish],
            "LayerNormalization": [normalization],
            "LSTM": [recurrence],
            "MatMul": [int8.dense, attention, floats.dense],
            "MaxPool": [int8.max_pool],
            "QuantizeLinear": [int8.quantize],
            "Relu": [int8.clamp, floats.clamp],
            "Softmax": [softmax],
            "Sum": [int8.add, floats.add],
        }

    def run(self) -> Program:
        program = super().run()
        split_long_sums(program)
        return program

    def lower(self, layer: Layer) -> Lowered:
        for rule in self._own.get(layer.node.op_type, ()):
            if result := rule(layer):
                return result
        lowered = super().lower(layer)
        if layer.node.op_type in _ENDS_A_GATE and isinstance(lowered, Tensor):
            return self._floats.gate(layer, lowered) or lowered
        return lowered

    def product(self, layer: Layer, rows: Tensor, columns: Tensor) -> Tensor:
        own = self._floats.bare_dense(layer, rows, columns) or batched_product(layer, rows, columns)
        return own or super().product(layer, rows, columns)

    def convolve(self, layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor:
        return self._floats.bare_convolution(layer, x, weights, window) or super().convolve(layer, x, weights, window)

    def _convolution(self, layer: Layer) -> Tensor | None:
        """There is no int8 kernel for groups, so those layers run in fp16 between their roundings."""
        return self._floats.convolution(layer, layer.attribute("group", 1) > 1 and self._int8.suits_half(layer))
