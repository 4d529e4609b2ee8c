"""Extents against plain integers, at every size."""

import operator
import random
from itertools import product

import pytest

from workbench.network.ranges import SizeRange
from workbench.network.shapes.extents import Extent, OpenSize, largest, lowest, maximum, minimum, value_at
from workbench.network.shapes.size_space import SizeSpace

RANGES = [SizeRange("a", 0, 9), SizeRange("b", 3, 14)]
POINTS = list(product(range(10), range(3, 15)))


def drawn(draw, sizes, depth):
    """An extent that is never negative, and its values at the points."""
    if not depth:
        number = draw.randrange(3)
        return (sizes[number], [point[number] for point in POINTS]) if number < 2 else (5, [5] * len(POINTS))
    (a, values), divisor = drawn(draw, sizes, depth - 1), draw.randint(2, 5)
    if draw.random() < 0.4:
        function = draw.choice([operator.floordiv, operator.mod])
        return function(a, divisor), [function(value, divisor) for value in values]
    b, others = drawn(draw, sizes, depth - 1)
    own, plain = draw.choice([(operator.add,) * 2, (operator.mul,) * 2, (minimum, min), (maximum, max)])
    return own(a, b), list(map(plain, values, others))


@pytest.mark.sweep(10)
@pytest.mark.parametrize("seed", range(200))
def test_arithmetic_and_bounds_are_those_of_integers(seed):
    extent, values = drawn(random.Random(seed), SizeSpace(RANGES).sizes, 3)
    assert [value_at(extent, dict(enumerate(point))) for point in POINTS] == values
    assert (lowest(extent), largest(extent)) == (min(values), max(values))
    assert isinstance(extent, Extent) == (len(set(values)) > 1)


def test_equal_functions_are_equal_and_an_order_that_changes_is_refused():
    a, b = SizeSpace(RANGES).sizes
    assert (a + 1) // 2 + a // 2 == a and a * b // b == a and b > 3 and b != 3
    for question in (lambda: a < b, lambda: range(a), lambda: a * 0.5):
        with pytest.raises(OpenSize):
            question()
