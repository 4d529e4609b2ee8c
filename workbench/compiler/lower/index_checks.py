"""Reporting an index that is out of range while the network runs, such as a token id beyond its table.

No loop can stop a run, so a lookup clamps its indices to stay within its data, and a check beside it notes the fault.
The checks share one integer, `Program.status`: 0, or the number of the first that failed. The target reads it after the
last operation, and gives an error in place of the outputs. A network that computes no index has no status.
"""

from workbench.compiler.ir.builder import Unsupported
from workbench.compiler.ir.expressions import INT64, Expression, Load, call, converted
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.lower.layer import Layer
from workbench.network.graph import name_of, operand


def check_range(layer: Layer, position: int, indices: Tensor, valid: range, kind: str = "an index") -> None:
    """Have a run fail unless `indices`, which are all or part of the layer's input at `position`, are all `valid`."""
    value, program = operand(layer.node, position), layer.builder.program
    assert value is not None
    allowed = f"{kind} outside {valid.start} to {valid.stop - 1}"
    if (known := indices.constant) is not None:
        if known.min() < valid.start or known.max() >= valid.stop:
            raise Unsupported(f"Its input '{name_of(value)}' holds {allowed}.")
        return
    program.index_faults.append(f"'{name_of(value)}' holds {allowed}, which the layer '{layer.names[0]}' cannot take.")

    def is_outside(index: Expression) -> Expression:
        return converted(call("max", call("less", index, valid.start), call("less", valid.stop - 1, index)), INT64)

    def first_fault(earlier: Expression, has_failed: Expression) -> Expression:
        return call("where", call("less", 0, earlier), earlier, call("mul", has_failed, len(program.index_faults)))

    flags = layer.combined(is_outside, indices, dtype=INT64)
    has_failed = layer.builder.reduced("max", flags, flags.rank, INT64)
    earlier = Tensor((), INT64, Load(program.status, Index.packed(()))) if program.status else filled((), INT64, 0)
    program.status = layer.builder.write(layer.combined(first_fault, earlier, has_failed, dtype=INT64), "status")
