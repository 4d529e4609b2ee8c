"""A loop with its thread mapping as the body of a GPU's function, which reads its thread's number from `thread`.

A thread takes its coordinates out of that number, reduces its share of the terms, combines that with the rest of its
subgroup, and stores one vector of results. Only the names that the body uses are declared.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from workbench.compiler.ir.expressions import Buffer, kind_of
from workbench.compiler.ir.index import Shape, coordinates_of
from workbench.compiler.ir.program import Reduction
from workbench.compiler.render.dialect import IDENTITIES, GpuDialect
from workbench.compiler.render.gpu_expressions import (
    LaneRenderer,
    Prefetch,
    WindowRenderer,
    approximate,
    at_position,
    is_byte,
    unrolled,
)
from workbench.compiler.render.names import identifier
from workbench.compiler.render.statements import block, for_loop
from workbench.compiler.schedule.gpu import ThreadMapping
from workbench.network.editor import Namer
from workbench.network.shapes.extents import is_open, largest

_MOST_UNROLLED = 16


@dataclass(frozen=True)
class ThreadBody:
    """With a prefetch, `fetch` runs earlier and fills the `members` that `run` reads."""

    run: list[str]
    fetch: Sequence[str] = ()
    members: Sequence[str] = ()


def render_gpu_loop(
    dialect: GpuDialect, mapping: ThreadMapping, addresses: Mapping[Buffer, str], prefetch: Prefetch | None = None
) -> ThreadBody:
    return _Thread(dialect, mapping, addresses, prefetch).body()


class _Thread:
    def __init__(
        self, dialect: GpuDialect, mapping: ThreadMapping, addresses: Mapping[Buffer, str], prefetch: Prefetch | None
    ) -> None:
        self._dialect, self._mapping, self._loop = dialect, mapping, mapping.loop
        self._addresses, self._prefetch, namer = addresses, prefetch, Namer()
        self._pointers = {x: namer(f"{'t' if x.data is None else 'w'}_{identifier(x.name)}") for x in self._loop.reads}
        self._pointers = self._pointers if dialect.pointer else dict(addresses)
        self._coordinates = [f"i{axis}" for axis in range(len(self._loop.shape))]

    def body(self) -> ThreadBody:
        reduction, positions = self._loop.reduction, self._mapping.positions
        if reduction and positions > 1:
            results, _ = self._results(at_position(self._coordinates), "totals[position][lane]")
            results = unrolled(self._dialect, "position", positions, results)
            return ThreadBody(self._declared(self._reduce_windows(reduction) + results))
        totals, early = self._reduce(reduction) if reduction else ([], [])
        results, late = self._results(self._coordinates, "totals[lane]")
        members = self._prefetch.declarations if self._prefetch else ()
        return ThreadBody(self._declared(totals + results), self._declared(early + late), members)

    def _declared(self, body: list[str]) -> list[str]:
        """`body`, after the names that it uses."""
        body = self._with_coordinates("first", self._coordinates, self._loop.shape, body)
        words, dialect = _words_of(body), self._dialect
        used = ((x, name) for x, name in self._pointers.items() if name in words and dialect.pointer)
        pointers = [dialect.pointer.format(name=name, address=self._addresses[x]) for x, name in used]
        return pointers + [f"const {dialect.unsigned} first = {self._first()};"] * ("first" in words) + body

    def _with_coordinates(self, counter: str, names: Sequence[str], shape: Shape, body: list[str]) -> list[str]:
        """`body`, after the coordinates that it uses have been taken out of a row-major counter."""
        words, lines = _words_of(body), []
        for name, (divisor, modulus) in zip(names, coordinates_of(shape), strict=True):
            if name in words:
                text = (
                    counter + (f" / {divisor}" if largest(divisor) > 1 else "") + (f" % {modulus}" if modulus else "")
                )
                lines.append(f"const int {name} = {self._dialect.as_int.format(text)};")
        return lines + body

    def _first(self) -> str:
        """The position in the result of a thread's first output."""
        mapping, length = self._mapping, self._loop.shape[-1]
        if mapping.positions > 1:
            vectors = length // mapping.outputs
            return f"thread / {vectors} * {mapping.positions * length} + thread % {vectors} * {mapping.width}"
        if mapping.transposed_axis is None:
            subgroup, outputs = mapping.subgroup, mapping.outputs
            return "thread" + f" / {subgroup}" * (subgroup > 1) + f" * {outputs}" * (outputs > 1)
        digits = mapping.transposed_layout
        return " + ".join(
            f"thread / {prod(size for size, _ in digits[at + 1 :])} % {size} * {stride}"
            for at, (size, stride) in enumerate(digits)
            if largest(size) > 1
        )

    def _results(self, coordinates: Sequence[str], total: str) -> tuple[list[str], list[str]]:
        """The statements that finish and store the outputs, and those that prefetch for them."""
        mapping, loop = self._mapping, self._loop
        dialect = approximate(self._dialect) if loop.writes.dtype.itemsize <= 2 else self._dialect
        axis = len(coordinates) - 1
        lanes = LaneRenderer(dialect, self._pointers, coordinates, axis, mapping.outputs, total, self._prefetch)
        result = lanes.value(loop.element)
        index = f"first + position * {loop.shape[-1]}" if mapping.positions > 1 else "first"
        return [
            f"{dialect.type_name(kind_of(loop.element))} results[{mapping.outputs}];",
            *lanes.vector_loads,
            *lanes.each_lane(f"results[lane] = {result};"),
            dialect.store.format(address=self._addresses[loop.writes], index=index, values="results"),
        ], lanes.prefetches

    def _reduce(self, reduction: Reduction) -> tuple[list[str], list[str]]:
        """The statements that fill `totals`, and those that prefetch for them."""
        dialect, mapping, outer = self._dialect, self._mapping, self._coordinates
        inner, subgroup = [f"r{axis}" for axis in range(len(reduction.extents))], mapping.subgroup
        # The number of passes is the same for all of a subgroup, so the compiler can start their loads together.
        passes = (mapping.iterations + subgroup - 1) // subgroup
        is_unrolled = not is_open(passes) and passes <= _MOST_UNROLLED
        iteration = f"(pass * {subgroup} + thread % {subgroup})" if subgroup > 1 else "pass"
        counter = f"{iteration} * {mapping.width}" if mapping.vectorizes_terms and mapping.width > 1 else iteration

        def each_pass(body: list[str]) -> list[str]:
            body = self._with_coordinates(counter, inner, reduction.extents, body)
            body = block(f"if ({iteration} < {mapping.iterations})", body) if mapping.iterations % subgroup else body
            directive = dialect.unroll_by.format(count=passes if is_unrolled else 8)
            return [directive, *for_loop("pass", 0, passes, body, type_=dialect.unsigned)]

        axis = len(outer + inner if mapping.vectorizes_terms else outer) - 1
        prefetch = self._prefetch if is_unrolled else None
        lanes = LaneRenderer(dialect, self._pointers, outer + inner, axis, mapping.width, "", prefetch, passes)
        # Each lane of a vector of terms has its own accumulator, so that their additions need not wait for each other.
        name, combiner = "parts" if mapping.vectorizes_terms else "totals", self._combiner(reduction)
        accumulation = self._accumulation(reduction, lanes, f"{name}[lane]")
        lines = self._accumulators(reduction, name, f"[{mapping.width}]") + each_pass(lanes.vector_loads + accumulation)
        if mapping.vectorizes_terms:
            total = dialect.reduce_lanes.format(combiner=combiner, values=name)
            lines.append(f"{self._accumulator_type(reduction)} totals[] = {{{total}}};")
        if subgroup > 1:
            lines.append(dialect.reduce_subgroup.format(size=subgroup, combiner=combiner, values="totals"))
            lines.append(f"if (thread % {subgroup} != 0) return;")
        return lines, each_pass(lanes.prefetches) if lanes.prefetches else []

    def _reduce_windows(self, reduction: Reduction) -> list[str]:
        dialect, mapping, (*extents, taps) = self._dialect, self._mapping, reduction.extents
        inner, passes = [f"r{axis}" for axis in range(len(extents))], mapping.iterations // taps
        lanes = WindowRenderer(dialect, self._pointers, self._coordinates, inner, mapping)
        each_tap = unrolled(dialect, "tap", taps, self._accumulation(reduction, lanes, "totals[position][lane]"))
        body = lanes.vector_loads + unrolled(dialect, "position", mapping.positions, each_tap)
        return [
            *self._accumulators(reduction, "totals", f"[{mapping.positions}][{mapping.width}]"),
            dialect.unroll_by.format(count=passes if passes <= 3 else 1),
            *for_loop("pass", 0, passes, self._with_coordinates("pass", inner, (*extents,), body)),
        ]

    def _accumulator_type(self, reduction: Reduction) -> str:
        """Bytes are compared as ints, which takes half the instructions of int64_t."""
        dialect = self._dialect
        return dialect.small_integer if _is_largest_byte(reduction) else dialect.type_name(kind_of(reduction.term))

    def _combiner(self, reduction: Reduction) -> str:
        return self._dialect.combiner.format(reducer=reduction.reducer, type=self._accumulator_type(reduction))

    def _accumulators(self, reduction: Reduction, name: str, sizes: str) -> list[str]:
        dialect, identity = self._dialect, 0 if _is_largest_byte(reduction) else IDENTITIES[reduction.reducer]
        fill = dialect.fill_rows if self._mapping.positions > 1 else dialect.fill
        value = dialect.literal(identity, kind_of(reduction.term))
        return [f"{self._accumulator_type(reduction)} {name}{sizes};", fill.format(name=name, value=value)]

    def _accumulation(self, reduction: Reduction, lanes: LaneRenderer, total: str) -> list[str]:
        term = lanes.value(reduction.term)
        return lanes.each_lane(f"{total} = {self._combiner(reduction)}({total}, {term});")


def _is_largest_byte(reduction: Reduction) -> bool:
    return reduction.reducer == "max" and is_byte(reduction.term)


def _words_of(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(lines)))
