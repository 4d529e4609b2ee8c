"""Copy elision: an operation whose result is only copied to an output of the network writes that output itself.

    a = Norm(x)
    y = Loop a[i0]    ->    y = Norm(x)

fuse_epilogue has already done this for contractions, where it depends on what the kernel accepts.
"""

from dataclasses import replace

from workbench.compiler.ir.dataflow import Dataflow, is_plain_copy
from workbench.compiler.ir.expressions import Load
from workbench.compiler.ir.operations import Contraction, TensorOperation
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.kernels import KernelTable


def elide_copies(program: Program, table: KernelTable) -> None:
    dataflow = Dataflow(program)
    replacements: dict[Operation, Operation] = {}
    for copy in (dataflow.producers.get(port.buffer) for port in program.outputs):
        source = dataflow.producer_of(copy.element) if isinstance(copy, Loop) and is_plain_copy(copy) else None
        if not copy or not isinstance(source, TensorOperation) or isinstance(source, Contraction):
            continue
        if len(source.outputs) == 1 and dataflow.sole_reader(source.writes):
            assert isinstance(source.output.element, Load)
            output = replace(source.output, element=Load(copy.writes, source.output.element.index))
            layers = tuple(dict.fromkeys(source.layers + copy.layers))
            replacements[copy] = replace(source, layers=layers, outputs=(output,))
    program.operations = [replacements.get(operation, operation) for operation in program.operations]
