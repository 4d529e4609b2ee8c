"""Memory planning: one arena for all tensors, in which those that are never needed at the same time share their place.

    a = f(x);  b = g(a);  c = h(b)    `a` is dead once `b` exists, so `c` can lie where `a` did

Each target plans when its launches are final, since a launch can keep a tensor alive for longer than its operations do.
"""

from dataclasses import dataclass

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Program
from workbench.compiler.lifetimes import lifetimes as ranges_of


@dataclass(frozen=True)
class Placement:
    offsets: dict[Buffer, int]
    size_bytes: int


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def lifetimes(program: Program) -> dict[Buffer, range]:
    """The operations during which each buffer holds its value. Inputs and outputs keep theirs between runs."""
    uses = ((*operation.reads, *operation.results) for operation in program.operations)
    wholes = {part: whole for part, (whole, _) in program.parts.items()}
    spans = ranges_of((wholes.get(buffer, buffer) for buffer in each if buffer.data is None) for each in uses)
    for buffer in (
        *(port.buffer for port in program.inputs),
        *program.results,
        *(program.state.held if program.state else ()),
    ):
        spans[buffer] = range(len(program.operations) + 1)
    return spans


def plan_arena(program: Program, alignment: int, with_ports: bool = True) -> Placement:
    """Place the largest buffers first, each in the lowest gap that is free for all of its life.

    Without ports, the inputs and outputs get no place: they stay in the caller's memory.
    """
    spans = lifetimes(program)
    hosts = _overwritten(program, spans)
    for port in () if with_ports else (*program.inputs, *program.outputs):
        del spans[port.buffer]
    for guest, host in hosts.items():
        spans[host] = range(spans[host].start, spans.pop(guest).stop)
    offsets: dict[Buffer, int] = {}
    # For each buffer so far, the range of its bytes and that of its operations.
    placed: list[tuple[int, int, int, int]] = []
    for buffer in sorted(spans, key=lambda buffer: -buffer.size_bytes):
        birth, death, size, offset = spans[buffer].start, spans[buffer].stop, round_up(buffer.size_bytes, alignment), 0
        for start, end in sorted(
            [(start, end) for start, end, first, last in placed if first < death and birth < last]
        ):
            if offset + size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
        placed.append((offset, offset + size, birth, death))
    offsets |= {guest: offsets[host] for guest, host in hosts.items()}
    offsets |= {part: offsets[whole] + start * whole.dtype.itemsize for part, (whole, start) in program.parts.items()}
    return Placement(offsets, max((end for _, end, _, _ in placed), default=0))


def _overwritten(program: Program, spans: dict[Buffer, range]) -> dict[Buffer, Buffer]:
    """For each result that takes the place of an operand which dies with its operation, the first to lie there."""
    fixed = {*(port.buffer for port in (*program.inputs, *program.outputs)), *program.parts}
    hosts: dict[Buffer, Buffer] = {}
    for position, operation in enumerate(program.operations):
        operand = operation.may_overwrite
        if operand and fixed.isdisjoint((operand, operation.writes)) and spans[operand].stop == position + 1:
            hosts[operation.writes] = hosts.get(operand, operand)
    return hosts
