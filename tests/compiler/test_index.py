from itertools import permutations

import numpy as np
import pytest

from workbench.compiler.ir.index import Bound, Index, NotAffine

SHAPES = [(24,), (2, 12), (6, 4), (4, 6), (2, 3, 4), (4, 1, 3, 2), (2, 2, 2, 3, 1)]


def positions(index, shape):
    return np.tensordot(index.strides, np.indices(shape), 1) + index.offset


@pytest.mark.parametrize("new", SHAPES)
def test_a_reshape_keeps_every_element_or_is_refused(new):
    old, kept = (2, 3, 4), 0
    for index in [Index.packed(old, order) for order in permutations(range(3))] + [Index((0, 0, -1), 3)]:
        try:
            reshaped = index.reshaped(old, new)
        except NotAffine:
            assert index != Index.packed(old)
            continue
        np.testing.assert_array_equal(positions(reshaped, new).ravel(), positions(index, old).ravel())
        kept += 1
    assert kept


def test_packs_must_be_aligned():
    assert Index((16, 1), 8).moves_in_vectors(1, 8)
    assert not Index((12, 1), 8).moves_in_vectors(1, 8)
    assert not Index((16, 1), 4).moves_in_vectors(1, 8)
    assert not Index((16, 2)).moves_in_vectors(1, 8)


def test_a_bound_that_no_element_breaks():
    assert Bound(Index((2, -1), 2), 9).always_holds((4, 3))
    assert not Bound(Index((2, -1), 1), 9).always_holds((4, 3))
    assert not Bound(Index((2, -1), 2), 8).always_holds((4, 3))


def test_delinearizing_gives_the_coordinates_of_every_element_or_is_refused():
    random, sizes, shape, kept = np.random.default_rng(0), (5, 4, 6), (3, 2, 2), 0
    for _ in range(400):
        index = Index(tuple(random.choice([-24, -6, -1, 0, 1, 2, 3, 6, 7, 24], 3).tolist()), int(random.integers(120)))
        places = positions(index, shape)
        if places.min() < 0 or places.max() >= 120:
            continue
        try:
            coordinates = index.delinearized(sizes, shape)
        except NotAffine:
            continue
        kept += 1
        np.testing.assert_array_equal([positions(each, shape) for each in coordinates], np.unravel_index(places, sizes))
    assert kept > 40


def test_a_padded_window_is_delinearized_only_with_its_bounds():
    column = Index((0, 1, 1), -1)
    index, shape = Index((6, 1, 1), -1), (4, 6, 3)
    assert index.delinearized((4, 6), shape, [Bound(column, 6)]) == [Index((1, 0, 0)), column]
    with pytest.raises(NotAffine):
        index.delinearized((4, 6), shape)
