"""Extents: whole numbers that depend on the sizes of a run's inputs, such as `384 * tokens` or `(height + 1) // 2`.

An `Extent` stands wherever a size, a stride or a count can, and has an integer's arithmetic. It is a polynomial over
the named sizes and over atoms, which are rounded quotients and minima. Every size has bounds, so questions about an
extent are answered exactly, for all the sizes of its `SizeSpace` at once:

    a == b    They are equal at every size. A result that is the same at every size is a plain int.
    a < b     They differ, and a is never the larger. So `tokens > 1` holds for 1 to 256 tokens, as `tokens != 1` does.

The general case must therefore also be right where the two happen to meet, and `always_at_most` asks the strict
question. An order that changes with the size raises `OpenSize`, and so does any use as a plain number, as in `range()`
or NumPy. Code that was written for fixed sizes thus either holds for every size, or stops. A choice that only concerns
speed asks about `largest(extent)`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import lcm, prod
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from workbench.network.shapes import polynomials
from workbench.network.shapes.polynomials import Polynomial

if TYPE_CHECKING:
    from workbench.network.shapes.size_space import SizeSpace

    _Integer = int  # It goes wherever an int does.
else:
    _Integer = object

# The array of the named sizes in generated code.
SIZES = "sizes"
# By the number of each named size: its value, or an array of them.
Point = Mapping[int, Any]
_LARGEST_INT32 = 2**31 - 1


class OpenSize(Exception):
    """Something needs one number where there is a range of them."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason or "It needs a fixed size along an axis that has a range.")


@dataclass(frozen=True)
class Atom:
    """A named size, by its number, or a function of two numbers that no polynomial gives."""

    function: Literal["size", "floor", "min"]
    arguments: tuple[int, ...]

    def at(self, point: Point) -> Any:
        if self.function == "size":
            return point[self.arguments[0]]
        a, b = (value_at(each, point) for each in self.arguments)
        return np.minimum(a, b) if self.function == "min" else a // np.maximum(b, 1)

    @cached_property
    def sizes(self) -> frozenset[int]:
        if self.function == "size":
            return frozenset(self.arguments)
        return frozenset(size for each in self.arguments if isinstance(each, Extent) for size in each.sizes)

    def __str__(self) -> str:
        if self.function == "size":
            return f"{SIZES}[{self.arguments[0]}]"
        a, b = self.arguments
        return f"({a} < {b} ? {a} : {b})" if self.function == "min" else f"({a} / {b})"


