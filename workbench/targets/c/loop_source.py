"""A loop as the body of a C function: on vectors across its outputs or along its reduction where it can be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.expressions import (
    BOOL,
    FLOAT32,
    Apply,
    Buffer,
    Expression,
    Load,
    loads_in,
    rewritten,
    walk,
)
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop
from workbench.compiler.render.dialect import index_text
from workbench.targets.c.levels import UINT8
from workbench.targets.c.pieces import Piece, pieces_of
from workbench.targets.c.scalars import Scalars, as_stored, c_type
from workbench.targets.c.statements import MOST_UNROLLED, block, each_way, loop
from workbench.targets.c.totals import LEAST_TERMS_A_WAY, MOST_WAYS, Mode, Totals
from workbench.targets.c.vectors import SLOW_AS_SCALARS, Vectors, is_vectorizable

# Handing a step to other threads takes about as long as this many elements.
_LEAST_SHARED_WORK = 2**15


@dataclass(frozen=True)
class LoopSource:
    """Offsets are in the pointers, so that loops over other parts of their tensors have the same text."""

    parameters: tuple[str, ...]
    lines: tuple[str, ...]
    # What each pointer after the first points to: a buffer, and an element of it.
    operands: tuple[tuple[Buffer, int], ...]
    parts: int
    uses_vectors: bool


def loop_source(step: Loop, lanes: int, threads: int) -> LoopSource:
    pieces = pieces_of(step)
    loads = [load for piece in pieces for part in _expressions(piece) for load in loads_in(part)]
    starts: dict[Buffer, int] = {}
    for load in loads:
        start = 0 if load.bounds or load.shift else min(load.index.offset, load.buffer.count - 1)
        starts[load.buffer] = min(start, starts.get(load.buffer, start))
    pointers = {buffer: f"{'x' if buffer.data is None else 'w'}{number}" for number, buffer in enumerate(starts)}
    parts = max(1, min(threads, step.work // _LEAST_SHARED_WORK))
    writers = [_Writer(_rebased(piece, starts), step.writes, pointers, lanes, parts) for piece in pieces]
    parameters = (
        f"{c_type(step.writes.dtype)} *WB_RESTRICT y",
        *(f"const {c_type(buffer.dtype)} *WB_RESTRICT {name}" for buffer, name in pointers.items()),
        *(["int part"] if parts > 1 else []),
    )
    lines = tuple(line for writer in writers for line in writer.lines())
    return LoopSource(parameters, lines, tuple(starts.items()), parts, any(w.mode != "scalar" for w in writers))


def _expressions(piece: Piece) -> list[Expression]:
    return [piece.reduction.term, piece.element] if piece.reduction else [piece.element]


def _rebased(piece: Piece, starts: Mapping[Buffer, int]) -> Piece:
    def rebase(part: Expression) -> Expression:
        if not isinstance(part, Load):
            return part
        return replace(part, index=Index(part.index.steps, part.index.offset - starts[part.buffer]))

    reduction = replace(piece.reduction, term=rewritten(piece.reduction.term, rebase)) if piece.reduction else None
    return replace(piece, element=rewritten(piece.element, rebase), reduction=reduction)


class _Writer:
    def __init__(self, piece: Piece, writes: Buffer, pointers: Mapping[Buffer, str], lanes: int, parts: int) -> None:
        self._piece, self._dtype, self._pointers, self._lanes, self._parts = piece, writes.dtype, pointers, lanes, parts
        self._outer = [f"i{axis}" for axis in range(len(piece.shape))]
        # Only the rounding of QuantizeLinear ends so, and its floats are whole numbers that fit a byte.
        element = piece.element
        rounds = self._dtype == UINT8 and isinstance(element, Apply) and element.function == "to_int64"
        self._as_floats = element.arguments[0] if rounds and isinstance(element, Apply) else element
        self.mode = self._mode()
        self._is_large = prod(piece.shape) >= _LEAST_SHARED_WORK

    def _mode(self) -> Mode:
        piece, reduction, last = self._piece, self._piece.reduction, len(self._outer) - 1

        def steps(axis: int, *expressions: Expression) -> set[int]:
            return {load.index.steps[axis] for part in expressions for load in loads_in(part)} - {0}

        functions = {part.function for whole in _expressions(piece) for part in walk(whole) if isinstance(part, Apply)}
        across = self._dtype in (FLOAT32, UINT8, BOOL) and is_vectorizable(self._as_floats, last)
        across = across and (reduction is None or is_vectorizable(reduction.term, last))
        across = across and piece.shape[-1] >= (2 if functions & SLOW_AS_SCALARS else 4)
        if reduction is None:
            return "outputs" if across and (functions or steps(last, piece.element) <= {1}) else "scalar"
        if across and steps(last, reduction.term) <= {1}:
            return "outputs"
        innermost = last + len(reduction.extents)
        if (
            reduction.extents[-1] >= 4
            and steps(innermost, reduction.term) == {1}
            and is_vectorizable(reduction.term, innermost)
        ):
            return "terms"
        return "outputs" if across else "scalar"

    def lines(self) -> list[str]:
        shape, last = self._piece.shape, len(self._outer) - 1
        shared = next((axis for axis, size in enumerate(shape) if size >= 2 * self._parts), last)
        shared = shared if self._parts > 1 else -1
        width = self._lanes * self._ways() if self.mode == "outputs" else 1
        whole = shape[last] // width * width
        lines = self._sweep(last, whole, width, self._output(width), shared == last) if whole else []
        if whole < shape[last]:
            rest = loop(self._outer[last], whole, shape[last], width, self._output(shape[last] - whole))
            lines += block("if (part == 0)", rest) if shared == last else rest
        for axis in reversed(range(last)):
            lines = self._sweep(axis, shape[axis], 1, lines, shared == axis)
        return lines

    def _ways(self) -> int:
        """How many vectors of outputs are reduced side by side."""
        reduction, size = self._piece.reduction, self._piece.shape[-1]
        if reduction is None or prod(reduction.extents) < MOST_WAYS * LEAST_TERMS_A_WAY:
            return 1
        return next((ways for ways in range(MOST_WAYS, 1, -1) if size % (ways * self._lanes) == 0), 1)

    def _sweep(self, axis: int, size: int, width: int, body: list[str], is_shared: bool) -> list[str]:
        if is_shared:
            times = f" * {width}" if width > 1 else ""
            start, end = (f"WB_SHARE({size // width}, {part}, {self._parts}){times}" for part in ("part", "part + 1"))
            return loop(self._outer[axis], start, end, width, body)
        is_innermost = axis == len(self._outer) - 1 and self._piece.reduction is None
        return loop(self._outer[axis], 0, size, width, body, self._is_large and is_innermost and size <= MOST_UNROLLED)

    def _output(self, count: int) -> list[str]:
        """Computes and stores that many neighbouring elements."""
        piece, outer, is_across = self._piece, self._outer, self.mode == "outputs"
        ways, lanes = -(-count // self._lanes), min(count, self._lanes) if is_across else self._lanes
        if ways > 1:
            outer = [*outer[:-1], f"({outer[-1]} + way * {lanes})"]
        lines = []
        if piece.reduction:
            unrolls = self._is_large and prod(piece.reduction.extents) <= MOST_UNROLLED
            lines = Totals(piece.reduction, self.mode, self._pointers, outer, lanes, ways).lines(unrolls)
        scalars, place = Scalars(self._pointers, outer, "total"), f"y[{index_text(piece.place, outer)}]"
        if is_across:
            value = Vectors(scalars, len(outer) - 1, lanes, "total[way]" if ways > 1 else "total[0]").value(
                self._as_floats
            )
            put = (
                f"wb_put(&{place}, {value}"
                if self._dtype == FLOAT32
                else f"wb_put_bytes(&{place}, wb_to_integer({value})"
            )
            store = f"{put}, {lanes});"
        else:
            store = f"{place} = {as_stored(scalars.value(piece.element), self._dtype)};"
        return lines + (each_way(ways, [*scalars.statements, store]) if ways > 1 else [*scalars.statements, store])
