"""From a network to the steps of a microcontroller, through the compiler's passes and then this target's own."""

from functools import partial
from typing import Any

import onnx_ir as ir

from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.operations import Conv, MatMul, Norm, Quantize, Sort
from workbench.compiler.ir.program import Loop, Program
from workbench.compiler.ir.sequential import NonMaxSuppression, NonZero, Scatter
from workbench.compiler.ir.suppress import Suppress
from workbench.compiler.kernels import Kernel, KernelTable
from workbench.compiler.pipeline import Dump, compile_network
from workbench.network.findings import Finding
from workbench.network.graph import source_layers
from workbench.network.shapes.extents import is_open
from workbench.targets.backend import LayersRefused
from workbench.targets.c.cortex_m import convolution, softmax
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.integer_loops import integer_loops
from workbench.targets.c.cortex_m.integer_ranges import Ranges
from workbench.targets.c.cortex_m.loops import loop_call
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.kernels.table import kernel_table

# The rows of the other instruction sets that serve here too.
_SHARED = (Sort, Scatter, NonZero, NonMaxSuppression, Suppress, Quantize)


def compile_for_core(model: ir.Model, core: Core, max_count: int = 0, dump: Dump | None = None) -> Program:
    """Every operation of the result is a call or control flow."""
    compilation = compile_network(model, _kernel_table(model, core, max_count), dump)
    if findings := compilation.blockers() or _ranges_in(compilation.program):
        raise LayersRefused(f"The c target, for a {core.title},", findings)
    program, ranges = compilation.program, Ranges()
    for part in list(programs_in(program)):
        integer_loops(part, ranges)
    if dump:
        dump("integer_loops", program)
    for part in list(programs_in(program)):
        part.operations = [loop_call(x, core, ranges) if isinstance(x, Loop) else x for x in part.operations]
    return program


def _ranges_in(program: Program) -> list[Finding]:
    ranged = [port.name for port in program.inputs if any(map(is_open, port.shape))]
    reason = "It has a range of sizes, and a microcontroller's engine takes one. Fix its shape with `workbench shape`."
    findings = [Finding(layer=name, op="Input", reason=reason) for name in ranged]
    if program.sizes is not None and not ranged:
        reason = "It is a cache that grows, and a microcontroller's engine keeps only state of a fixed size."
        findings.append(Finding(layer="The state", op="Input", reason=reason))
    return findings


def _kernel_table(model: ir.Model, core: Core, max_count: int) -> KernelTable:
    general, emit = kernel_table(Cpu(core.instructions), max_count), convolution.Convolutions(core).emit
    rounded = {
        layer
        for node in model.graph
        if not node.outputs[0].is_graph_output()
        and {x.op_type for x in node.outputs[0].consumers()} == {"QuantizeLinear"}
        for layer in source_layers(node)
    }
    kernels: list[Kernel[Any]] = [
        Kernel(Conv, convolution.accepts, emit),
        Kernel(MatMul, convolution.accepts, emit),
        Kernel(Norm, partial(softmax.accepts, rounded), softmax.emit),
        *(kernel for kernel in general.kernels if kernel.operation in _SHARED),
    ]
    return KernelTable(kernels, general.held_as, has_control_flow=True, max_count=max_count)
