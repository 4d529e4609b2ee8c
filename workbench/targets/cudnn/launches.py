"""How loops are spread over threads, and which of them share a kernel."""

from dataclasses import dataclass, replace
from itertools import groupby
from math import prod

from workbench.codegen.arena import round_up
from workbench.codegen.expressions import Apply, Expression, Load, Number, Position, Select, loads_in, walk
from workbench.codegen.index import Bound
from workbench.codegen.lowering import MOST_ELEMENTS
from workbench.codegen.program import Loop, Program, Step
from workbench.targets.cudnn.rows import Rows

_WARP = 32
_BLOCK = 256
_LARGEST_BLOCK = 1024
_CLUSTER = 8
_WIDEST_WINDOW = 7
# About as many threads as keep a large GPU busy.
_ENOUGH_THREADS = 2**17
# The elements that a single block, or a cluster, gets through in about the time of a launch.
_BLOCK_WORK = 2**15
_CLUSTER_WORK = 2**18


@dataclass(frozen=True)
class Spread:
    """Each thread handles `width` consecutive outputs or else terms, and `team` threads share a reduction."""

    loop: Loop
    width: int
    packs_terms: bool = False
    team: int = 1
    # Where a window slides along the last axis but one, a thread takes this many positions, which share loads.
    positions: int = 1

    @property
    def layers(self) -> tuple[str, ...]:
        return self.loop.layers

    @property
    def outputs(self) -> int:
        """For each thread."""
        return 1 if self.packs_terms else self.width

    @property
    def threads(self) -> int:
        return prod(self.loop.shape) // (self.outputs * self.positions) * self.team

    @property
    def rounds(self) -> int:
        """Of the reduction, for the whole team."""
        terms = prod(self.loop.reduction.extents) if self.loop.reduction else 1
        return terms // self.width if self.packs_terms else terms


@dataclass(frozen=True)
class Launch:
    """One kernel. With several loops, its blocks form a cluster and run them in turn."""

    parts: tuple[Spread | Rows, ...]
    blocks: int
    threads: int

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer for step in self.steps for layer in step.layers))

    @property
    def steps(self) -> list[Loop | Rows]:
        return [part.loop if isinstance(part, Spread) else part for part in self.parts]


def holds_for_pack(bound: Bound, axis: int, width: int) -> bool:
    """Whether a bound is the same for all lanes of a pack."""
    return bound.index.steps[axis] == 0 or (bound.index.moves_in_packs(axis, width) and bound.limit % width == 0)


def is_packed(load: Load, axis: int, width: int) -> bool:
    """Whether one instruction can load all lanes."""
    if load.shift is not None and not _shifts_whole_packs(load.shift, axis, width):
        return False
    return load.index.moves_in_packs(axis, width) and all(holds_for_pack(b, axis, width) for b in load.bounds)


def _shifts_whole_packs(shift: Expression, axis: int, width: int) -> bool:
    """True of a Gather of rows, whose shift is a multiple of their length and the same along each."""
    indices = [part.index for part in walk(shift) if isinstance(part, Load | Position)]
    indices += [bound.index for part in walk(shift) if isinstance(part, Load | Select) for bound in part.bounds]
    return _is_multiple(shift, width) and not any(index.steps[axis] for index in indices)


def _is_multiple(integer: Expression, of: int) -> bool:
    if isinstance(integer, Apply) and integer.function in ("add", "mul"):
        return (all if integer.function == "add" else any)(_is_multiple(part, of) for part in integer.arguments)
    return isinstance(integer, Number) and integer.value % of == 0


def stride_of(load: Load, rank: int) -> int | None:
    """How many taps of the reduction's last axis a step along the loop's last axis but one is worth, if any."""
    pairs = [(index.steps[rank - 2], index.steps[-1]) for index in (load.index, *(b.index for b in load.bounds))]
    strides = (stride for stride in (0, 1, 2) if all(along == stride * tap for along, tap in pairs))
    return next(strides, None) if load.shift is None else None


