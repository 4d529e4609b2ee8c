"""The CUDA source of one kernel's loops, in terms of the helpers in the runtime's loops.cuh and rows.cuh."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from workbench.compiler.ir.expressions import Buffer, kind_of
from workbench.compiler.ir.index import Index, Shape, coordinates_of
from workbench.compiler.ir.program import Reduction
from workbench.compiler.render.dialect import IDENTITIES, literal
from workbench.compiler.render.names import identifier
from workbench.network.graph import Namer
from workbench.targets.cudnn.lanes import (
    KIND_NAMES,
    Held,
    Lanes,
    SlidingLanes,
    at_position,
    block,
    c_type,
    is_byte,
    unrolled,
)
from workbench.targets.cudnn.launches import Launch
from workbench.targets.cudnn.rows import Rows
from workbench.targets.cudnn.spreads import SECTOR_BYTES, Spread

_MOST_UNROLLED = 16
# The registers of a block and the most of one thread, and those that are left for a loop's own work.
_BLOCK_REGISTERS, _THREAD_REGISTERS, _WORKING_REGISTERS = 2**16, 224, 64


@dataclass(frozen=True)
class Source:
    """The bodies of a loop's functions. In a chain, `fetch` fills the `members` that `run` reads."""

    run: list[str]
    fetch: Sequence[str] = ()
    members: Sequence[str] = ()


