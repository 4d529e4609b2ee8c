"""The shared lowering, with Convolution steps for the convolutions and matrix products in float32 and int8."""

from collections import Counter
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOAT32, Buffer, Load, call, kind_for
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.program import Loop, Program
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.layer import INTEGERS, Layer, Lowered
from workbench.compiler.lower.lowering import Lowering
from workbench.network.tensors import Array
from workbench.targets.c.convolution import Convolution, Geometry, Pair
from workbench.targets.c.endings import Endings
from workbench.targets.c.instructions import Instructions
from workbench.targets.c.levels import UINT8, Int8Operands, int8_operands
from workbench.targets.c.plans import best_vectors

# Below this many multiplications, packing a computed operand costs more than the kernel saves.
_FEW_PRODUCTS = 2**10


class CLowering(Lowering):
    def __init__(self, model: ir.Model, instructions: Instructions) -> None:
        super().__init__(model)
        self.program.held_as = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}
        self._instructions = instructions
        self._endings = Endings()
        # A recurrent layer multiplies by the same weights at each time step.
        self._matrices: dict[Tensor, Array] = {}

    def run(self) -> Program:
        """A kernel whose result is only copied to an output writes there itself."""
        program = super().run()
        readers, outputs = Counter(x for step in program.steps for x in step.reads), {x.buffer for x in program.outputs}
        kernels = {step.writes: at for at, step in enumerate(program.steps) if isinstance(step, Convolution)}
        copies = set()
        for at, copy in enumerate(program.steps):
            if not isinstance(copy, Loop) or copy.writes not in outputs or not isinstance(copy.element, Load):
                continue
            source = copy.element.buffer
            is_same = (source.dtype, source.count) == (copy.writes.dtype, copy.writes.count)
            if (
                source in kernels
                and readers[source] == 1
                and is_same
                and copy.element == Load(source, Index.packed(copy.shape))
            ):
                step = program.steps[kernels[source]]
                assert isinstance(step, Convolution)
                layers = tuple(dict.fromkeys(step.layers + copy.layers))
                program.steps[kernels[source]] = replace(step, layers=layers, writes=copy.writes)
                copies.add(at)
        program.steps = [step for at, step in enumerate(program.steps) if at not in copies]
        return program

    def lower(self, layer: Layer) -> Lowered:
        if layer.node.op_type == "QuantizeLinear":
            return self._endings.rounded(layer) or self._stored(super().lower(layer))
        lowered = super().lower(layer)
        return self._endings.joined(layer, lowered) if isinstance(lowered, Tensor) else lowered

    def convolve(self, layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor:
        array, spatial = weights.constant, len(window.kernel)
        if array is None or spatial > 2 or kind_for(x.dtype) != FLOAT32:
            return super().convolve(layer, x, weights, window)

        def pair(values: Shape, missing: int = 1) -> Pair:
            return values[0], values[1] if spatial == 2 else missing

        geometry = Geometry(
            batch=x.shape[0],
            channels=x.shape[1],
            filters=len(array),
            input=pair(x.shape[2:]),
            output=pair(window.positions),
            groups=x.shape[1] // array.shape[1],
            kernel=pair(window.kernel),
            stride=pair(window.strides),
            dilation=pair(window.dilations),
            before=pair(window.before, 0),
        )
        int8 = int8_operands(layer, 0) if layer.node.op_type == "Conv" else None
        array = np.moveaxis(int8.weights if int8 else array.astype(np.float32, copy=False), 1, -1)
        source = self.program.packed(self._operand(layer, x, int8).moved(1, -1))
        geometry = _flattened(geometry)
        result = self._add(layer, geometry, source, array.reshape(len(array), *geometry.kernel, -1), int8)
        return result.reshaped((x.shape[0], *window.positions, geometry.filters)).moved(-1, 1)

    def product(self, layer: Layer, rows: Tensor, columns: Tensor) -> Tensor:
        if kind_for(rows.dtype) != FLOAT32:
            return super().product(layer, rows, columns)
        *_, filters, depth = columns.shape
        shape = (*np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2]), rows.shape[-2], filters)
        array = columns.constant
        if array is None or columns.count != filters * depth:
            if prod(shape) * depth < _FEW_PRODUCTS or shape[-2] == 1:
                return super().product(layer, rows, columns)
            return self._computed_product(layer, rows, columns, shape)
        is_plain = layer.node.op_type in ("Gemm", "MatMul") and not layer.attribute("transA") and columns.rank == 2
        int8 = int8_operands(layer, 0 if layer.attribute("transB") else 1) if is_plain else None
        if int8:
            weights = int8.weights.reshape(filters, 1, 1, depth)
        else:
            weights = self._matrices.setdefault(
                columns, array.astype(np.float32, copy=False).reshape(filters, 1, 1, depth)
            )
        source, count = self.program.packed(self._operand(layer, rows, int8)), rows.count // depth
        return self._add(layer, Geometry(1, depth, filters, (count, 1), (count, 1)), source, weights, int8).reshaped(
            shape
        )

    def _computed_product(self, layer: Layer, rows: Tensor, columns: Tensor, shape: Shape) -> Tensor:
        """A loop packs the second operand as weights are packed."""
        (*batch, count, filters), depth = shape, rows.shape[-1]
        panel = best_vectors(filters, self._instructions) * self._instructions.lanes
        panels = -(-filters // panel)
        columns = _named(layer, columns.broadcast((*batch, filters, depth)))
        columns = columns.padded([0] * columns.rank, (*batch, panels * panel, depth))
        weights = self.program.packed(columns.reshaped((*batch, panels, panel, depth)).moved(-1, -2))
        source = self.program.packed(_named(layer, rows.broadcast((*batch, count, depth))))
        geometry = Geometry(prod(batch), depth, filters, (count, 1), (count, 1))
        return self._add(layer, geometry, source, weights, None).reshaped(shape)

    def _operand(self, layer: Layer, x: Tensor, int8: Int8Operands | None) -> Tensor:
        if int8 is None:
            return _named(layer, x)
        levels = layer.tensor(int8.x, INTEGERS)
        if levels.dtype != UINT8:
            levels = layer.combined(partial(call, "add"), levels, filled((), levels.dtype, 128), dtype=UINT8)
        return _named(layer, levels.reshaped(x.shape))

    def _add(
        self, layer: Layer, geometry: Geometry, x: Buffer, weights: Array | Buffer, int8: Int8Operands | None
    ) -> Tensor:
        writes = Buffer(layer.names[0], FLOAT32, geometry.pixels * geometry.filters)
        step = Convolution(layer.names, geometry, x, weights, writes)
        self._endings.add(layer, replace(step, x_grid=int8.grid, scales=int8.scales) if int8 else step)
        return Tensor((writes.count,), FLOAT32, Load(writes, Index.packed((writes.count,))))

    def _stored(self, lowered: Lowered) -> Lowered:
        """Rounding in the order of memory uses whole vectors, which it would not as part of a transposition."""
        return self.program.stored(lowered) if isinstance(lowered, Tensor) else lowered


def _named(layer: Layer, operand: Tensor) -> Tensor:
    """A loop that only rearranges an operand is the work of the layer that needs it so."""
    return operand if operand.layers else layer.claimed(operand)


def _flattened(g: Geometry) -> Geometry:
    """A 1×1 convolution has no use for rows, and one that covers its whole input is a dense layer."""
    if g.is_padded or (g.groups > 1 and g.groups == g.channels):
        return g
    if g.kernel == (1, 1) and g.input == g.output:
        return Geometry(1, g.channels, g.filters, (g.pixels, 1), (g.pixels, 1), g.groups)
    if g.kernel == g.input and g.groups == 1:
        return Geometry(1, g.depth, g.filters, (g.batch, 1), (g.batch, 1))
    return g
