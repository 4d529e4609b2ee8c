"""The cases of a self-test for a network that quantizes its inputs, chosen so that each output covers its whole range.

Rounding moves such a network by some steps whatever its inputs are. A class that no case favours would vary by no more
than that, and so could not show a fault. Many more cases are therefore run than are kept, and those come first in which
some output value is at its highest or its lowest. Noise has no say, or the tolerances would be too tight.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from workbench.bundle.cases import Case, CaseMaker
from workbench.bundle.synthetic_inputs import distributions_within_quantizers, distributions_without_data

_PICTURES_FOR_EACH_CASE = 8


class _ExtremeCases(CaseMaker):
    def cases(self, shapes: dict[str, tuple[int, ...]], count: int) -> list[Case]:
        pool = super().cases(shapes, count * (_PICTURES_FOR_EACH_CASE if self.image else 1))
        if not self.image:  # The quantizer holds any input to the range that the engine was made for.
            others = *distributions_within_quantizers(self.model), *distributions_without_data(self.model)
            turns = zip_longest(pool, *(self._drawn(each, shapes, count) for each in others))
            pool = [case for turn in turns for case in turn if case and case.is_finite] or pool
        rows = [np.concatenate([array.ravel() for array in case.outputs.values()]) for case in pool]
        if len({len(row) for row in rows}) > 1:
            return pool[:count]
        extremes = *np.argmax(rows, axis=0).tolist(), *np.argmin(rows, axis=0).tolist()
        return [pool[at] for at in dict.fromkeys([*extremes, *range(len(pool))])][:count]


def makers_for_quantized(maker: CaseMaker) -> Iterator[CaseMaker]:
    """Those to try in turn, if the usual cases could not fail. There are none if an input is not quantized."""
    if distributions := list(distributions_within_quantizers(maker.model)):
        yield _ExtremeCases(**vars(maker))
    if not (maker.image or maker.data):
        yield from (replace(maker, distribution=each) for each in distributions)
