"""Where an engine's tensors lie. Its batch sizes share the arena, and the places of their ports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Operation, Program
from workbench.compiler.passes.plan_memory import Placement, plan_arena, round_up
from workbench.targets.cudnn.branches import Uses, branch_spans
from workbench.targets.cudnn.launches import Launch

# cudaMalloc's own, which suits every kernel.
ALIGNMENT = 256


@dataclass(frozen=True)
class _Reading(Operation):
    """It only keeps buffers alive."""

    writes: Buffer
    reads: tuple[Buffer, ...] = ()
    layers: tuple[str, ...] = ()


def shared_arena(programs: Sequence[Program], launches: Sequence[Sequence[Launch | Operation]]) -> Placement:
    """The ports come first, each with room for the largest batch."""
    offsets: dict[Buffer, int] = {}
    start = 0
    for ports in zip(*((*program.inputs, *program.outputs) for program in programs), strict=True):
        offsets |= {port.buffer: start for port in ports}
        start += round_up(max(port.buffer.size_bytes for port in ports), ALIGNMENT)
    placements = [
        plan_arena(replace(program, operations=_with_lifetimes(program, own)), ALIGNMENT, with_ports=False)
        for program, own in zip(programs, launches, strict=True)
    ]
    offsets |= {buffer: start + offset for found in placements for buffer, offset in found.offsets.items()}
    return Placement(offsets, start + max(found.size_bytes for found in placements))


def _with_lifetimes(program: Program, steps: Sequence[Launch | Operation]) -> list[Operation]:
    """The steps' operations. What a branch uses is kept for as long as the branch may run."""
    before, after = ([list[Operation]() for _ in steps] for _ in range(2))
    for at, span in branch_spans(program, steps).items():
        uses = Uses.of(steps[at])
        before[span[0]].append(_Reading(uses.writes[0], uses.writes))
        after[span[-1]].append(_Reading(uses.writes[0], uses.reads + uses.writes))
    return [each for at, step in enumerate(steps) for each in (*before[at], *_repeatable([step]), *after[at])]


def _repeatable(steps: Sequence[Launch | Operation]) -> list[Operation]:
    """Their operations, with a chain's inputs kept to its end. It is timed by running it again and again."""
    operations: list[Operation] = []
    for step in steps:
        own: Sequence[Operation] = step.operations if isinstance(step, Launch) else [step]
        inputs = {buffer for each in own for buffer in each.reads} - {each.writes for each in own}
        operations += [*own, _Reading(own[-1].writes, tuple(inputs))] if len(own) > 1 else own
    return operations
