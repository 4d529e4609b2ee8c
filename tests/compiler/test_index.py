from itertools import permutations

import numpy as np
import pytest

from workbench.compiler.ir.index import Bound, Index, NotAffine

SHAPES = [(24,), (2, 12), (6, 4), (4, 6), (2, 3, 4), (4, 1, 3, 2), (2, 2, 2, 3, 1)]


def positions(index, shape):
    return np.tensordot(index.steps, np.indices(shape), 1) + index.offset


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
    assert Index((16, 1), 8).moves_in_packs(1, 8)
    assert not Index((12, 1), 8).moves_in_packs(1, 8)
    assert not Index((16, 1), 4).moves_in_packs(1, 8)
    assert not Index((16, 2)).moves_in_packs(1, 8)


def test_a_bound_that_no_element_breaks():
    assert Bound(Index((2, -1), 2), 9).always_holds((4, 3))
    assert not Bound(Index((2, -1), 1), 9).always_holds((4, 3))
    assert not Bound(Index((2, -1), 2), 8).always_holds((4, 3))
