"""A loop as the body of a C function: on vectors across its outputs or along its reduction where it can be."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

from workbench.codegen.dialect import KIND_NAMES, STARTING_TOTALS, index_text, literal
from workbench.codegen.expressions import (
    BOOL,
    FLOAT32,
    Apply,
    Buffer,
    Expression,
    Load,
    kind_of,
    loads_in,
    rewritten,
    walk,
)
from workbench.codegen.index import Index
from workbench.codegen.program import Loop, Reduction
from workbench.targets.c.levels import UINT8
from workbench.targets.c.pieces import Piece, pieces_of
from workbench.targets.c.scalars import Scalars, as_stored, c_type
from workbench.targets.c.vectors import SLOW_AS_SCALARS, Vectors, is_vectorizable

Mode = Literal["scalar", "outputs", "terms"]
# Handing a step to other threads takes about as long as this many elements.
_LEAST_SHARED_WORK = 2**15
# A longer sum is taken in blocks, so that small terms are not lost on a large total.
_LONGEST_SUM = 512
# Scalar sums keep this many totals, so that one addition need not wait for the one before.
_SCALAR_TOTALS = 4


@dataclass(frozen=True)
class LoopSource:
    """Offsets are in the pointers, so that loops over other parts of their tensors have the same text."""

    parameters: tuple[str, ...]
    lines: tuple[str, ...]
    # What each pointer after the first points to: a buffer, and an element of it.
    operands: tuple[tuple[Buffer, int], ...]
    parts: int
    uses_vectors: bool


def loop_source(loop: Loop, lanes: int, threads: int) -> LoopSource:
    pieces = pieces_of(loop)
    loads = [load for piece in pieces for part in _expressions(piece) for load in loads_in(part)]
    starts: dict[Buffer, int] = {}
    for load in loads:
        start = 0 if load.bounds or load.shift else min(load.index.offset, load.buffer.count - 1)
        starts[load.buffer] = min(start, starts.get(load.buffer, start))
    pointers = {buffer: f"{'x' if buffer.data is None else 'w'}{number}" for number, buffer in enumerate(starts)}
    parts = max(1, min(threads, loop.work // _LEAST_SHARED_WORK))
    writers = [_Writer(_rebased(piece, starts), loop.writes, pointers, lanes, parts) for piece in pieces]
    parameters = (
        f"{c_type(loop.writes.dtype)} *WB_RESTRICT y",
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


def _block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in body), "}"]


def _for(name: str, start: object, end: object, step: int, body: Iterable[str]) -> list[str]:
    return _block(
        f"for (int {name} = {start}; {name} < {end}; {f'{name} += {step}' if step > 1 else f'++{name}'})", body
    )


class _Writer:
    def __init__(self, piece: Piece, writes: Buffer, pointers: Mapping[Buffer, str], lanes: int, parts: int) -> None:
        self._piece, self._dtype, self._pointers, self._lanes, self._parts = piece, writes.dtype, pointers, lanes, parts
        self._outer = [f"i{axis}" for axis in range(len(piece.shape))]
        self._inner = [f"r{axis}" for axis in range(len(piece.reduction.extents) if piece.reduction else 0)]
        # Only the rounding of QuantizeLinear ends so, and its floats are whole numbers that fit a byte.
        element = piece.element
        rounds = self._dtype == UINT8 and isinstance(element, Apply) and element.function == "to_int64"
        self._as_floats = element.arguments[0] if rounds and isinstance(element, Apply) else element
        self.mode = self._mode()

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
        innermost = last + len(self._inner)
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
        width = self._lanes if self.mode == "outputs" else 1
        lines = self._sweep(self._outer[last], shape[last], width, self._output, shared == last)
        for axis in reversed(range(last)):
            lines = self._sweep(self._outer[axis], shape[axis], 1, lambda _, body=lines: body, shared == axis)  # type: ignore[misc]
        return lines

    def _sweep(
        self, name: str, size: int, width: int, body: Callable[[int], list[str]], is_shared: bool = False
    ) -> list[str]:
        """`body(width)` for each whole group of that many coordinates, and then `body` of those that are left."""
        whole, lines = size // width * width, []
        if whole and is_shared:
            times = f" * {width}" if width > 1 else ""
            start, end = (f"WB_SHARE({size // width}, {part}, {self._parts}){times}" for part in ("part", "part + 1"))
            lines += _for(name, start, end, width, body(width))
        elif whole:
            lines += _for(name, 0, whole, width, body(width))
        if whole < size:
            rest = _for(name, whole, size, width, body(size - whole))
            lines += _block("if (part == 0)", rest) if is_shared else rest
        return lines

    def _output(self, count: int) -> list[str]:
        piece = self._piece
        lines = self._total(piece.reduction, count) if piece.reduction else []
        scalars, place = Scalars(self._pointers, self._outer, "total"), index_text(piece.place, self._outer)
        if self.mode != "outputs":
            store = f"y[{place}] = {as_stored(scalars.value(piece.element), self._dtype)};"
        else:
            value = Vectors(scalars, len(self._outer) - 1, count, "total").value(self._as_floats)
            is_float = self._dtype == FLOAT32
            store = (
                f"wb_put(&y[{place}], {value}, {count});"
                if is_float
                else f"wb_put_bytes(&y[{place}], wb_to_integer({value}), {count});"
            )
        return [*lines, *scalars.statements, store]

    def _total(self, reduction: Reduction, outputs: int) -> list[str]:
        """Statements that leave the result in `total`."""
        reducer, kind, names = reduction.reducer, kind_of(reduction.term), self._outer + self._inner
        start, is_scalar = literal(STARTING_TOTALS[reducer], kind), self.mode == "scalar"
        size, name = reduction.extents[-1], self._inner[-1]
        ways = _SCALAR_TOTALS if is_scalar and reducer == "add" and size >= 4 * _SCALAR_TOTALS else 1
        width = self._lanes if self.mode == "terms" else ways

        def declared(variable: str) -> str:
            return (
                f"{KIND_NAMES[kind]} {variable} = {start};"
                if is_scalar
                else f"wb_vector {variable} = wb_splat({start});"
            )

        def combined(variable: str, term: str) -> str:
            if is_scalar:
                return f"{variable} = {Scalars(self._pointers, names).applied(reducer, kind, variable, term)};"
            return f"{variable} = wb_{reducer}({variable}, {term});"

        def terms(into: str, count: int) -> list[str]:
            scalars = Scalars(self._pointers, [*names[:-1], f"({name} + way)" if ways > 1 else name])
            if is_scalar:
                term = scalars.value(reduction.term)
                lines = [*scalars.statements, combined(f"{into}[way]" if ways > 1 else into, term)]
                return _for("way", 0, count, 1, lines) if ways > 1 else lines
            along = self.mode == "terms"
            term = Vectors(scalars, len(names if along else self._outer) - 1, count if along else outputs).value(
                reduction.term
            )
            return [
                *scalars.statements,
                combined(into, f"wb_first({term}, {count}, {start})" if count < width else term),
            ]

        total = "lanes" if self.mode == "terms" else "total"
        partial = f"{KIND_NAMES[kind]} sum[{ways}] = {{0}};" if ways > 1 else declared("sum")
        gathered = [combined(total, f"sum[{way}]" if ways > 1 else "sum") for way in range(ways)]
        block = _LONGEST_SUM * width
        if reducer != "add" or (ways == 1 and prod(reduction.extents) <= block):
            lines = self._sweep(name, size, width, lambda count: terms(total, count))
        else:
            blocks = size // block * block
            inner = [partial, *_for(name, "first", f"first + {block}", width, terms("sum", width)), *gathered]
            lines = _for("first", 0, blocks, block, inner) if blocks else []
            whole = size // width * width
            rest = _for(name, blocks, whole, width, terms("sum", width)) if blocks < whole else []
            rest += _for(name, whole, size, width, terms("sum", size - whole)) if whole < size else []
            lines += _block("", [partial, *rest, *gathered]) if rest else []
        for axis in reversed(range(len(self._inner) - 1)):
            lines = _for(self._inner[axis], 0, reduction.extents[axis], 1, lines)
        return [
            declared(total),
            *lines,
            *([f"const float total = wb_total_{reducer}(lanes);"] if self.mode == "terms" else []),
        ]