def spread_of(loop: Loop) -> Spread:
    widest = 8 if any(buffer.dtype.itemsize < 4 for buffer in (*loop.reads, loop.writes)) else 4

    def widths(size: int) -> list[int]:
        return [width for width in (8, 4, 2, 1) if width <= widest and size % width == 0]

    if loop.reduction is None:
        return Spread(loop, widths(loop.shape[-1])[0])

    def widest_along(axis: int, size: int) -> int:
        """0 if some operand is not consecutive along that axis."""
        assert loop.reduction is not None
        moving = [load for load in loads_in(loop.reduction.term) if load.index.steps[axis]]
        return next((w for w in widths(size) if moving and all(is_packed(x, axis, w) for x in moving)), 0)

    extents = loop.reduction.extents
    term_width = widest_along(len(loop.shape) + len(extents) - 1, extents[-1]) if extents[-1] >= 4 else 0
    if term_width:
        spread = Spread(loop, term_width, packs_terms=True)
        # Neighbouring threads read neighbouring terms, so a small team pays even with many outputs.
        most = min(spread.rounds, max(4, _ENOUGH_THREADS // spread.threads), MOST_ELEMENTS // spread.threads)
    else:
        spread = Spread(loop, widest_along(len(loop.shape) - 1, loop.shape[-1]) or 1)
        # A team reads scattered terms, so it is only for loops that would leave most of the GPU idle.
        most = min(spread.rounds // 3, _ENOUGH_THREADS // 4 // spread.threads) if spread.rounds > 9 else 1
    team = 1 << (max(1, min(most, _WARP)).bit_length() - 1)
    return replace(spread, team=team) if team > 1 or spread.packs_terms else _sliding(spread)


def _sliding(spread: Spread) -> Spread:
    loop, rank = spread.loop, len(spread.loop.shape)
    assert loop.reduction is not None
    if rank < 2 or spread.width == 1 or loop.reduction.extents[-1] > _WIDEST_WINDOW:
        return spread
    loads = loads_in(loop.reduction.term)
    strides = {stride_of(load, rank) if is_packed(load, rank - 1, spread.width) else None for load in loads}
    if not any(strides) or any(stride is None or stride >= loop.reduction.extents[-1] for stride in strides):
        return spread
    fitting = (n for n in (4, 7, 5, 3, 2) if loop.shape[-2] % n == 0 and spread.threads // n >= _ENOUGH_THREADS // 4)
    return replace(spread, positions=next(fitting, 1))


def plan_launches(program: Program, has_clusters: bool) -> list[Launch | Step]:
    """The program's steps, with each loop, or each run of small loops, as a Launch."""
    limit = _CLUSTER_WORK if has_clusters else _BLOCK_WORK
    launches: list[Launch | Step] = []
    for small, group in groupby(program.steps, lambda step: isinstance(step, Loop) and step.work <= limit):
        steps = list(group)
        if small and len(steps) > 1:
            launches.append(_chain([spread_of(step) for step in steps if isinstance(step, Loop)]))
        else:
            parts = (spread_of(step) if isinstance(step, Loop) else step for step in steps)
            launches.extend(_single(part) if isinstance(part, Spread | Rows) else part for part in parts)
    return launches


def _single(spread: Spread | Rows) -> Launch:
    # Few threads are dealt out in small blocks, to reach more multiprocessors.
    threads = _BLOCK if spread.threads >= _ENOUGH_THREADS // 4 else _BLOCK // 4
    return Launch((spread,), -(-spread.threads // threads), threads)


def _chain(spreads: list[Spread]) -> Launch:
    blocks = _CLUSTER if any(spread.loop.work > _BLOCK_WORK for spread in spreads) else 1
    threads = -(-max(spread.threads for spread in spreads) // blocks)
    return Launch(tuple(spreads), blocks, min(_LARGEST_BLOCK, round_up(threads, _WARP)))
