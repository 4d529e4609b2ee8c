"""Where an engine's tensors and weights lie. Its batch sizes share both, and the places of their ports."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Program, Step
from workbench.compiler.passes.plan_memory import Placement, plan_arena, round_up
from workbench.targets.cudnn.launches import Launch

# cudaMalloc's own, which suits every kernel.
ALIGNMENT = 256


@dataclass(frozen=True)
class _Reading:
    """A step that only keeps buffers alive."""

    reads: tuple[Buffer, ...]
    writes: Buffer
    layers: tuple[str, ...] = ()
    may_overwrite: None = None


def shared_arena(programs: Sequence[Program], launches: Sequence[Sequence[Launch | Step]]) -> Placement:
    """The ports come first, each with room for the largest batch."""
    offsets: dict[Buffer, int] = {}
    start = 0
    for ports in zip(*((*program.inputs, *program.outputs) for program in programs), strict=True):
        offsets |= {port.buffer: start for port in ports}
        start += round_up(max(port.buffer.size_bytes for port in ports), ALIGNMENT)
    placements = [
        plan_arena(replace(program, steps=_repeatable(own)), ALIGNMENT, with_ports=False)
        for program, own in zip(programs, launches, strict=True)
    ]
    offsets |= {buffer: start + offset for found in placements for buffer, offset in found.offsets.items()}
    return Placement(offsets, start + max(found.size_bytes for found in placements))


def _repeatable(launches: Sequence[Launch | Step]) -> list[Step]:
    """The steps, with a chain's inputs kept to its end. It is timed by running it again and again."""
    steps: list[Step] = []
    for launch in launches:
        own: Sequence[Step] = launch.steps if isinstance(launch, Launch) else [launch]
        inputs = {buffer for step in own for buffer in step.reads} - {step.writes for step in own}
        steps += [*own, _Reading(tuple(inputs), own[-1].writes)] if len(own) > 1 else own
    return steps


def shared_weights(programs: Sequence[Program]) -> Placement:
    """In the order of their first use. Arrays of the same bytes are stored once."""
    offsets: dict[Buffer, int] = {}
    places: dict[bytes, int] = {}
    size = 0
    for buffer in (buffer for program in programs for step in program.operations for buffer in step.reads):
        if buffer.data is not None and buffer not in offsets:
            content = hashlib.sha256(np.ascontiguousarray(buffer.data).reshape(-1).view(np.uint8).data).digest()
            if content not in places:
                places[content], size = size, size + round_up(buffer.size_bytes, ALIGNMENT)
            offsets[buffer] = places[content]
    return Placement(offsets, size)
