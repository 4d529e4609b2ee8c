"""An LSTM or a GRU as one step, by kernels/recurrent.h, which loops over time.

The inputs of all time steps and directions are multiplied first, as one dense layer. What is left is sequential: the
product of the hidden state, for which the kernel calls an ordinary dense layer's function, and the cell.
"""

from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.decompose.recurrent import MOST_TIME_STEPS
from workbench.compiler.ir.builder import MOST_ELEMENTS, Scope
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import FLOAT32, Buffer, kind_for
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.operations import MatMul, Recurrent
from workbench.compiler.ir.tensor import Tensor, constant_tensor, weight_buffer
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.c.functions import Functions, KernelCall, Scratch, Step
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.candidates import candidates_for
from workbench.targets.c.kernels.conv_call import ConvCall
from workbench.targets.c.kernels.convolution import Convolution, packed_for
from workbench.targets.c.kernels.packing import LEAST_PARALLEL_PRODUCTS, Packer


@dataclass(frozen=True, eq=False)
class RecurrentCall(KernelCall):
    layers: tuple[str, ...]
    operation: Recurrent
    # Of one direction's hidden state.
    product: ConvCall
    writes: Buffer
    # The hidden state and an LSTM's cell state, which hold the last ones in the end.
    hidden: Buffer
    memory: Buffer | None
    x: Buffer
    weights: Buffer
    bias: Buffer
    first_hidden: Buffer | None
    first_memory: Buffer | None
    scratch: Buffer
    parts: int

    @property
    def operands(self) -> tuple[Buffer | None, ...]:
        given = self.x, self.weights, self.bias, self.first_hidden, self.first_memory
        return self.writes, self.hidden, self.memory, *given, self.scratch

    @property
    def results(self) -> tuple[Buffer, ...]:
        return self.writes, self.hidden, *filter(None, [self.memory])

    @property
    def flops(self) -> int:
        return self.operation.x.shape[0] * len(self.operation.backwards) * self.product.flops

    def render(self, functions: Functions) -> Step:
        functions.headers.add("recurrent.h")
        function = functions.define(
            "recurrent", "recurrent.c", self.layers, call=self, product=self.product.define(functions)
        )
        arguments = (*map(functions.pointer, self.operands), "part")
        return Step(self.operation.cell.upper(), function, arguments, self.parts)


def accepts(cpu: Cpu, operation: Recurrent) -> bool:
    """Threads can share only the directions. Where they could share each time step's product, it is unrolled."""
    (length, batch, _), (directions, gates, size) = operation.x.shape, operation.recurrence.shape
    could_use_more_threads = cpu.parts(batch * gates * size, LEAST_PARALLEL_PRODUCTS) > directions
    return (
        operation.is_plain
        and kind_for(operation.x.dtype) == FLOAT32
        and length * batch * directions * gates <= MOST_ELEMENTS
        and not (could_use_more_threads and length <= MOST_TIME_STEPS)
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
    geometry, packer = Geometry(1, size, gates, (batch, 1), (batch, 1)), Packer(replace(cpu, threads=1))
    convolutions = [
        Convolution(layers, geometry, states[0].buffer, matrix.reshape(gates, 1, 1, size), y.buffer, bias)
        for matrix, bias in zip(_numbers(operation.recurrence), of_state, strict=True)
    ]
    products = [packer.call(each, candidates_for(each, cpu.instructions, winograd=False)[0]) for each in convolutions]

    def joined(name: str, buffers: list[Buffer | None]) -> Buffer:
        arrays = [buffer.data.ravel() for buffer in buffers if buffer and buffer.data is not None]
        return weight_buffer(f"{layers[0]}.{name}", np.concatenate(arrays))

    def first(state: Tensor | None) -> Buffer | None:
        if state is None or (state.constant is not None and not state.constant.any()):
            return None
        return packed_for(scope, state.broadcast((directions, batch, size)))

    parts = min(directions, cpu.parts(operation.flops // 2, LEAST_PARALLEL_PRODUCTS))
    call = RecurrentCall(
        layers,
        operation,
        products[0],
        y.buffer,
        hidden=states[0].buffer,
        memory=states[1].buffer if operation.cell == "lstm" else None,
        x=builder.packed(inputs),
        weights=joined("recurrence", [product.weights for product in products]),
        bias=joined("bias", [product.start for product in products]),
        first_hidden=first(operation.first_hidden),
        first_memory=first(operation.first_memory),
        scratch=Scratch("scratch", FLOAT32, parts * (round_up(batch * gates, 16) + products[0].layout.total // 4)),
        parts=parts,
    )
    builder.add(call)
    return [y, *states][: len(operation.outputs)]


def _numbers(weights: Tensor) -> Array:
    assert weights.constant is not None
    return weights.constant.astype(np.float32)
