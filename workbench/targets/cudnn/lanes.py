"""Expressions as CUDA statements for the lanes of a pack: consecutive elements that one instruction moves."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.compiler.ir.expressions import (
    FLOAT32,
    FLOAT64,
    INT64,
    Apply,
    Buffer,
    DType,
    Expression,
    Load,
    Number,
    Position,
    Select,
    Total,
    kind_of,
)
from workbench.compiler.ir.index import Bound
from workbench.compiler.render.dialect import FUNCTIONS, INTEGER_FUNCTIONS, literal
from workbench.compiler.render.expressions import index_text
from workbench.targets.cudnn.spreads import Spread, is_packed, stride_of

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16", "float64": "double", "bool": "bool"}


KIND_NAMES = {FLOAT32: "float", FLOAT64: "double", INT64: "int64_t"}


def bounds_text(bounds: Sequence[Bound], coordinates: Sequence[str]) -> str:
    return " && ".join(f"(unsigned)({index_text(b.index, coordinates)}) < {b.limit}u" for b in bounds)


class Dialect(ABC):
    """Writes one statement for each distinct part of an expression, into `statements`."""

    # Forms that it has for float32, in place of those in FUNCTIONS.
    functions: dict[str, str] = {}

    def __init__(self, coordinates: Sequence[str], total: str = "") -> None:
        self.coordinates = coordinates
        self.statements: list[str] = []
        self._total = total
        self._names: dict[Expression, str] = {}

    @abstractmethod
    def load(self, load: Load) -> str:
        """The text of this element's value."""

    def address(self, load: Load, coordinates: Sequence[str]) -> str:
        """The text of the element's position in its buffer."""
        text = index_text(load.index, coordinates)
        if load.shift is None:
            return text
        shift = f"(int){self.value(load.shift)}"
        return shift if text == "0" else f"{text} + {shift}"

    def value(self, expression: Expression) -> str:
        """The name or the literal that holds the expression's value."""
        if isinstance(expression, Number):
            return literal(expression.value, expression.kind)
        if isinstance(expression, Total):
            return self._total
        if expression not in self._names:
            text = self._text(expression)
            name = self._names[expression] = f"v{len(self._names)}"
            self.statements.append(f"const {KIND_NAMES[kind_of(expression)]} {name} = {text};")
        return self._names[expression]

    def applied(self, function: str, kind: DType, *arguments: str) -> str:
        """The text of a function of arguments of this kind."""
        own = self.functions.get(function) if kind == FLOAT32 else None
        form = own or (INTEGER_FUNCTIONS if kind == INT64 else FUNCTIONS)[function]
        return form.format(*arguments, f="f" * (kind == FLOAT32))

    def _text(self, expression: Load | Position | Apply | Select) -> str:
        if isinstance(expression, Load):
            return self.load(expression)
        if isinstance(expression, Position):
            return index_text(expression.index, self.coordinates)
        if isinstance(expression, Apply):
            arguments = expression.arguments
            return self.applied(expression.function, kind_of(arguments[-1]), *map(self.value, arguments))
        inside, outside = self.value(expression.inside), self.value(expression.outside)
        return f"{bounds_text(expression.bounds, self.coordinates)} ? {inside} : {outside}"


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