def sources_of(launch: Launch, places: Mapping[Buffer, str]) -> list[Source]:
    """One for each of its parts. `places` are the offsets of what is not in shared memory."""
    addresses = {x: f"shared.tensor<{c_type(x.dtype)}>({offset})" for x, offset in launch.local.items()}
    for x, place in places.items():
        addresses[x] = f"memory.{'tensor' if x.data is None else 'weight'}<{c_type(x.dtype)}>({place})"
    sources: list[Source] = []
    registers = min(_BLOCK_REGISTERS // launch.threads, _THREAD_REGISTERS) - _WORKING_REGISTERS
    registers = registers if len(launch.parts) > 1 else 0
    for part in launch.parts:
        held = Held(registers, takes_tensors=not sources)
        sources.append(
            _rows(part, addresses) if isinstance(part, Rows) else _LoopWriter(part, addresses, held).source()
        )
        registers = held.registers
    return sources


def _rows(rows: Rows, addresses: Mapping[Buffer, str]) -> Source:
    arguments = [addresses[buffer] for buffer in (*rows.reads, rows.writes)]
    arguments += [literal(rows.epsilon)] if rows.function == "normalize" else []
    row = f"wb::Row<{c_type(rows.x.dtype)}, {rows.length}, {rows.width}, {rows.team}>"
    return Source([f"{row}(thread).{rows.function}({', '.join(arguments)});"])


class _LoopWriter:
    def __init__(self, spread: Spread, addresses: Mapping[Buffer, str], held: Held) -> None:
        self._spread, self._loop, self._addresses, self._held = spread, spread.loop, addresses, held
        namer = Namer()
        self._pointers = {x: namer(f"{'t' if x.data is None else 'w'}_{identifier(x.name)}") for x in self._loop.reads}
        self._coordinates = [f"i{axis}" for axis in range(len(self._loop.shape))]

    def source(self) -> Source:
        spread, reduction = self._spread, self._loop.reduction
        if reduction and spread.positions > 1:
            results, _ = self._results(at_position(self._coordinates), "totals[position][lane]")
            return Source(self._function(self._windows(reduction) + unrolled("position", spread.positions, results)))
        sums, fetches = self._sums(reduction) if reduction else ([], [])
        results, more = self._results(self._coordinates, "totals[lane]")
        return Source(self._function(sums + results), self._function(fetches + more), self._held.members)

    def _function(self, body: list[str]) -> list[str]:
        """`body`, after the names that it uses."""
        body = _with_coordinates("first", self._coordinates, self._loop.shape, body)
        words = _words_of(body)
        names = [f"const auto* {name} = {self._addresses[x]};" for x, name in self._pointers.items() if name in words]
        return names + [f"const unsigned first = {self._first()};"] * ("first" in words) + body

    def _first(self) -> str:
        """The place in the result of a thread's first output."""
        spread, shape = self._spread, self._loop.shape
        packs = shape[-1] // spread.outputs
        if spread.positions > 1:
            return f"thread / {packs} * {spread.positions * shape[-1]} + thread % {packs} * {spread.width}"
        if spread.across is None:
            return "thread" + f" / {spread.team}" * (spread.team > 1) + f" * {spread.outputs}" * (spread.outputs > 1)
        # Enough neighbours to fill a sector of the result stay together.
        pack_bytes = spread.width * self._loop.writes.dtype.itemsize
        together = next(n for n in (8, 4, 2, 1) if n == 1 or (packs % n == 0 and n * pack_bytes <= SECTOR_BYTES))
        axes = list(zip(shape[:-1], Index.packed(shape).steps, strict=False))
        across = axes.pop(spread.across)
        axes += [(packs // together, together * spread.width), across, (together, spread.width)]
        sizes = [size for size, _ in axes]
        terms = [f"thread / {prod(sizes[at + 1 :])} % {n} * {step}" for at, (n, step) in enumerate(axes) if n > 1]
        return " + ".join(terms)

    def _results(self, coordinates: Sequence[str], total: str) -> tuple[list[str], list[str]]:
        """The statements that finish and store the outputs, and those that fetch for them."""
        spread, loop = self._spread, self._loop
        lanes = Lanes(self._pointers, coordinates, len(coordinates) - 1, spread.outputs, total)
        lanes.hold_in(self._held)
        if loop.writes.dtype.itemsize <= 2:
            lanes.be_rough()
        result = lanes.value(loop.element)
        place = f"first + position * {loop.shape[-1]}" if spread.positions > 1 else "first"
        return [
            f"{KIND_NAMES[kind_of(loop.element)]} results[{spread.outputs}];",
            *lanes.packs,
            *lanes.lanes(f"results[lane] = {result};"),
            f"wb::store({self._addresses[loop.writes]}, {place}, results);",
        ], lanes.fetches

    def _sums(self, reduction: Reduction) -> tuple[list[str], list[str]]:
        """The statements that fill `totals`, and those that fetch for them."""
        spread, outer = self._spread, self._coordinates
        inner = [f"r{axis}" for axis in range(len(reduction.extents))]
        # The number of passes is the same for all of a team, so the compiler can start their loads together.
        team, passes = spread.team, -(-spread.rounds // spread.team)
        turn = f"(pass * {team} + thread % {team})" if team > 1 else "pass"
        counter = f"{turn} * {spread.width}" if spread.packs_terms and spread.width > 1 else turn

        def each_pass(body: list[str]) -> list[str]:
            body = _with_coordinates(counter, inner, reduction.extents, body)
            body = block(f"if ({turn} < {spread.rounds})", body) if spread.rounds % team else body
            unrolling = f"#pragma unroll {passes if passes <= _MOST_UNROLLED else 8}"
            return [unrolling, *block(f"for (unsigned pass = 0; pass < {passes}; ++pass)", body)]

        lanes = Lanes(
            self._pointers, outer + inner, len(outer + inner if spread.packs_terms else outer) - 1, spread.width
        )
        lanes.hold_in(self._held if passes <= _MOST_UNROLLED else None, passes)
        # Each lane of a pack of terms has a total of its own, so that their additions need not wait for each other.
        name = "parts" if spread.packs_terms else "totals"
        adding = _accumulation(reduction, lanes, f"{name}[lane]")
        lines = _starting_totals(reduction, name, f"[{spread.width}]") + each_pass(lanes.packs + adding)
        if spread.packs_terms:
            lines.append(f"{_total_type(reduction)} totals[] = {{wb::reduce_lanes<{_combiner(reduction)}>(parts)}};")
        if team > 1:
            lines += [
                f"wb::all_reduce<{team}, {_combiner(reduction)}, threads % 32 == 0>(totals);",
                f"if (thread % {team} != 0) return;",
            ]
        return lines, each_pass(lanes.fetches) if lanes.fetches else []

    def _windows(self, reduction: Reduction) -> list[str]:
        spread, (*extents, taps) = self._spread, reduction.extents
        inner, passes = [f"r{axis}" for axis in range(len(extents))], spread.rounds // taps
        lanes = SlidingLanes(self._pointers, self._coordinates, inner, spread)
        adding = unrolled("tap", taps, _accumulation(reduction, lanes, "totals[position][lane]"))
        body = lanes.packs + unrolled("position", spread.positions, adding)
        return [
            *_starting_totals(reduction, "totals", f"[{spread.positions}][{spread.width}]"),
            f"#pragma unroll {passes if passes <= 3 else 1}",
            *block(f"for (int pass = 0; pass < {passes}; ++pass)", _with_coordinates("pass", inner, (*extents,), body)),
        ]


def _words_of(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(lines)))


def _with_coordinates(counter: str, names: Sequence[str], shape: Shape, body: list[str]) -> list[str]:
    """`body`, after the coordinates that it uses have been taken out of a row-major counter."""
    words, lines = _words_of(body), []
    for name, (divisor, modulus) in zip(names, coordinates_of(shape), strict=True):
        if name in words:
            text = counter + (f" / {divisor}" if divisor > 1 else "") + (f" % {modulus}" if modulus else "")
            lines.append(f"const int {name} = {text};")
    return lines + body


def _total_type(reduction: Reduction) -> str:
    """Bytes are compared as ints, which takes half the instructions of int64_t."""
    return "int" if reduction.reducer == "max" and is_byte(reduction.term) else KIND_NAMES[kind_of(reduction.term)]


def _combiner(reduction: Reduction) -> str:
    return f"wb::{reduction.reducer}<{_total_type(reduction)}>"


def _starting_totals(reduction: Reduction, name: str, sizes: str) -> list[str]:
    held = _total_type(reduction)
    start = "0" if held == "int" else literal(IDENTITIES[reduction.reducer], kind_of(reduction.term))
    return [f"{held} {name}{sizes};", f"wb::fill({name}, {start});"]


def _accumulation(reduction: Reduction, lanes: Lanes, total: str) -> list[str]:
    term = lanes.value(reduction.term)
    return lanes.lanes(f"{total} = {_combiner(reduction)}({total}, {term});")
