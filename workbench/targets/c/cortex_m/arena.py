"""Planning an arena for little RAM, in which a step's result may overlap the operand that it uses up.

A convolution writes its pixels in order, and by then has no more use for most of the input before them. So its output
need only start a few rows ahead of its input:

    apart         [ input ][ output ]
    overlapping   [ output ]
                    [ input ]

Such a step says how far ahead, in `leads`. The buffers are placed one by one, each as low as those before allow. That
is tried in a few orders, and the smallest arena is kept.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Program
from workbench.compiler.passes.plan_memory import Placement, lifetimes, plan_arena, round_up
from workbench.targets.c.functions import KernelCall


@dataclass(frozen=True, eq=False)
class OverlappingCall(KernelCall):
    # By operand, the bytes by which the result must start before it if the two overlap.
    leads: Mapping[Buffer, int] = field(default_factory=dict)


def plan_small_arena(program: Program, alignment: int) -> Placement:
    """The inputs and outputs stay in the caller's memory."""
    apart = plan_arena(program, alignment, with_ports=False)
    spans = {buffer: span for buffer, span in lifetimes(program).items() if buffer in apart.offsets}
    leads = {
        (call.writes, operand): round_up(lead, alignment)
        for position, call in enumerate(program.operations)
        if isinstance(call, OverlappingCall) and call.writes in spans and spans[call.writes].start == position
        for operand, lead in call.leads.items()
        if operand in spans and spans[operand].stop == position + 1
    }
    scratches = {call.scratch for call in program.operations if isinstance(call, KernelCall)}
    orders = (
        sorted(spans, key=lambda x: (-x.size_bytes, -spans[x].start)),
        sorted(spans, key=lambda x: (x in scratches, -spans[x].start)),
        sorted(spans, key=lambda x: (x in scratches, -spans[x].stop)),
        sorted(spans, key=lambda x: (x in scratches, -len(spans[x]) * x.size_bytes, -spans[x].start)),
    )
    best = min((apart, *(_placed(order, spans, leads, alignment) for order in orders)), key=lambda x: x.size_bytes)
    parts = {part: best.offsets[whole] + start * whole.dtype.itemsize for part, (whole, start) in program.parts.items()}
    return Placement(best.offsets | parts, best.size_bytes)


def _placed(
    order: Iterable[Buffer], spans: Mapping[Buffer, range], leads: Mapping[tuple[Buffer, Buffer], int], alignment: int
) -> Placement:
    offsets: dict[Buffer, int] = {}
    sizes = {buffer: round_up(buffer.size_bytes, alignment) for buffer in spans}
    for buffer in order:
        span, size, offset = spans[buffer], sizes[buffer], 0
        # It cannot start strictly between any such pair of offsets.
        barred = [
            (at - min(size, leads.get((buffer, x), size)), at + min(sizes[x], leads.get((x, buffer), sizes[x])))
            for x, at in offsets.items()
            if spans[x].start < span.stop and span.start < spans[x].stop
        ]
        for after, before in sorted(barred):
            if offset <= after:
                break
            offset = max(offset, before)
        offsets[buffer] = offset
    return Placement(offsets, max((offset + sizes[buffer] for buffer, offset in offsets.items()), default=0))
