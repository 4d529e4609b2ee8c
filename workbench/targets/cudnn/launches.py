"""Which loops share a kernel, and how each kernel is launched."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from workbench.compiler.ir.expressions import Buffer, size_of
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.passes.plan_memory import round_up
from workbench.compiler.schedule.gpu import SUBGROUP_SIZE, ThreadMapping, map_threads, workgroup_size
from workbench.network.shapes.extents import maximum
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.selection import BlockKernel

_CHAIN_BLOCK = 256
# A large cluster fetches weights sooner, but its kernel is compiled twice: not every GPU can run it.
_CLUSTER, _LARGE_CLUSTER = 8, 16
# The elements that a single block, or a cluster, gets through in about the time of a launch.
_BLOCK_WORK = 2**15
_CLUSTER_WORK = 2**18
# The compiler's time grows faster than a kernel's length.
_LONGEST_CHAIN = 32
_SHARED_BYTES = 32 * 1024
_MESSAGE_BYTES = _STORE_BYTES = 16


@dataclass(frozen=True)
class Launch:
    """One kernel. With several loops, its blocks form a cluster and run them in turn."""

    parts: tuple[ThreadMapping | RowNorm | BlockKernel, ...]
    blocks: int
    threads: int
    # The results that no other kernel reads, each with its offset in shared memory. Every block has a copy.
    local: Mapping[Buffer, int] = field(default_factory=dict)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer for part in self.parts for layer in part.layers))

    @property
    def operations(self) -> list[Loop | RowNorm | BlockKernel]:
        return [part.loop if isinstance(part, ThreadMapping) else part for part in self.parts]

    @property
    def shared_bytes(self) -> int:
        return max((offset + _padded_bytes(buffer) for buffer, offset in self.local.items()), default=_MESSAGE_BYTES)


def plan_launches(program: Program, has_clusters: bool) -> list[Launch | Operation]:
    """The steps of the engine: the runtime's operations, and a Launch for each loop or each run of small loops."""
    limit = _CLUSTER_WORK if has_clusters else _BLOCK_WORK
    readers = program.count_readers()
    launches: list[Launch | Operation] = []

    def kind_of(each: Operation) -> tuple[bool, bool]:
        """State is renewed in a kernel of its own, since a chain's loops wait only for what they read."""
        return isinstance(each, Loop) and each.work <= limit and not each.has_symbols, each.writes in program.kept

    for (small, _), group in groupby(program.operations, kind_of):
        parts = [map_threads(each) if isinstance(each, Loop) else each for each in group]
        if small:
            mappings = [part for part in parts if isinstance(part, ThreadMapping)]
            length = _chain_length([mapping.loop for mapping in mappings])
            runs = [mappings[at : at + length] for at in range(0, len(mappings), length)]
            launches.extend(_chain(run, readers) if len(run) > 1 else _single(run[0]) for run in runs)
        else:
            generated = ThreadMapping | RowNorm | BlockKernel
            launches.extend(_single(part) if isinstance(part, generated) else part for part in parts)
    return launches


def _chain_length(loops: Sequence[Loop]) -> int:
    """A long run repeats itself, as time steps do. Cut into whole periods, its chains can share one kernel."""
    if len(loops) <= _LONGEST_CHAIN:
        return _LONGEST_CHAIN
    marks = [(loop.layers, loop.shape, loop.work, size_of(loop.element)) for loop in loops]
    periods = range(1, _LONGEST_CHAIN // 2 + 1)
    period = min(periods, key=lambda n: sum(a != b for a, b in zip(marks, marks[n:], strict=False)) + n)
    return periods[-1] // period * period


def _single(part: ThreadMapping | RowNorm | BlockKernel) -> Launch:
    if isinstance(part, ThreadMapping) and part.transposed_axis is not None:
        # A longer vector takes two stores, each of which would fill only half of its sector.
        part = replace(part, width=min(part.width, _STORE_BYTES // part.loop.writes.dtype.itemsize))
    threads = part.block_threads if isinstance(part, BlockKernel) else workgroup_size(part.threads)
    return Launch((part,), maximum((part.threads + threads - 1) // threads, 1), threads)


def _chain(mappings: Sequence[ThreadMapping], readers: Mapping[Buffer, int]) -> Launch:
    work = max(mapping.loop.work for mapping in mappings)
    blocks = _LARGE_CLUSTER if work > _CLUSTER_WORK // 4 else _CLUSTER if work > _BLOCK_WORK else 1
    most = _CHAIN_BLOCK if blocks > 1 else 2 * _CHAIN_BLOCK
    mappings = [_in_chain(mapping, blocks * most) for mapping in mappings]
    threads = min(most, round_up(-(-max(mapping.threads for mapping in mappings) // blocks), SUBGROUP_SIZE))
    inside = Counter(buffer for mapping in mappings for buffer in mapping.loop.reads)
    local, size = {}, 0
    for buffer in (mapping.loop.writes for mapping in mappings):
        if inside[buffer] == readers[buffer] and size + _padded_bytes(buffer) <= _SHARED_BYTES:
            local[buffer], size = size, size + _padded_bytes(buffer)
    return Launch(tuple(mappings), blocks, threads, local)


def _in_chain(mapping: ThreadMapping, threads: int) -> ThreadMapping:
    """With subgroups small enough for one turn. A block sends its results in one piece, so they are in order."""
    mapping = replace(mapping, positions=1, transposed_axis=None)
    while mapping.subgroup > 1 and mapping.threads > threads:
        mapping = replace(mapping, subgroup=mapping.subgroup // 2)
    return mapping


def _padded_bytes(buffer: Buffer) -> int:
    return round_up(buffer.size_bytes, _MESSAGE_BYTES)
