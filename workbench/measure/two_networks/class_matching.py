"""Which class of one network is which of another.

The same number need not be the same class. So classes are matched by the labels that each network has been shown to
give them, and then by their names. Only where neither says anything are they matched by number, and the answers have to
bear that out. With [cat, dog] against [dog, bird, cat], the first network's 0 becomes 2 and its 1 becomes 0.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.data.class_order import folded
from workbench.network.tensors import Array

_MOST_CLASSES_TO_REORDER = 2000


@dataclass(frozen=True)
class Classes:
    count: int  # 0 where the outputs do not show it.
    names: Mapping[int, str]

    @property
    def are_all_named(self) -> bool:
        return bool(self.names) and len(self.names) >= self.count

    @property
    def end(self) -> int:
        return max(self.count, max(self.names, default=-1) + 1)


@dataclass(frozen=True)
class ClassMatch:
    """Numbers that serve both networks: the second's own, followed by those that only the first has."""

    first: Classes
    second: Classes
    pairs: Mapping[int, int]
    by_number: bool  # Whether the classes that are in no pair keep their numbers.

    @property
    def shared(self) -> int:
        return self.first.end if self.by_number else len(self.pairs)

    @property
    def is_assumed(self) -> bool:
        return self.by_number and len(self.pairs) < (self.first.end or 1)

    @property
    def is_reordered(self) -> bool:
        return any(one != other for one, other in self.pairs.items())

    @property
    def names(self) -> dict[int, str]:
        return {self.common(number): name for number, name in self.first.names.items()} | dict(self.second.names)

    def common(self, number: int) -> int:
        """Of a class of the first network."""
        if number < 0 or self.by_number:
            return number
        return self.pairs.get(number, max(self.second.end, max(self.pairs.values(), default=-1) + 1) + number)

    def common_of(self, numbers: Array) -> Array:
        present, places = np.unique(numbers, return_inverse=True)
        return np.array([self.common(int(each)) for each in present], int)[places].reshape(numbers.shape)


def match_classes(first: Classes, second: Classes, by_label: Iterable[tuple[int, int]] = ()) -> ClassMatch:
    """`by_label` has, for each label, its class in the first network and in the second."""
    pairs = dict(by_label)
    for number, name in first.names.items():  # ImageNet has two classes named crane.
        if number not in pairs and second.names.get(number) == name and number not in pairs.values():
            pairs[number] = number
    for spelling in (str, folded, _first_synonym):
        ones, others = _unique(first.names, spelling, set(pairs)), _unique(second.names, spelling, set(pairs.values()))
        pairs |= {number: others[name] for name, number in ones.items() if name in others}
    may_be_alike = first.count == second.count or 0 in (first.count, second.count)
    is_in_order = all(one == other for one, other in pairs.items())
    by_number = may_be_alike and is_in_order and not (first.are_all_named and second.are_all_named)
    return ClassMatch(first, second, pairs, by_number)


def is_borne_out(counts: Mapping[tuple[int, int], int]) -> bool:
    """Whether the answers fit the classes' numbers: they agree beyond chance, and no other order fits far better."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    total, agreed = sum(counts.values()), sum(n for (one, other), n in counts.items() if one == other)
    if agreed == total:
        return True
    rows, columns = defaultdict[int, int](int), defaultdict[int, int](int)
    for (one, other), number in counts.items():
        rows[one] += number
        columns[other] += number
    chance = sum(number * columns.get(each, 0) for each, number in rows.items()) / total**2
    if agreed / total - chance < 0.1 * (1 - chance):
        return False
    # A single sample fits any order.
    telling = {pair: n for pair, n in counts.items() if n > 1 or pair[0] == pair[1]}
    fullest = sorted(telling, key=lambda pair: -telling[pair])
    classes = list(dict.fromkeys(each for pair in fullest for each in pair))[:_MOST_CLASSES_TO_REORDER]
    places, matrix = {each: at for at, each in enumerate(classes)}, np.zeros((len(classes),) * 2)
    for (one, other), number in telling.items():
        if one in places and other in places:
            matrix[places[one], places[other]] = number
    gain = matrix[linear_sum_assignment(matrix, maximize=True)].sum() - matrix.trace()
    return bool(gain < max(4, 0.02 * total))


def _first_synonym(name: str) -> str:
    return folded(name.partition(",")[0])


def _unique(names: Mapping[int, str], spelling: Callable[[str], str], taken: set[int]) -> dict[str, int]:
    numbers = defaultdict[str, list[int]](list)
    for number in names.keys() - taken:
        numbers[spelling(names[number])].append(number)
    return {name: found[0] for name, found in numbers.items() if len(found) == 1}