class Extent(_Integer):
    """Only its space makes one, and never two for the same function. Its text is an expression of the C family."""

    __array_ufunc__ = None  # NumPy's scalars then leave their arithmetic to it.
    space: "SizeSpace"
    terms: Polynomial
    # Its values at the space's sample points.
    samples: Any

    @cached_property
    def sizes(self) -> frozenset[int]:
        """The numbers of the named sizes that it depends on."""
        return self.space.sizes_in(self.terms)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return self.space.bounds_of(self.terms, self.samples)

    def _combined(self, function: Callable[[Polynomial, Polynomial], Polynomial], other: object) -> Any:
        if not isinstance(other, int | np.integer | Extent):
            return self._refuse() if isinstance(other, float | np.floating | np.ndarray) else NotImplemented
        key = function, self, other
        if key not in self.space.results:
            self.space.results[key] = self.space.extent(function(self.terms, terms_of(other)))
        return self.space.results[key]

    def __add__(self, other: int) -> int:
        return self if other == 0 else self._combined(polynomials.added, other)

    def __mul__(self, other: int) -> int:
        return self if other == 1 else self._combined(polynomials.multiplied, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __floordiv__(self, other: int) -> int:
        return self if other == 1 else self.space.floor(self, other)

    def __rfloordiv__(self, other: int) -> int:
        return self.space.floor(other, self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def _sign(self, other: int) -> int:
        if other is self:
            return 0
        if always_at_most(other, self):
            return 1
        return -1 if always_at_most(self, other) else self._refuse()

    def __lt__(self, other: int) -> bool:
        return self._sign(other) < 0

    def __le__(self, other: int) -> bool:
        return self._sign(other) <= 0

    def __gt__(self, other: int) -> bool:
        return self._sign(other) > 0

    def __ge__(self, other: int) -> bool:
        return self._sign(other) >= 0

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise OpenSize

    __index__ = __int__ = __float__ = __array__ = __truediv__ = __rtruediv__ = __pow__ = bit_length = _refuse

    @cached_property
    def _text(self) -> str:
        divisor = lcm(*(Fraction(factor).denominator for factor in self.terms.values()))
        whole = {term: int(factor * divisor) for term, factor in self.terms.items()}
        reach = self.space.outer_bounds({term: abs(factor) for term, factor in whole.items()})[1]
        is_wide, parts = reach > _LARGEST_INT32, []
        for term, factor in sorted(whole.items(), key=lambda each: (each[1] < 0, not each[0], each[0])):
            factors = [str(self.space.atoms[atom]) for atom in term] + [str(abs(factor))] * (
                abs(factor) != 1 or not term
            )
            parts.append(f"{'-' if factor < 0 else '+'} {'(int64_t)' * is_wide}{' * '.join(factors)}")
        text = " ".join(parts).removeprefix("+ ")
        text = text if divisor == 1 else f"({text}) / {divisor}"
        if is_wide and max(map(abs, self.bounds)) <= _LARGEST_INT32:
            return f"((int)({text}))"
        return text if [(len(term), factor) for term, factor in self.terms.items()] == [(1, 1)] else f"({text})"

    def __repr__(self) -> str:
        return self._text

    def __format__(self, _: str) -> str:
        return self._text


def terms_of(number: Any) -> Polynomial:
    return number.terms if isinstance(number, Extent) else {(): int(number)} if number else {}


def is_open(*numbers: object) -> bool:
    """Whether any of them depends on the sizes."""
    return any(isinstance(number, Extent) for number in numbers)


def lowest(number: int) -> int:
    return number.bounds[0] if isinstance(number, Extent) else number


def largest(number: int) -> int:
    return number.bounds[1] if isinstance(number, Extent) else number


def largest_shape(shape: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(largest, shape))


def always_at_most(a: int, b: int) -> bool:
    """Whether `a <= b` at every size."""
    gap = b - a
    if not isinstance(gap, Extent):
        return gap >= 0
    return bool(gap.samples.min() >= 0) and (gap.space.outer_bounds(gap.terms)[0] >= 0 or lowest(gap) >= 0)


def minimum(a: int, b: int) -> int:
    """The smaller at each size."""
    if always_at_most(a, b):
        return a
    if always_at_most(b, a):
        return b
    space = next(each.space for each in (a, b) if isinstance(each, Extent))
    return space.atom(Atom("min", (a, b)))


def maximum(a: int, b: int) -> int:
    return a + b - minimum(a, b)


def clamped(number: int, low: int, high: int) -> int:
    return minimum(maximum(number, low), high)


def from_start(index: int, size: int) -> int:
    """A negative index counts from the end. Whether it is one may change with the sizes."""
    return index + size * clamped(-index, 0, 1)


def exact_quotient(a: int, b: int) -> int | None:
    """The whole number whose product with `b` is `a` at every size, if there is one."""
    space = next((each.space for each in (a, b) if isinstance(each, Extent)), None)
    if space is None:
        return a // b if b and a % b == 0 else None
    return space.quotient(a, b)


def value_at(number: int, point: Point) -> Any:
    """Its value for some sizes. Arrays of sizes give an array."""
    if not isinstance(number, Extent):
        return number
    return evaluated(number.terms, lambda atom: number.space.atoms[atom].at(point))


def evaluated(terms: Polynomial, value_of: Callable[[int], Any]) -> Any:
    top, divisor = scaled_up(terms, value_of)
    return top if divisor == 1 else top // divisor


def scaled_up(terms: Polynomial, value_of: Callable[[int], Any]) -> tuple[Any, int]:
    """Its value as a numerator and a denominator."""
    divisor = lcm(*(factor.denominator for factor in terms.values()))
    values = {atom: value_of(atom) for atom in {atom for term in terms for atom in term}}
    products = (prod((values[atom] for atom in term), start=int(factor * divisor)) for term, factor in terms.items())
    return sum(products), divisor
