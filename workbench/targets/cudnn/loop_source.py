"""The CUDA statements of one loop, in terms of the helpers in the runtime's loops.cuh and rows.cuh."""

import re
from collections.abc import Iterable, Mapping, Sequence

from workbench.codegen.dialect import KIND_NAMES, STARTING_TOTALS, Dialect, bounds_text, literal
from workbench.codegen.expressions import Apply, Buffer, DType, Expression, Load, Select, kind_of
from workbench.codegen.index import Shape, coordinates_of
from workbench.codegen.names import identifier
from workbench.codegen.program import Reduction
from workbench.network.graph import Namer
from workbench.targets.cudnn.launches import Spread, is_packed, stride_of
from workbench.targets.cudnn.rows import Rows

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16", "float64": "double", "bool": "bool"}
_MOST_UNROLLED = 16


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


class _Lanes(Dialect):
    """Statements for one lane of a pack along `axis`. `packs` are the loads that serve all lanes at once."""

    functions = {
        "max": "wb::max({0}, {1})",
        "min": "wb::min({0}, {1})",
        "round_to_half": "wb::round_to<__half>({0})",
        "round_to_bfloat": "wb::round_to<__nv_bfloat16>({0})",
    }

    def __init__(
        self, pointers: Mapping[Buffer, str], coordinates: Sequence[str], axis: int, width: int, total: str = ""
    ) -> None:
        of_lane = [f"({name} + lane)" if at == axis and width > 1 else name for at, name in enumerate(coordinates)]
        super().__init__(of_lane, total)
        self.packs: list[str] = []
        self._pointers, self._of_pack, self._axis, self._width = pointers, coordinates, axis, width
        self._pack_count = 0

    def value(self, expression: Expression) -> str:
        if isinstance(expression, Apply) and expression.function == "to_float32" and _is_byte(expression.arguments[0]):
            return f"wb::byte_as_float({super().value(expression.arguments[0])})"
        return super().value(expression)

    def load(self, load: Load) -> str:
        if self._width == 1 or not is_packed(load, self._axis, self._width):
            return f"wb::element({self._arguments(load, self.coordinates)})"
        name, self._pack_count = f"pack{self._pack_count}", self._pack_count + 1
        if load.shift is None:
            return self._pack(name, load)
        # The shift is the same for all lanes, and is worked out once in a scope of its own.
        once = _Lanes(self._pointers, self._of_pack, self._axis, 1)
        last = f"return wb::load<{self._width}>({once._arguments(load, self._of_pack)});"
        self.packs += _block(f"const auto {name} = [&]", [*once.statements, last], "}();")
        return f"{name}[lane]"

    def _pack(self, name: str, load: Load) -> str:
        self.packs.append(f"const auto {name} = wb::load<{self._width}>({self._arguments(load, self._of_pack)});")
        return f"{name}[lane]"

    def _arguments(self, load: Load, coordinates: Sequence[str]) -> str:
        text = f"{self._pointers[load.buffer]}, {self.address(load, coordinates)}"
        return f"{text}, {bounds_text(load.bounds, coordinates)}" if load.bounds else text

    def lanes(self, last: str) -> list[str]:
        return _unrolled("lane", self._width, [*self.statements, last])


class _SlidingLanes(_Lanes):
    """For the terms of several positions of a window. Each pack that they share is loaded once, into an array."""

    def __init__(self, pointers: Mapping[Buffer, str], outer: list[str], inner: list[str], spread: Spread) -> None:
        super().__init__(pointers, [*outer, *inner, "tap"], len(outer) - 1, spread.width)
        self.coordinates = [*_at_position(self.coordinates[: len(outer)]), *inner, "tap"]
        self._spread = spread

    def _pack(self, name: str, load: Load) -> str:
        loop = self._spread.loop
        stride = stride_of(load, len(loop.shape))
        assert stride is not None and loop.reduction is not None
        count = stride * (self._spread.positions - 1) + loop.reduction.extents[-1]
        self.packs.append(f"wb::Pack<{c_type(load.buffer.dtype)}, {self._width}> {name}[{count}];")
        filling = f"{name}[tap] = wb::load<{self._width}>({self._arguments(load, self._of_pack)});"
        self.packs += _unrolled("tap", count, [filling])
        return f"{name}[{f'{stride} * position + ' if stride else ''}tap][lane]"


def _is_byte(integer: Expression) -> bool:
    """Whether it is read from uint8, or else is the level that pads such a tensor."""
    inside = integer.inside if isinstance(integer, Select) else integer
    is_padded = not isinstance(integer, Select) or 0 <= getattr(integer.outside, "value", -1) < 256
    return isinstance(inside, Load) and inside.buffer.dtype.name == "uint8" and is_padded


def _at_position(coordinates: Sequence[str]) -> list[str]:
    return [*coordinates[:-2], f"({coordinates[-2]} + position)", coordinates[-1]]


def _block(head: str, body: Iterable[str], end: str = "}") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), end]


def _unrolled(name: str, count: int, body: Iterable[str]) -> list[str]:
    return ["#pragma unroll", *_block(f"for (int {name} = 0; {name} < {count}; ++{name})", body)]


def _with_coordinates(counter: str, names: Sequence[str], shape: Shape, body: list[str]) -> list[str]:
    """`body`, after the coordinates that it uses have been taken out of a row-major counter."""
    words, lines = set(re.findall(r"\w+", "\n".join(body))), []
    for name, (divisor, modulus) in zip(names, coordinates_of(shape), strict=True):
        if name in words:
            text = counter + (f" / {divisor}" if divisor > 1 else "") + (f" % {modulus}" if modulus else "")
            lines.append(f"const int {name} = {text};")
    return lines + body


