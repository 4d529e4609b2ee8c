"""Finds a squeeze-and-excitation block, as in EfficientNet and MobileNetV3, and makes it one operation.

    mean = sum(x) / pixels
    hidden = silu(Conv(mean, a) + bias)
    y = x * sigmoid(Conv(hidden, b) + bias)    ->    y = SqueezeExcite(x, a, b)

Its middle layers have almost no work, so on a GPU each costs a launch and nothing else. They can be 1×1 convolutions
or dense layers, with any activations. The pass does not apply if the target has no kernel for the result.
"""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from workbench.compiler.ir.dataflow import Dataflow, is_in_order
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT32, Apply, Buffer, Load, Number, Total
from workbench.compiler.ir.index import NotAffine
from workbench.compiler.ir.operations import Contraction
from workbench.compiler.ir.program import Loop, Operation, Port, Program
from workbench.compiler.ir.squeeze_excite import SqueezeExcite
from workbench.compiler.ir.tensor import Tensor, constant_tensor, view_of
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.compiler.passes.fuse_epilogue import fuse_epilogue
from workbench.network.shapes.extents import is_open, largest

# No exporter writes the way from the sum to the gates in more operations.
_MOST_OPERATIONS = 24
_ANY_EPILOGUE = KernelTable((Kernel(Contraction, lambda _: True, lambda operation, _: operation.output),))


def match_squeeze_excite(program: Program, table: KernelTable) -> None:
    dataflow = Dataflow(program)
    replacements: dict[Operation, Operation] = {}
    for loop in program.operations:
        match loop:
            case Loop(reduction=None, element=Apply("mul", (Load() as a, Load() as b))) if not is_open(*loop.shape):
                x, gates = (a, b) if largest(a.buffer.count) > largest(b.buffer.count) else (b, a)
                with suppress(NotAffine):
                    if (block := _block(dataflow, loop, x, gates)) and table.accepts(block):
                        replacements[loop] = block
    program.operations = [replacements.get(operation, operation) for operation in program.operations]


def _block(dataflow: Dataflow, product: Loop, x: Load, gates: Load) -> SqueezeExcite | None:
    if x.buffer.count == gates.buffer.count:
        return None
    operations = _since_reduction(dataflow, gates.buffer)
    # With their epilogues fused, the two layers look the same however they were written.
    middle = Program(outputs=[Port("gates", (gates.buffer.count,), gates.buffer)])
    middle.operations = list(operations)
    fuse_epilogue(middle, _ANY_EPILOGUE)
    match middle.operations:
        case [Loop(element=Total()) as total, Loop() as mean, Contraction() as first, Contraction() as second]:
            channels = second.filters
        case _:
            return None
    batch = gates.buffer.count // channels
    shape = batch, product.writes.count // (batch * channels), channels
    if prod(shape) != product.writes.count:
        return None
    # The product's axes in the order of batch, pixels and channels, which the gates' strides tell.
    order = sorted(range(len(product.shape)), key=lambda axis: {0: 1, 1: 2}.get(gates.index.strides[axis], 0))
    whole, broadcast, output = (
        tensor.transposed(order).reshaped(shape)
        for tensor in (
            Tensor(product.shape, x.buffer.dtype, x),
            Tensor(product.shape, gates.buffer.dtype, gates),
            view_of(product.writes, product.shape),
        )
    )
    if not (
        _is_mean(total, mean, whole)
        and _is_dense(first, mean.writes, batch)
        and _is_dense(second, first.writes, batch)
        and broadcast == view_of(second.writes, (batch, 1, channels)).broadcast(shape)
    ):
        return None
    layers = tuple(dict.fromkeys(name for each in (*operations, product) for name in each.layers))
    (a, a_bias), (b, b_bias) = _parameters(first), _parameters(second)
    activations = first.epilogue.activation, second.epilogue.activation
    return SqueezeExcite(layers, (output,), whole, a, a_bias, b.moved(0, 1), b_bias, *activations)


def _since_reduction(dataflow: Dataflow, last: Buffer) -> list[Operation]:
    """The operations that `last` is computed by, in order, back to the reductions before them. Empty if many."""
    found: dict[Operation, None] = {}

    def visit(buffer: Buffer, depth: int) -> bool:
        operation = dataflow.producers.get(buffer)
        if operation is None or operation in found:
            return operation is not None or buffer.data is not None
        is_start = isinstance(operation, Loop) and operation.reduction is not None
        is_found = is_start or (depth < _MOST_OPERATIONS and all(visit(each, depth + 1) for each in operation.reads))
        found[operation] = None
        return is_found

    return list(found) if visit(last, 0) else []


def _is_mean(total: Loop, mean: Loop, x: Tensor) -> bool:
    batch, pixels, channels = x.shape
    if not total.reduction or total.reduction.reducer != "add" or total.work != x.count or mean.reduction:
        return False
    terms = Tensor(total.shape + total.reduction.extents, x.dtype, total.reduction.term)
    match mean.element:
        case Apply("div", (Load() as own, Number(count))) if own.buffer is total.writes and count == pixels:
            is_whole = total.writes.count == batch * channels and is_in_order(own, mean.shape)
            return is_whole and terms.reshaped((batch, channels, pixels)) == x.moved(1, 2)
    return False


def _is_dense(layer: Contraction, source: Buffer, batch: int) -> bool:
    """Whether it multiplies each sample's numbers in `source` by one matrix."""
    return (
        layer.has_constant_filters
        and replace(layer, epilogue=Epilogue()).is_projection
        and not (layer.epilogue.residual or layer.epilogue.quantization)
        and (layer.x.count, layer.output.count) == (source.count, batch * layer.filters)
        and source.count == batch * layer.depth
        and layer.x.moved(layer.axis, -1).reshaped((batch, layer.depth)) == view_of(source, (batch, layer.depth))
    )


def _parameters(layer: Contraction) -> tuple[Tensor, Tensor]:
    name, bias = layer.layers[0], layer.epilogue.bias
    weights = layer.filter_weights().reshape(layer.filters, -1).astype(layer.weights.dtype)
    biases = np.zeros(layer.filters, FLOAT32) if bias is None else bias.astype(FLOAT32)
    return constant_tensor(f"{name}.weights", weights), constant_tensor(f"{name}.bias", biases)
