"""Reporting an index that is out of range while the network runs, such as a token id beyond its table.

No loop can stop a run, so a lookup clamps its indices to stay within its data, and a check beside it notes the fault.
The checks share one integer, `Program.status`: 0, or the number of the first that failed. The target reads it after the
last operation, and gives an error in place of the outputs. A network that computes no index has no status.
"""

from functools import partial
from typing import NamedTuple

from workbench.compiler.ir.builder import Scope, Unsupported
from workbench.compiler.ir.expressions import BOOL, INT64, Expression, Load, call, converted
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor, filled
from workbench.compiler.lower.layer import Layer
from workbench.network.graph import name_of, operand
from workbench.network.shapes.extents import is_open


class Span(NamedTuple):
    """As a range, whose ends can be extents."""

    start: int
    stop: int


def check_range(layer: Layer, position: int, indices: Tensor, valid: range | Span, kind: str = "an index") -> None:
    """Have a run fail unless `indices`, which are all or part of the layer's input at `position`, are all `valid`."""
    value = operand(layer.node, position)
    assert value is not None
    is_fixed = not is_open(valid.start, valid.stop)
    allowed = f"{kind} outside " + (f"{valid.start} to {valid.stop - 1}" if is_fixed else "its axis")
    if is_fixed and (known := indices.constant) is not None:
        if known.min() < valid.start or known.max() >= valid.stop:
            raise Unsupported(f"Its input '{name_of(value)}' holds {allowed}.")
        return

    def is_outside(index: Expression) -> Expression:
        return call("max", call("less", index, valid.start), call("less", valid.stop - 1, index))

    fault = f"'{name_of(value)}' holds {allowed}, which the layer '{layer.names[0]}' cannot take."
    fail_if(layer, layer.combined(is_outside, indices, dtype=BOOL), fault)


def fail_if(scope: Scope, conditions: Tensor, fault: str) -> None:
    """Have a run fail with this sentence if any of the truth values holds."""
    program = scope.builder.program
    program.index_faults.append(fault)
    flags = scope.combined(partial(converted, kind=INT64), conditions, dtype=INT64)
    has_failed = scope.builder.reduced("max", flags, flags.rank, INT64)
    add_status(
        scope, scope.combined(lambda flag: call("mul", flag, len(program.index_faults)), has_failed, dtype=INT64)
    )


def status_of(program: Program) -> Tensor:
    return Tensor((), INT64, Load(program.status, Index.packed(()))) if program.status else filled((), INT64, 0)


def first_fault(scope: Scope, earlier: Tensor, later: Tensor) -> Tensor:
    return scope.combined(lambda a, b: call("where", call("less", 0, a), a, b), earlier, later, dtype=INT64)


def add_status(scope: Scope, status: Tensor) -> None:
    program = scope.builder.program
    program.status = scope.builder.write(first_fault(scope, status_of(program), status), "status")
