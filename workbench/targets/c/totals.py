"""The statements that take one reduction."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Literal

from workbench.compiler.ir.expressions import INT64, Buffer, kind_of
from workbench.compiler.ir.program import Reduction
from workbench.compiler.render.dialect import KIND_NAMES, STARTING_TOTALS, literal
from workbench.targets.c.scalars import Scalars
from workbench.targets.c.statements import block, each_way, loop
from workbench.targets.c.vectors import Vectors

# What the lanes of a vector run along.
Mode = Literal["scalar", "outputs", "terms"]
# A long reduction keeps up to this many totals, so that one addition need not wait for the one before.
MOST_WAYS = 4
LEAST_TERMS_A_WAY = 4
# A longer sum is taken in blocks, so that small terms are not lost on a large total.
_LONGEST_SUM = 512


class Totals:
    """Leaves the result in `total`, or across outputs in `total[way]`, where `outer` is written in terms of `way`."""

    def __init__(
        self,
        reduction: Reduction,
        mode: Mode,
        pointers: Mapping[Buffer, str],
        outer: Sequence[str],
        lanes: int,
        ways: int = 1,
    ) -> None:
        """Across outputs, `lanes` are those in use and `ways` the vectors of outputs."""
        self._reduction, self._mode, self._pointers, self._outer, self._lanes = reduction, mode, pointers, outer, lanes
        self._inner = [f"r{axis}" for axis in range(len(reduction.extents))]
        self._kind = kind_of(reduction.term)
        self._start = literal(STARTING_TOTALS[reduction.reducer], self._kind)
        # The terms that one way takes at a time.
        self._width = lanes if mode == "terms" else 1
        # Compilers reorder sums of integers themselves, and GCC 12 miscompiles several totals of 16-bit products.
        is_long = self._kind != INT64 and reduction.extents[-1] >= MOST_WAYS * LEAST_TERMS_A_WAY * self._width
        self._ways = ways if mode == "outputs" else MOST_WAYS if is_long else 1
        self._step = 1 if mode == "outputs" else self._ways * self._width

    def lines(self, unrolls: bool) -> list[str]:
        extents, total = self._reduction.extents, "total" if self._mode == "outputs" else "totals"
        size, longest = extents[-1], _LONGEST_SUM * self._step
        if self._reduction.reducer != "add" or self._kind == INT64 or prod(extents) <= longest:
            lines = self._sweep(total, 0, size, unrolls)
        else:
            blocks = size // longest * longest
            gathered = each_way(self._ways, [self._combined(f"{total}[way]", "sum[way]")])
            turns = loop(self._inner[-1], "first", f"first + {longest}", self._step, self._terms("sum"))
            lines = loop("first", 0, blocks, longest, [*self._declared("sum"), *turns, *gathered]) if blocks else []
            if blocks < size:
                lines += block("", [*self._declared("sum"), *self._sweep("sum", blocks, size), *gathered])
        for name, extent in reversed(list(zip(self._inner[:-1], extents, strict=False))):
            lines = loop(name, 0, extent, 1, lines, unrolls)
        lines = [*self._declared(total), *lines]
        if self._mode == "outputs":
            return lines
        lines += [self._combined("totals[0]", f"totals[{way}]") for way in range(1, self._ways)]
        result = "totals[0]" if self._mode == "scalar" else f"wb_total_{self._reduction.reducer}(totals[0])"
        return [*lines, f"const {KIND_NAMES[self._kind]} total = {result};"]

    def _sweep(self, into: str, start: int, end: int, unrolls: bool = False) -> list[str]:
        """Whole turns of all ways, then single ways, then the last lanes."""
        name, turns, vectors = self._inner[-1], end // self._step * self._step, end // self._width * self._width
        lines = loop(name, start, turns, self._step, self._terms(into), unrolls) if start < turns else []
        if turns < vectors:
            lines += loop(name, turns, vectors, self._width, self._terms(into, ways=1))
        if vectors < end:
            lines += loop(name, vectors, end, self._width, self._terms(into, ways=1, count=end - vectors))
        return lines

    def _terms(self, into: str, ways: int | None = None, count: int | None = None) -> list[str]:
        ways, last = ways or self._ways, self._inner[-1]
        if self._mode != "outputs" and ways > 1:
            last = f"({last} + way * {self._width})" if self._width > 1 else f"({last} + way)"
        scalars = Scalars(self._pointers, [*self._outer, *self._inner[:-1], last])
        if self._mode == "scalar":
            term = scalars.value(self._reduction.term)
        else:
            axis = len(scalars.coordinates if self._mode == "terms" else self._outer) - 1
            term = Vectors(scalars, axis, count or self._lanes).value(self._reduction.term)
            term = f"wb_first({term}, {count}, {self._start})" if count else term
        if ways == 1:
            return [*scalars.statements, self._combined(f"{into}[0]", term)]
        return each_way(ways, [*scalars.statements, self._combined(f"{into}[way]", term)])

    def _declared(self, name: str) -> list[str]:
        is_scalar = self._mode == "scalar"
        starts = ", ".join([self._start if is_scalar else f"wb_splat({self._start})"] * self._ways)
        return [f"{KIND_NAMES[self._kind] if is_scalar else 'wb_vector'} {name}[] = {{{starts}}};"]

    def _combined(self, total: str, term: str) -> str:
        reducer = self._reduction.reducer
        if self._mode == "scalar":
            return f"{total} = {Scalars({}, []).applied(reducer, self._kind, total, term)};"
        return f"{total} = wb_{reducer}({total}, {term});"
