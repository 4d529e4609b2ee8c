"""Which steps may run at the same time, as the heads of a detector may beside its neck.

At a small batch most kernels leave the GPU half idle. The longest path through the steps is the trunk, and any other
path of several steps is a branch. A branch may run at any time between the steps of the trunk that it leaves and joins,
so its tensors keep their places in the arena for all that time.

The order that steps must keep is then read from those places, so it is right whatever the memory plan is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Operation, Program
from workbench.network.shapes.extents import is_open
from workbench.targets.cudnn.launches import Launch
from workbench.targets.cudnn.recurrence import Recurrence

Step = Launch | Operation
# Leaving the trunk and joining it again costs about as much as a short kernel does.
_SHORTEST_BRANCH = 3
# Every pair of steps is compared.
_MOST_STEPS = 600


@dataclass(frozen=True)
class Uses:
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]

    @classmethod
    def of(cls, step: Step) -> "Uses":
        own: Sequence[Operation] = step.operations if isinstance(step, Launch) else [step]
        reads = (buffer for each in own for buffer in each.reads if buffer.data is None)
        return cls(tuple(reads), tuple(buffer for each in own for buffer in each.results))


def branch_spans(program: Program, steps: Sequence[Step]) -> dict[int, range]:
    """For each step of a branch, the steps that it may run beside. Empty if the network has no branch."""
    # The blocks of a recurrent layer wait for each other, so it has the GPU to itself.
    if len(steps) > _MOST_STEPS or any(isinstance(step, Recurrence) for step in steps):
        return {}
    if any(is_open(start) for _, start in program.parts.values()):
        return {}
    sources, depths = _sources(program, steps), list[int]()
    for own in sources:
        depths.append(1 + max((depths[other] for other in own), default=0))
    trunk = [max(range(len(steps)), key=depths.__getitem__)] if steps else []
    while trunk and sources[trunk[-1]]:
        trunk.append(max(sources[trunk[-1]], key=lambda other: (depths[other], other)))
    others = sorted(set(range(len(steps))) - set(trunk))
    # For each of those: its first and last step, and how many of them lie on its longest path before and after it.
    first, last = dict.fromkeys(others, 0), dict.fromkeys(others, len(steps) - 1)
    before, after = dict.fromkeys(others, 0), dict.fromkeys(others, 0)
    for at in others:
        first[at] = max((first.get(other, other + 1) for other in sources[at]), default=0)
        before[at] = max((before[other] + 1 for other in sources[at] if other in before), default=0)
    for at in reversed(range(len(steps))):
        for other in (other for other in sources[at] if other in last):
            last[other] = min(last[other], last.get(at, at - 1))
            after[other] = max(after[other], after.get(at, -1) + 1)
    return {at: range(first[at], last[at] + 1) for at in others if before[at] + 1 + after[at] >= _SHORTEST_BRANCH}


def edges_of(program: Program, steps: Sequence[Step], offsets: Mapping[Buffer, int]) -> list[tuple[int, int]]:
    """Pairs of steps, of which the second waits for the first. Empty if each is to wait for the one before it."""
    if not branch_spans(program, steps):
        return []

    def overlap(some: tuple[Buffer, ...], others: tuple[Buffer, ...]) -> bool:
        return any(
            offsets[a] < offsets[b] + b.size_bytes and offsets[b] < offsets[a] + a.size_bytes
            for a in some
            for b in others
            if not _are_side_by_side(program, a, b)
        )

    uses, edges, ancestors = [Uses.of(step) for step in steps], [], list[set[int]]()
    for at, own in enumerate(uses):
        ancestors.append(set())
        for earlier in reversed(range(at)):
            other = uses[earlier]
            if earlier in ancestors[at]:
                continue
            if overlap(other.writes, own.reads + own.writes) or overlap(other.reads, own.writes):
                edges.append((earlier, at))
                ancestors[at] |= {earlier, *ancestors[earlier]}
    return edges


def _are_side_by_side(program: Program, a: Buffer, b: Buffer) -> bool:
    """Two parts of one concatenation share a stretch of memory, and no byte of it."""
    if a is b or a not in program.parts or b not in program.parts:
        return False
    return program.parts[a][0] is program.parts[b][0]


def _sources(program: Program, steps: Sequence[Step]) -> list[set[int]]:
    """For each step, those whose results it reads."""
    writers: dict[Buffer, list[int]] = {}
    sources = []
    for at, uses in enumerate(map(Uses.of, steps)):
        sources.append({writer for buffer in uses.reads for writer in writers.get(buffer, ())})
        for buffer in _with_wholes(program, uses.writes):
            writers.setdefault(buffer, []).append(at)
    return sources


def _with_wholes(program: Program, buffers: tuple[Buffer, ...]) -> Iterator[Buffer]:
    yield from buffers
    yield from (program.parts[buffer][0] for buffer in buffers if buffer in program.parts)