def _address(buffer: Buffer, offsets: Mapping[Buffer, int]) -> str:
    return f"memory.{'tensor' if buffer.data is None else 'weight'}<{c_type(buffer.dtype)}>({offsets[buffer]})"


def statements(part: Spread | Rows, offsets: Mapping[Buffer, int]) -> list[str]:
    """The body of `run(wb::Memory memory, unsigned thread)`."""
    if isinstance(part, Spread):
        return _loop_statements(part, offsets)
    arguments = [_address(buffer, offsets) for buffer in (*part.reads, part.writes)]
    arguments += [literal(part.epsilon)] if part.function == "normalize" else []
    row = f"wb::Row<{c_type(part.x.dtype)}, {part.length}, {part.width}, {part.team}>"
    return [f"{row}(thread).{part.function}({', '.join(arguments)});"]


def _loop_statements(spread: Spread, offsets: Mapping[Buffer, int]) -> list[str]:
    loop, namer = spread.loop, Namer()
    pointers = {x: namer(f"{'t' if x.data is None else 'w'}_{identifier(x.name)}") for x in loop.reads}
    lines = [f"const auto* {name} = {_address(buffer, offsets)};" for buffer, name in pointers.items()]
    coordinates, slides = [f"i{axis}" for axis in range(len(loop.shape))], spread.positions > 1
    first = "thread" + (f" / {spread.team}" if spread.team > 1 else "")
    first += f" * {spread.outputs}" if spread.outputs > 1 else ""
    if slides:
        packs = loop.shape[-1] // spread.width
        first = f"thread / {packs} * {spread.positions * loop.shape[-1]} + thread % {packs} * {spread.width}"
    lines.append(f"const unsigned first = {first};")

    at, total = (_at_position(coordinates), "totals[position][lane]") if slides else (coordinates, "totals[lane]")
    lanes = _Lanes(pointers, at, len(coordinates) - 1, spread.outputs, total)
    result = lanes.value(loop.element)
    place = f"first + position * {loop.shape[-1]}" if slides else "first"
    body = [
        f"{KIND_NAMES[kind_of(loop.element)]} results[{spread.outputs}];",
        *lanes.packs,
        *lanes.lanes(f"results[lane] = {result};"),
        f"wb::store({_address(loop.writes, offsets)}, {place}, results);",
    ]
    if loop.reduction and slides:
        body = _windows(spread, loop.reduction, pointers, coordinates) + _unrolled("position", spread.positions, body)
    elif loop.reduction:
        body = _reduction(spread, loop.reduction, pointers, coordinates) + body
    return lines + _with_coordinates("first", coordinates, loop.shape, body)


def _total_type(reduction: Reduction) -> str:
    """Bytes are compared as ints, which takes half the instructions of int64_t."""
    is_narrow = reduction.reducer == "max" and _is_byte(reduction.term)
    return "int" if is_narrow else KIND_NAMES[kind_of(reduction.term)]


def _starting_totals(reduction: Reduction, sizes: str) -> list[str]:
    held = _total_type(reduction)
    start = "0" if held == "int" else literal(STARTING_TOTALS[reduction.reducer], kind_of(reduction.term))
    return [f"{held} totals{sizes};", f"wb::fill(totals, {start});"]


def _accumulation(reduction: Reduction, lanes: _Lanes, total: str) -> list[str]:
    term = lanes.value(reduction.term)
    return lanes.lanes(f"{total} = wb::{reduction.reducer}<{_total_type(reduction)}>({total}, {term});")


def _reduction(spread: Spread, reduction: Reduction, pointers: Mapping[Buffer, str], outer: list[str]) -> list[str]:
    inner = [f"r{axis}" for axis in range(len(reduction.extents))]
    axis = len(outer + inner if spread.packs_terms else outer) - 1
    lanes = _Lanes(pointers, outer + inner, axis, spread.width)
    adding = _accumulation(reduction, lanes, "totals[0]" if spread.packs_terms else "totals[lane]")

    # The number of passes is the same for all of a team, so the compiler can start their loads together.
    team, passes = spread.team, -(-spread.rounds // spread.team)
    turn = f"(pass * {team} + thread % {team})" if team > 1 else "pass"
    counter = f"{turn} * {spread.width}" if spread.packs_terms and spread.width > 1 else turn
    body = _with_coordinates(counter, inner, reduction.extents, lanes.packs + adding)
    if spread.rounds % team:
        body = _block(f"if ({turn} < {spread.rounds})", body)
    lines = [
        *_starting_totals(reduction, f"[{spread.outputs}]"),
        f"#pragma unroll {passes if passes <= _MOST_UNROLLED else 8}",
        *_block(f"for (unsigned pass = 0; pass < {passes}; ++pass)", body),
    ]
    if team > 1:
        combine = f"wb::{reduction.reducer}<{_total_type(reduction)}>"
        lines += [f"wb::share<{team}, {combine}>(totals);", f"if (thread % {team} != 0) return;"]
    return lines


def _windows(spread: Spread, reduction: Reduction, pointers: Mapping[Buffer, str], outer: list[str]) -> list[str]:
    *extents, taps = reduction.extents
    inner, passes = [f"r{axis}" for axis in range(len(extents))], spread.rounds // taps
    lanes = _SlidingLanes(pointers, outer, inner, spread)
    adding = _unrolled("tap", taps, _accumulation(reduction, lanes, "totals[position][lane]"))
    body = lanes.packs + _unrolled("position", spread.positions, adding)
    return [
        *_starting_totals(reduction, f"[{spread.positions}][{spread.width}]"),
        f"#pragma unroll {passes if passes <= 3 else 1}",
        *_block(f"for (int pass = 0; pass < {passes}; ++pass)", _with_coordinates("pass", inner, (*extents,), body)),
    ]
