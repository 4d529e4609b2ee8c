"""Which loops share a kernel, and how each kernel is launched."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from workbench.compiler.ir.expressions import Buffer, size_of
from workbench.compiler.ir.program import Loop, Program, Step
from workbench.compiler.passes.plan_memory import round_up
from workbench.targets.cudnn.rows import Rows
from workbench.targets.cudnn.spreads import ENOUGH_THREADS, WARP, Spread, spread_of

_BLOCK = 256
_CHAIN_BLOCK = 256
# A large cluster fetches weights sooner, but its kernel is compiled twice: not every GPU can run it.
_CLUSTER, _LARGE_CLUSTER = 8, 16
# The elements that a single block, or a cluster, gets through in about the time of a launch.
_BLOCK_WORK = 2**15
_CLUSTER_WORK = 2**18
# The compiler's time grows faster than a kernel's length.
_LONGEST_CHAIN = 32
_SHARED_BYTES = 32 * 1024
_MESSAGE_BYTES = 16


@dataclass(frozen=True)
class Launch:
    """One kernel. With several loops, its blocks form a cluster and run them in turn."""

    parts: tuple[Spread | Rows, ...]
    blocks: int
    threads: int
    # The results that no other kernel reads, each with its offset in shared memory. Every block has a copy.
    local: Mapping[Buffer, int] = field(default_factory=dict)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer for part in self.parts for layer in part.layers))

    @property
    def steps(self) -> list[Loop | Rows]:
        return [part.loop if isinstance(part, Spread) else part for part in self.parts]

    @property
    def shared_bytes(self) -> int:
        return max((offset + _padded_bytes(buffer) for buffer, offset in self.local.items()), default=_MESSAGE_BYTES)


def plan_launches(program: Program, has_clusters: bool) -> list[Launch | Step]:
    """The program's steps, with each loop, or each run of small loops, as a Launch."""
    limit = _CLUSTER_WORK if has_clusters else _BLOCK_WORK
    readers = Counter(buffer for step in program.steps for buffer in step.reads)
    readers.update(program.results)
    launches: list[Launch | Step] = []
    for small, group in groupby(program.steps, lambda step: isinstance(step, Loop) and step.work <= limit):
        parts = [spread_of(step) if isinstance(step, Loop) else step for step in group]
        if small:
            spreads = [part for part in parts if isinstance(part, Spread)]
            length = _chain_length([spread.loop for spread in spreads])
            runs = [spreads[at : at + length] for at in range(0, len(spreads), length)]
            launches.extend(_chain(run, readers) if len(run) > 1 else _single(run[0]) for run in runs)
        else:
            launches.extend(_single(part) if isinstance(part, Spread | Rows) else part for part in parts)
    return launches


def _chain_length(loops: Sequence[Loop]) -> int:
    """A long run repeats itself, as time steps do. Cut into whole periods, its chains can share one kernel."""
    if len(loops) <= _LONGEST_CHAIN:
        return _LONGEST_CHAIN
    marks = [(loop.layers, loop.shape, loop.work, size_of(loop.element)) for loop in loops]
    periods = range(1, _LONGEST_CHAIN // 2 + 1)
    period = min(periods, key=lambda n: sum(a != b for a, b in zip(marks, marks[n:], strict=False)) + n)
    return periods[-1] // period * period


def _single(part: Spread | Rows) -> Launch:
    # Few threads are dealt out in small blocks, to reach more multiprocessors.
    threads = _BLOCK if part.threads >= ENOUGH_THREADS // 4 else _BLOCK // 4
    return Launch((part,), -(-part.threads // threads), threads)


def _chain(spreads: Sequence[Spread], readers: Mapping[Buffer, int]) -> Launch:
    work = max(spread.loop.work for spread in spreads)
    blocks = _LARGE_CLUSTER if work > _CLUSTER_WORK // 4 else _CLUSTER if work > _BLOCK_WORK else 1
    most = _CHAIN_BLOCK if blocks > 1 else 2 * _CHAIN_BLOCK
    spreads = [_in_chain(spread, blocks * most) for spread in spreads]
    threads = min(most, round_up(-(-max(spread.threads for spread in spreads) // blocks), WARP))
    inside = Counter(buffer for spread in spreads for buffer in spread.loop.reads)
    local, size = {}, 0
    for buffer in (spread.loop.writes for spread in spreads):
        if inside[buffer] == readers[buffer] and size + _padded_bytes(buffer) <= _SHARED_BYTES:
            local[buffer], size = size, size + _padded_bytes(buffer)
    return Launch(tuple(spreads), blocks, threads, local)


def _in_chain(spread: Spread, threads: int) -> Spread:
    """With teams small enough for one turn. A block sends its results in one piece, so they are written in order."""
    spread = replace(spread, positions=1, across=None)
    while spread.team > 1 and spread.threads > threads:
        spread = replace(spread, team=spread.team // 2)
    return spread


def _padded_bytes(buffer: Buffer) -> int:
    return round_up(buffer.size_bytes, _MESSAGE_BYTES)
