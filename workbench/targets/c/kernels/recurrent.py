"""An LSTM or a GRU as one step, by kernels/recurrent.h, which loops over time.

The inputs of all time steps and directions are multiplied first, as one dense layer. What is left is sequential: the
product of the hidden state, for which the kernel calls an ordinary dense layer's function, and the cell.
"""

import numpy as np

from workbench.compiler.ir.builder import MOST_ELEMENTS, Scope
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT32, Buffer, kind_for
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.operations import MatMul, Recurrent
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.shapes.extents import is_open, largest
from workbench.network.tensors import Array
from workbench.targets.c.functions import Functions, KernelCall
from workbench.targets.c.instructions import LEAST_PARALLEL_PRODUCTS, Cpu
from workbench.targets.c.kernels.candidates import candidates_for
from workbench.targets.c.kernels.conv_call import conv_call
from workbench.targets.c.kernels.convolution import Convolution, packed_for
from workbench.targets.c.kernels.packing import Packer

_PARAMETERS = (
    *(f"float *{name}" for name in ("y", "hidden", "memory", "scratch")),
    *(f"const float *{name}" for name in ("x", "weights", "bias", "first_hidden", "first_memory")),
)


def accepts(cpu: Cpu, operation: Recurrent) -> bool:
    """Threads can share only the directions. Where they could share each time step's product, it becomes a While."""
    (length, batch, _), (directions, gates, size) = operation.x.shape, operation.recurrence.shape
    if is_open(batch):
        return False
    could_use_more_threads = cpu.parts(batch * gates * size, LEAST_PARALLEL_PRODUCTS) > directions
    return (
        operation.is_plain
        and kind_for(operation.x.dtype) == FLOAT32
        and largest(length) * batch * directions * gates <= MOST_ELEMENTS
        and not could_use_more_threads
    )


def emit(cpu: Cpu, operation: Recurrent, scope: Scope) -> list[Tensor]:
    builder, layers, dtype = scope.builder, operation.layers, operation.output.dtype
    (length, batch, width), (directions, gates, size) = operation.x.shape, operation.recurrence.shape
    of_input, of_state = _numbers(operation.bias).reshape(directions, 2, gates).swapaxes(0, 1)
    weights = constant_tensor(f"{layers[0]}.weights", _numbers(operation.weights).reshape(-1, width))
    inputs = builder.allocate(layers, (length, batch, directions * gates), FLOAT32)
    (inputs,) = builder.emit(MatMul(layers, (inputs,), operation.x, weights, epilogue=Epilogue(bias=of_input.ravel())))

    y = builder.allocate(layers, (length, directions, batch, size), dtype, (0, 2, 1, 3))
    states = [builder.allocate(layers, (directions, batch, size), dtype) for _ in range(1 + (operation.cell == "lstm"))]
    geometry, packer = Geometry(1, size, gates, (batch, 1), (batch, 1)), Packer(cpu.instructions)
    products = [
        Convolution(layers, geometry, states[0].buffer, matrix.reshape(gates, 1, 1, size), y.buffer, bias)
        for matrix, bias in zip(_numbers(operation.recurrence), of_state, strict=True)
    ]
    candidate = candidates_for(products[0], cpu.instructions, winograd=False)[0]
    packed = [packer.pack(each, candidate) for each in products]
    product = conv_call(cpu, products[0], candidate, packed[0], parts=1)
    recurrence, bias = (
        weight_buffer(layers[0], np.stack([np.asarray(each.data) for each in buffers if each]))
        for buffers in ([each.weights for each in packed], [each.start for each in packed])
    )
    parts = min(directions, cpu.parts(operation.flops // 2, LEAST_PARALLEL_PRODUCTS))
    floats = round_up(batch * gates, 16) + (product.scratch.size_bytes // 4 if product.scratch else 0)

    def define(functions: Functions) -> str:
        fields = {
            "is_lstm": operation.cell == "lstm",
            "sizes": f"{length}, {batch}, {size}, {directions}",
            "backwards": (operation.backwards[0], operation.backwards[-1]),
            "product": product.define(functions),
            "weight_floats": recurrence.count // directions,
            "bias_floats": bias.count // directions,
            "parts": parts,
            "scratch_floats": floats,
        }
        return functions.kernel("recurrent", layers, _PARAMETERS, fields)

    written, scratch = tuple(state.buffer for state in states), Buffer("scratch", FLOAT32, parts * floats)
    firsts = (packed_for(scope, state) if state else None for state in (operation.first_hidden, operation.first_memory))
    operands = y.buffer, *(*written, None)[:2], scratch, builder.packed(inputs), recurrence, bias, *firsts
    flops, title = largest(length) * directions * product.flops, operation.cell.upper()
    builder.add(
        KernelCall(title, layers, y.buffer, operands, define, parts, flops, also_writes=written, scratch=scratch)
    )
    return [y, *states][: len(operation.outputs)]


def _numbers(weights: Tensor) -> Array:
    assert weights.constant is not None
    return weights.constant.astype(np.float32)