@dataclass
class Held:
    """The operands that a chain loads into registers before its first loop starts, so that their waits overlap."""

    registers: int  # That are still free.
    # Only a chain's first loop can load tensors ahead. The others load weights.
    takes_tensors: bool
    members: list[str] = field(default_factory=list)

    def place_for(self, buffer: Buffer, width: int, passes: int) -> str | None:
        needed = passes * -(-width * buffer.dtype.itemsize // 4)
        if needed > self.registers or (buffer.data is None and not self.takes_tensors):
            return None
        name, self.registers = f"held{len(self.members)}", self.registers - needed
        self.members.append(f"wb::Vector<{c_type(buffer.dtype)}, {width}> {name}{f'[{passes}]' * (passes > 1)};")
        return f"{name}[pass]" if passes > 1 else name


class Lanes(Dialect):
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
        self._own_names: dict[Expression, str] = {}
        # The loads that `hold_in` has moved ahead.
        self.fetches: list[str] = []
        self._held: Held | None = None
        self._passes = 1

    def hold_in(self, held: Held | None, passes: int = 1) -> None:
        self._held, self._passes = held, passes

    def value(self, expression: Expression) -> str:
        """Divisions and conversions are many times slower than other arithmetic, so the usual ones are avoided."""
        match expression:
            case Apply("to_float32", (byte,)) if is_byte(byte):
                return f"wb::byte_as_float({self.value(byte)})"
            case Apply("div", (x, Number(divisor, kind))) if kind == FLOAT32 and 1e-18 < abs(divisor) < 1e18:
                numbers = literal(divisor), literal(1 / float(np.float32(divisor)))
                return self._named(expression, "float", f"wb::divide({self.value(x)}, {', '.join(numbers)})")
            case Apply("to_int64", (Apply("min", (Apply("max", (level, Number(low))), Number(high))),)):
                match level:
                    case Apply("add", (Apply("round", (x,)), Number(zero))) if _is_level(x, low, high, zero):
                        limited = f"fminf(fmaxf({self.value(x)}, {literal(low - zero)}), {literal(high - zero)})"
                        return self._named(expression, "int", f"wb::nearest({limited}) + {int(zero)}")
        return super().value(expression)

    def _named(self, expression: Expression, c_kind: str, text: str) -> str:
        if expression not in self._own_names:
            self._own_names[expression] = f"u{len(self._own_names)}"
            self.statements.append(f"const {c_kind} {self._own_names[expression]} = {text};")
        return self._own_names[expression]

    def be_rough(self) -> None:
        """For a result of 16 bits or fewer, the hardware's own approximations are exact enough."""
        self.functions = self.functions | {"sigmoid": "__fdividef(1.0f, 1.0f + __expf(-{0}))"}

    def load(self, load: Load) -> str:
        is_whole = self._width == 1 or is_packed(load, self._axis, self._width)
        can_hold = is_whole and load.shift is None
        if self._held and can_hold and (place := self._held.place_for(load.buffer, self._width, self._passes)):
            self.fetches.append(f"{place} = wb::load<{self._width}>({self._arguments(load, self._of_pack)});")
            return f"{place}[lane]"
        if self._width == 1 or not is_whole:
            return f"wb::element({self._arguments(load, self.coordinates)})"
        name, self._pack_count = f"pack{self._pack_count}", self._pack_count + 1
        if load.shift is None:
            return self._pack(name, load)
        # The shift is the same for all lanes, and is worked out once in a scope of its own.
        once = Lanes(self._pointers, self._of_pack, self._axis, 1)
        last = f"return wb::load<{self._width}>({once._arguments(load, self._of_pack)});"
        self.packs += block(f"const auto {name} = [&]", [*once.statements, last], "}();")
        return f"{name}[lane]"

    def _pack(self, name: str, load: Load) -> str:
        self.packs.append(f"const auto {name} = wb::load<{self._width}>({self._arguments(load, self._of_pack)});")
        return f"{name}[lane]"

    def _arguments(self, load: Load, coordinates: Sequence[str]) -> str:
        text = f"{self._pointers[load.buffer]}, {self.address(load, coordinates)}"
        return f"{text}, {bounds_text(load.bounds, coordinates)}" if load.bounds else text

    def lanes(self, last: str) -> list[str]:
        return unrolled("lane", self._width, [*self.statements, last])


class SlidingLanes(Lanes):
    """For the terms of several positions of a window. Each pack that they share is loaded once, into an array."""

    def __init__(self, pointers: Mapping[Buffer, str], outer: list[str], inner: list[str], spread: Spread) -> None:
        super().__init__(pointers, [*outer, *inner, "tap"], len(outer) - 1, spread.width)
        self.coordinates = [*at_position(self.coordinates[: len(outer)]), *inner, "tap"]
        self._spread = spread

    def _pack(self, name: str, load: Load) -> str:
        loop = self._spread.loop
        stride = stride_of(load, len(loop.shape))
        assert stride is not None and loop.reduction is not None
        count = stride * (self._spread.positions - 1) + loop.reduction.extents[-1]
        self.packs.append(f"wb::Vector<{c_type(load.buffer.dtype)}, {self._width}> {name}[{count}];")
        filling = f"{name}[tap] = wb::load<{self._width}>({self._arguments(load, self._of_pack)});"
        self.packs += unrolled("tap", count, [filling])
        return f"{name}[{f'{stride} * position + ' if stride else ''}tap][lane]"


def _is_level(x: Expression, *limits: float) -> bool:
    return kind_of(x) == FLOAT32 and all(abs(limit) < 2**20 and limit == int(limit) for limit in limits)


def is_byte(integer: Expression) -> bool:
    """Whether it is read from uint8, or else is the level that pads such a tensor."""
    inside = integer.inside if isinstance(integer, Select) else integer
    is_padded = not isinstance(integer, Select) or 0 <= getattr(integer.outside, "value", -1) < 256
    return isinstance(inside, Load) and inside.buffer.dtype.name == "uint8" and is_padded


def at_position(coordinates: Sequence[str]) -> list[str]:
    return [*coordinates[:-2], f"({coordinates[-2]} + position)", coordinates[-1]]


def block(head: str, body: Iterable[str], end: str = "}") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), end]


def unrolled(name: str, count: int, body: Iterable[str]) -> list[str]:
    return ["#pragma unroll", *block(f"for (int {name} = 0; {name} < {count}; ++{name})", body)]
