"""A loop with its CPU schedule as the body of a function, which writes `y`.

Each partition is a nest of `for` loops over its outputs, around those of its reduction. What does not fill a whole
vector, or all accumulators, is a loop of its own at the end of its axis.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from workbench.compiler.ir.expressions import FLOAT32, Buffer, kind_of, loads_in, rebased
from workbench.compiler.render.cpu_expressions import ScalarRenderer, VectorRenderer
from workbench.compiler.render.dialect import IDENTITIES, CpuDialect
from workbench.compiler.render.expressions import index_text
from workbench.compiler.render.statements import block, for_loop
from workbench.compiler.schedule.cpu import CpuSchedule, VectorMapping, vector_element
from workbench.network.shapes.extents import is_open, largest, minimum


@dataclass(frozen=True)
class LoopBody:
    """Offsets are in the pointers, so that loops over other parts of their tensors have the same text."""

    lines: list[str]
    # By name, what each pointer that it reads points to: a buffer, and an element of it.
    operands: dict[str, tuple[Buffer, int]]


def render_cpu_loop(dialect: CpuDialect, schedule: CpuSchedule) -> LoopBody:
    """With several parts, the body reads the variable `part`."""
    starts: dict[Buffer, int] = {}
    for load in (
        x for mapping in schedule.mappings for whole in mapping.partition.expressions for x in loads_in(whole)
    ):
        is_movable = not (load.bounds or load.shift or is_open(load.index.offset, load.buffer.count))
        start = min(load.index.offset, load.buffer.count - 1) if is_movable else 0
        starts[load.buffer] = min(start, starts.get(load.buffer, start))
    pointers = {buffer: f"{'x' if buffer.data is None else 'w'}{number}" for number, buffer in enumerate(starts)}
    nests = (_Nest(dialect, schedule, _rebased(mapping, starts), pointers) for mapping in schedule.mappings)
    return LoopBody([line for nest in nests for line in nest.lines()], {pointers[x]: (x, starts[x]) for x in starts})


def _rebased(mapping: VectorMapping, starts: Mapping[Buffer, int]) -> VectorMapping:
    old = mapping.partition
    reduction = old.reduction and replace(old.reduction, term=rebased(old.reduction.term, starts))
    return replace(mapping, partition=replace(old, element=rebased(old.element, starts), reduction=reduction))


def _each_accumulator(dialect: CpuDialect, count: int, body: list[str]) -> list[str]:
    return for_loop("a", 0, count, body, prefix=dialect.unroll * (count > 1))


class _Nest:
    def __init__(
        self, dialect: CpuDialect, schedule: CpuSchedule, mapping: VectorMapping, pointers: Mapping[Buffer, str]
    ) -> None:
        self._dialect, self._schedule, self._mapping, self._pointers = dialect, schedule, mapping, pointers
        self._outer = [f"i{axis}" for axis in range(len(mapping.partition.shape))]

    def lines(self) -> list[str]:
        shape, stride, last = self._mapping.partition.shape, self._mapping.output_stride, len(self._outer) - 1
        whole = shape[last] // stride * stride
        lines = self._axis(last, whole, stride, self._outputs(stride)) if whole else []
        if whole != shape[last]:
            rest = for_loop(self._outer[last], whole, shape[last], self._outputs(shape[last] - whole), stride)
            lines += block("if (part == 0)", rest) if self._mapping.parallel_axis == last else rest
        for axis in reversed(range(last)):
            lines = self._axis(axis, shape[axis], 1, lines)
        return lines

    def _axis(self, axis: int, size: int, stride: int, body: list[str]) -> list[str]:
        dialect, mapping = self._dialect, self._mapping
        if axis == mapping.parallel_axis:
            start, end = (
                dialect.share.format(count=size // stride, part=part, parts=self._schedule.parts)
                + f" * {stride}" * (stride > 1)
                for part in ("part", "part + 1")
            )
            return for_loop(self._outer[axis], start, end, body, stride)
        is_innermost = axis == len(self._outer) - 1 and mapping.partition.reduction is None
        return for_loop(
            self._outer[axis], 0, size, body, stride, dialect.unroll * (is_innermost and mapping.unrolls(size))
        )

    def _outputs(self, count: int) -> list[str]:
        """Computes and stores that many neighbouring elements."""
        mapping, outer, dtype = self._mapping, self._outer, self._schedule.loop.writes.dtype
        partition, vectors = mapping.partition, -(-largest(count) // mapping.lanes)
        lanes = minimum(count, mapping.lanes) if mapping.mode == "outputs" else mapping.lanes
        if vectors > 1:
            outer = [*outer[:-1], f"({outer[-1]} + a * {lanes})"]
        lines = _Reduction(self._dialect, mapping, self._pointers, outer, lanes).lines() if partition.reduction else []
        scalars = ScalarRenderer(self._dialect, self._pointers, outer, "total")
        destination = f"y[{index_text(partition.destination, outer)}]"
        if mapping.mode == "outputs":
            renderer = VectorRenderer(scalars, len(outer) - 1, lanes, "total[a]" if vectors > 1 else "total[0]")
            value = renderer.value(vector_element(partition.element, dtype))
            put, value = ("wb_store_n", value) if dtype == FLOAT32 else ("wb_store_bytes_n", f"wb_to_integer({value})")
            scalars.statements.append(f"{put}(&{destination}, {value}, {lanes});")
        else:
            scalars.statements.append(f"{destination} = {scalars.stored(partition.element, dtype)};")
        body = scalars.statements
        return lines + (_each_accumulator(self._dialect, vectors, body) if vectors > 1 else body)


class _Reduction:
    """Leaves the result in `total`, which across outputs is an array with a vector of `lanes` for each accumulator."""

    def __init__(
        self,
        dialect: CpuDialect,
        mapping: VectorMapping,
        pointers: Mapping[Buffer, str],
        outer: Sequence[str],
        lanes: int,
    ) -> None:
        assert mapping.partition.reduction is not None
        self._dialect, self._mapping, self._pointers, self._outer, self._lanes = (
            dialect,
            mapping,
            pointers,
            outer,
            lanes,
        )
        self._reduction = reduction = mapping.partition.reduction
        self._inner = [f"r{axis}" for axis in range(len(reduction.extents))]
        self._kind = kind_of(reduction.term)
        self._identity = dialect.literal(IDENTITIES[reduction.reducer], self._kind)

    def lines(self) -> list[str]:
        mapping, extents = self._mapping, self._reduction.extents
        total, prefix = (
            "total" if mapping.mode == "outputs" else "totals",
            self._dialect.unroll * mapping.unrolls(prod(extents)),
        )
        lines = self._in_blocks(total, mapping.block) if mapping.block else self._last_axis(total, 0, prefix)
        for name, extent in reversed(list(zip(self._inner[:-1], extents, strict=False))):
            lines = for_loop(name, 0, extent, lines, prefix=prefix)
        lines = [self._declaration(total), *lines]
        if mapping.mode == "outputs":
            return lines
        lines += [self._combined("totals[0]", f"totals[{number}]") for number in range(1, mapping.accumulators)]
        result = "totals[0]" if mapping.mode == "scalar" else f"wb_reduce_{self._reduction.reducer}(totals[0])"
        return [*lines, f"const {self._dialect.type_name(self._kind)} total = {result};"]

    def _in_blocks(self, total: str, length: int) -> list[str]:
        mapping, size = self._mapping, self._reduction.extents[-1]
        whole, start = size // length * length, self._declaration("sum")
        end = _each_accumulator(self._dialect, mapping.accumulators, [self._combined(f"{total}[a]", "sum[a]")])
        terms = self._terms("sum", mapping.accumulators)
        terms = for_loop(self._inner[-1], "first", f"first + {length}", terms, mapping.term_stride)
        lines = for_loop("first", 0, whole, [start, *terms, *end], length) if whole else []
        return lines + (block("", [start, *self._last_axis("sum", whole), *end]) if whole != size else [])

    def _last_axis(self, into: str, start: int, prefix: str = "") -> list[str]:
        """With all accumulators, then with the first alone, and then with the first lanes of that."""
        mapping, name, end = self._mapping, self._inner[-1], self._reduction.extents[-1]
        stride, width, lines = mapping.term_stride, mapping.term_width, []
        strides, vectors = end // stride * stride, end // width * width
        if start != strides:
            lines += for_loop(name, start, strides, self._terms(into, mapping.accumulators), stride, prefix)
        if strides != vectors:
            lines += for_loop(name, strides, vectors, self._terms(into, 1), width)
        if vectors != end:
            lines += for_loop(name, vectors, end, self._terms(into, 1, end - vectors), width)
        return lines

    def _terms(self, into: str, accumulators: int, count: int | None = None) -> list[str]:
        mode, width, last = self._mapping.mode, self._mapping.term_width, self._inner[-1]
        if mode != "outputs" and accumulators > 1:
            last = f"({last} + a * {width})" if width > 1 else f"({last} + a)"
        scalars = ScalarRenderer(self._dialect, self._pointers, [*self._outer, *self._inner[:-1], last])
        if mode == "scalar":
            term = scalars.value(self._reduction.term)
        else:
            axis = len(scalars.coordinates if mode == "terms" else self._outer) - 1
            term = VectorRenderer(scalars, axis, count or self._lanes).value(self._reduction.term)
            term = f"wb_first_lanes({term}, {count}, {self._identity})" if count else term
        if accumulators == 1:
            return [*scalars.statements, self._combined(f"{into}[0]", term)]
        return _each_accumulator(self._dialect, accumulators, [*scalars.statements, self._combined(f"{into}[a]", term)])

    def _declaration(self, name: str) -> str:
        is_scalar = self._mapping.mode == "scalar"
        starts = ", ".join(
            [self._identity if is_scalar else f"wb_splat({self._identity})"] * self._mapping.accumulators
        )
        return f"{self._dialect.type_name(self._kind) if is_scalar else 'wb_vector'} {name}[] = {{{starts}}};"

    def _combined(self, total: str, term: str) -> str:
        reducer = self._reduction.reducer
        if self._mapping.mode == "scalar":
            return f"{total} = {self._dialect.applied(reducer, self._kind, total, term)};"
        return f"{total} = wb_{reducer}({total}, {term});"
