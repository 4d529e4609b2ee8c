"""How a loop is spread over threads."""

from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.expressions import Apply, Expression, Load, Number, Position, Select, loads_in, walk
from workbench.compiler.ir.index import Bound
from workbench.compiler.ir.program import Loop
from workbench.compiler.lower.lowering import MOST_ELEMENTS

WARP = 32
# In elements.
WIDEST_PACK = 8
# About as many threads as keep a large GPU busy.
ENOUGH_THREADS = 2**17
# The least that memory is read or written in.
SECTOR_BYTES = 32
_WIDEST_WINDOW = 7


@dataclass(frozen=True)
class Spread:
    """Each thread handles `width` consecutive outputs or else terms, and `team` threads share a reduction."""

    loop: Loop
    width: int
    packs_terms: bool = False
    team: int = 1
    # Where a window slides along the last axis but one, a thread takes this many positions, which share loads.
    positions: int = 1
    # In a transposition, the axis that neighbouring threads run along in place of the last.
    across: int | None = None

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
    widest = WIDEST_PACK if any(buffer.dtype.itemsize < 4 for buffer in (*loop.reads, loop.writes)) else 4

    def widths(size: int) -> list[int]:
        return [width for width in (8, 4, 2, 1) if width <= widest and size % width == 0]

    if loop.reduction is None:
        width = widths(loop.shape[-1])[0]
        return Spread(loop, width, across=_transposed_axis(loop, width))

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
        most = min(spread.rounds, max(4, ENOUGH_THREADS // spread.threads), MOST_ELEMENTS // spread.threads)
    else:
        spread = Spread(loop, widest_along(len(loop.shape) - 1, loop.shape[-1]) or 1)
        # A team reads scattered terms, so it is only for loops that would leave most of the GPU idle.
        most = min(spread.rounds // 3, ENOUGH_THREADS // 4 // spread.threads) if spread.rounds > 9 else 1
    team = 1 << (max(1, min(most, WARP)).bit_length() - 1)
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
    fitting = (n for n in (4, 7, 5, 3, 2) if loop.shape[-2] % n == 0 and spread.threads // n >= ENOUGH_THREADS // 4)
    return replace(spread, positions=next(fitting, 1))


def _transposed_axis(loop: Loop, width: int) -> int | None:
    """The axis along which the largest operand is consecutive, if a sector of it holds few of the last axis."""
    loads = [load for load in loop.loads if load.buffer.data is None and load.shift is None]
    if not loads or loop.writes.count < ENOUGH_THREADS or loop.shape[-1] * loop.writes.dtype.itemsize <= SECTOR_BYTES:
        return None
    largest = max(loads, key=lambda load: load.buffer.count)
    *others, last = largest.index.steps
    is_scattered = abs(last) * largest.buffer.dtype.itemsize * width > 2 * SECTOR_BYTES
    return others.index(1) if is_scattered and 1 in others else None
