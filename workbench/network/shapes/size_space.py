"""The sizes that a network can run at: a range for each name, less those at which its layers do not fit together.

    height=224:1024, with a skip connection around a stride of 2    ->    the even heights
    past=0:1023, new=1:1024, total=1:1024, with a mask of `total`   ->    total is past + new, which is at most 1,024

A space makes the `Extent`s over its sizes, and answers questions about them. Some sample points settle most of those,
and interval arithmetic most of the rest. What is left is evaluated at every size. If there are too many sizes for that,
the answer is the cautious one: two extents count as different, and bounds are wider than they need be.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, prod
from typing import Any

import numpy as np

from workbench.network.ranges import SizeRange
from workbench.network.shapes import polynomials
from workbench.network.shapes.extents import (
    Atom,
    Extent,
    OpenSize,
    Point,
    always_at_most,
    evaluated,
    largest,
    lowest,
    scaled_up,
    terms_of,
    value_at,
)
from workbench.network.shapes.polynomials import Polynomial
from workbench.network.tensors import Array

_SAMPLES, _MOST_POINTS = 96, 2**24


class NoSizes(Exception):
    """No size of the ranges meets the conditions."""


@dataclass(frozen=True)
class Condition:
    """That an extent is zero, or else that it is not negative. Its extent belongs to an earlier, wider space."""

    extent: Extent
    is_equality: bool

    def holds(self, point: Point) -> Any:
        value = value_at(self.extent, point)
        return value == 0 if self.is_equality else value >= 0

    def __str__(self) -> str:
        return f"{self.extent} {'==' if self.is_equality else '>='} 0"


class SizeSpace:
    """The sizes are numbered in the order of `ranges`."""

    def __init__(self, ranges: Sequence[SizeRange], conditions: Sequence[Condition] = ()) -> None:
        self.ranges, self.conditions = tuple(ranges), tuple(conditions)
        # The sizes that follow from others, each as a sum of those.
        self.derived: dict[int, Polynomial] = {}
        for condition in conditions:
            self.derived |= _solved(condition)
        self.free = [number for number in range(len(ranges)) if number not in self.derived]
        self.values = {n: np.arange(ranges[n].low, ranges[n].high + 1, dtype=np.int64) for n in self.free}
        # Sizes that a condition joins form a group, whose valid combinations are listed.
        self._combinations: dict[frozenset[int], dict[int, Array]] = {}
        self._apply_conditions()
        self.atoms = [Atom("size", (number,)) for number in range(len(ranges))]
        self.results: dict[object, int] = {}
        self._extents: dict[bytes, list[Extent]] = {}
        self._points = self.completed(self._sample_points())
        self._atom_samples = [self._points[number] for number in range(len(ranges))]
        self._atom_bounds = {n: (int(values[0]), int(values[-1])) for n, values in self.values.items()}
        self.sizes: list[int] = [self._size(number) for number in range(len(ranges))]

    @property
    def joined_groups(self) -> list[frozenset[int]]:
        """The sizes that are valid only in some combinations."""
        return list(self._combinations)

    def narrowed(self, condition: Condition) -> "SizeSpace":
        return SizeSpace(self.ranges, (*self.conditions, condition))

    def completed(self, point: Point) -> dict[int, Any]:
        """With the sizes that follow from those given."""
        whole = dict(point)
        for number, terms in reversed(self.derived.items()):
            if all(size in whole for term in terms for size in term):
                whole[number] = evaluated(terms, whole.__getitem__)
        return whole

    def holds(self, point: Point) -> bool:
        """Whether the network takes these sizes."""
        is_within = all(point[number] in each for number, each in enumerate(self.ranges))
        return is_within and all(condition.holds(point) for condition in self.conditions)

    def nearest(self, wanted: Point) -> dict[int, int]:
        """The valid sizes that are closest to those wanted."""
        point: dict[int, Any] = {}
        for group in self._groups(self.free):
            own = self._listed(group)
            at = np.argmin(sum(((own[n] - wanted[n]) / max(1, wanted[n])) ** 2 for n in group))
            point |= {n: own[n][at] for n in group}
        return {number: int(size) for number, size in sorted(self.completed(point).items())}

    def extent(self, terms: Polynomial) -> int:
        """The one object for this function of the sizes."""
        if not any(terms):
            return int(terms.get((), 0))
        samples = evaluated(terms, self._atom_samples.__getitem__)
        if (samples == samples[0]).all() and self._is_zero(polynomials.added(terms, terms_of(-samples[0]))):
            return int(samples[0])
        alike = self._extents.setdefault(samples.tobytes(), [])
        for known in alike:
            if self._is_zero(polynomials.added(terms, polynomials.multiplied(known.terms, {(): -1}))):
                return known
        alike.append(made := Extent())
        made.space, made.terms, made.samples = self, terms, samples
        return made

    def quotient(self, a: int, b: int) -> int | None:
        terms = polynomials.divided(terms_of(a), terms_of(b)) if b else None
        if terms is None or all(factor.denominator == 1 for factor in terms.values()):
            return None if terms is None else self.extent(terms)
        top, divisor = scaled_up(terms, self._atom_samples.__getitem__)
        if np.any(top % divisor) or (grid := self._grid(self.sizes_in(terms))) is None:
            return None
        top, divisor = scaled_up(terms, lambda atom: self.atoms[atom].at(grid))
        return None if np.any(top % divisor) else self.extent(terms)

    def floor(self, a: int, b: int) -> int:
        """`a // b`. The atom's own dividend is never negative, so that C's division gives the same."""
        if not isinstance(a, int | np.integer | Extent) or not isinstance(b, int | np.integer | Extent):
            raise OpenSize
        if (key := ("floor", a, b)) not in self.results:
            self.results[key] = self._floor(a, b)
        return self.results[key]

    def _floor(self, a: int, b: int) -> int:
        if (exact := self.quotient(a, b)) is not None:
            return exact
        if largest(b) < 0:
            return -a // -b
        if lowest(b) < 1:
            raise OpenSize("It divides by a size that can be zero.")
        whole = 0
        if not isinstance(b, Extent) and all(factor.denominator == 1 for factor in terms_of(a).values()):
            whole = self.extent({term: factor // b for term, factor in terms_of(a).items() if factor // b})
        rest = a - whole * b
        if not always_at_most(0, rest):
            whole += lowest(rest) // lowest(b)
        return whole + self.atom(Atom("floor", (a - whole * b, b)))

    def atom(self, atom: Atom) -> int:
        """Its value. One that is a multiple of an earlier atom plus a constant is written so, and then divides well."""
        if (key := ("atom", atom)) in self.results:
            return self.results[key]
        number, samples = len(self.atoms), np.broadcast_to(atom.at(self._points), _SAMPLES)
        a, b = atom.arguments
        self.atoms.append(atom)
        self._atom_samples.append(samples)
        self._atom_bounds[number] = (
            (min(lowest(a), lowest(b)), min(largest(a), largest(b)))
            if atom.function == "min"
            else (lowest(a) // largest(b), largest(a) // lowest(b))
        )
        terms: Polynomial = {(number,): 1}
        for other in (n for n in range(number) if n not in self.derived and self.atoms[n].sizes <= atom.sizes):
            own = self._atom_samples[other]
            first, last = own.argmin(), own.argmax()
            run, rise = int(own[last] - own[first]), int(samples[last] - samples[first])
            if run and rise and ((samples - samples[first]) * run == (own - own[first]) * rise).all():
                slope = Fraction(rise, run)
                line = polynomials.added({(other,): slope}, {(): int(samples[first]) - slope * int(own[first])})
                if self._is_zero(polynomials.added(line, {(number,): -1})):
                    terms = line
                    break
        self.results[key] = self.extent(terms)
        return self.results[key]

    def sizes_in(self, terms: Polynomial) -> frozenset[int]:
        return frozenset(size for term in terms for atom in term for size in self.atoms[atom].sizes)

    def outer_bounds(self, terms: Polynomial) -> tuple[int, int]:
        """By interval arithmetic."""
        low = high = Fraction(0)
        for term, factor in terms.items():
            ends = [factor]
            for atom in term:
                products = [end * own for end in ends for own in self._atom_bounds[atom]]
                ends = [min(products), max(products)]
            low, high = low + min(ends), high + max(ends)
        return ceil(low), floor(high)

    def bounds_of(self, terms: Polynomial, samples: Array) -> tuple[int, int]:
        outer = self.outer_bounds(terms)
        if outer == (samples.min(), samples.max()) or max(map(abs, outer)) >= 2**62:
            return outer
        values = self.table(terms)
        return outer if values is None else (int(values.min()), int(values.max()))

    def table(self, terms: Polynomial) -> Array | None:
        """Its value at every size, or None if there are too many."""
        grid = self._grid(self.sizes_in(terms))
        return None if grid is None else np.asarray(evaluated(terms, lambda atom: self.atoms[atom].at(grid)))

    def _is_zero(self, terms: Polynomial) -> bool:
        if not terms:
            return True
        grid = self._grid(self.sizes_in(terms))
        return grid is not None and not np.any(scaled_up(terms, lambda atom: self.atoms[atom].at(grid))[0])

    def _size(self, number: int) -> int:
        if number not in self.derived:
            return self.extent({(number,): 1})
        return evaluated(self.derived[number], self._size)  # type: ignore[no-any-return]

    def _sources(self, numbers: Iterable[int]) -> frozenset[int]:
        """The free sizes behind these."""
        found: set[int] = set()
        for number in numbers:
            terms = self.derived.get(number)
            found |= {number} if terms is None else self._sources(size for term in terms for size in term)
        return frozenset(found)

    def _groups(self, numbers: Iterable[int]) -> list[frozenset[int]]:
        groups = (next((group for group in self._combinations if n in group), frozenset({n})) for n in sorted(numbers))
        return list(dict.fromkeys(groups))

    def _listed(self, group: frozenset[int]) -> dict[int, Array]:
        return self._combinations.get(group) or {number: self.values[number] for number in group}

    def _grid(self, numbers: Iterable[int]) -> dict[int, Array] | None:
        """Every valid combination of these sizes, as arrays that broadcast against each other."""
        lists = [self._listed(group) for group in self._groups(numbers)]
        if prod(len(next(iter(each.values()))) for each in lists) > _MOST_POINTS:
            return None
        return {n: values.reshape(-1, *(1,) * axis) for axis, each in enumerate(lists) for n, values in each.items()}

    def _apply_conditions(self) -> None:
        def within(number: int) -> Any:
            return lambda point: (
                (self.ranges[number].low <= point[number]) & (point[number] <= self.ranges[number].high)
            )

        tests = [(self._sources([number]), within(number)) for number in self.derived]
        tests += [(self._sources(each.extent.sizes), each.holds) for each in self.conditions if not _solved(each)]
        for numbers, test in sorted(tests, key=lambda each: len(each[0])):
            if (grid := self._grid(numbers)) is None:
                names = " and ".join(f"'{self.ranges[number].name}'" for number in sorted(numbers))
                raise OpenSize(f"It ties the sizes {names}, whose ranges give over {_MOST_POINTS:,} combinations.")
            shape = np.broadcast_shapes(*(values.shape for values in grid.values()))
            valid = np.broadcast_to(test(self.completed(grid)), shape)
            if not valid.any():
                raise NoSizes
            if not valid.all():
                kept = {number: np.broadcast_to(values, shape)[valid] for number, values in grid.items()}
                self.values |= {number: np.unique(values) for number, values in kept.items()}
                self._combinations = {key: own for key, own in self._combinations.items() if key.isdisjoint(kept)}
                self._combinations |= {frozenset(kept): kept} if len(kept) > 1 else {}

    def _sample_points(self) -> dict[int, Array]:
        """The ends of each group's list, in each pairing of up to four groups, and then seeded ones."""
        generator, points = np.random.default_rng(0), dict[int, Any]()
        for place, group in enumerate(self._groups(self.free)):
            own = self._listed(group)
            count = len(own[min(group)])
            ends = [*(-(corner >> place % 4 & 1) for corner in range(16)), *map(np.argmax, own.values())]
            chosen = np.concatenate([ends, np.arange(8) % count, generator.integers(0, count, _SAMPLES)])[:_SAMPLES]
            points |= {number: values[chosen] for number, values in own.items()}
        return points


def _solved(condition: Condition) -> dict[int, Polynomial]:
    """A size as the sum of others and a constant, if the condition says that it is one. The later size gives way."""
    terms, count = condition.extent.terms, len(condition.extent.space.ranges)
    is_linear = all(
        len(term) <= 1 and all(atom < count for atom in term) and own % 1 == 0 for term, own in terms.items()
    )
    for term in sorted(filter(None, terms), reverse=True) if condition.is_equality and is_linear else ():
        others = {other: -own * terms[term] for other, own in terms.items() if other != term}
        if abs(terms[term]) == 1 and any(others) and all(own > 0 for other, own in others.items() if other):
            return {term[0]: others}
    return {}
