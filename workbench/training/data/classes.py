"""The classes of a training set, and which of the network's scores stands for each.

The network keeps its classes if the labels are those very classes. Otherwise the labels are the new classes, in sorted
order. Numbers alone do not show that they are the network's: ten folders of digits fit a network of ten animals. They
take its names only where its answers bear that out.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.base.errors import InputError, nearest
from workbench.data.class_order import Labelling
from workbench.data.samples import Samples, SomeSamples
from workbench.network.tensors import Array
from workbench.training.data.examples import Examples

# The network's best class for each of some samples.
Answers = Callable[[Samples, Sequence[int]], Array]
_LOOKED_AT = 48


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    numbers: dict[str, int]  # By the `spelling` of a label.
    are_the_networks: bool

    def of(self, examples: Examples) -> Array:
        """Each sample's class."""
        assert examples.labels is not None
        numbers = {label: self.numbers.get(spelling(label)) for label in set(examples.labels)}
        for index, label in enumerate(examples.labels):
            if numbers[label] is None:
                close = nearest(label, {name: name for name in self.names})
                raise InputError(
                    f"In {examples.place}, {examples.samples.name_of(index)} is of the class '{label}', which the "
                    "training data does not have.",
                    f"Did you mean '{close}'?" if close else "Add samples of it to the training data, or take it out.",
                )
        return np.array([numbers[label] for label in examples.labels], np.int64)


def spelling(label: str) -> str:
    """What two ways to write one class share. The case of a letter or two may be all that tells classes apart."""
    words = " ".join(unicodedata.normalize("NFKC", label).replace("_", " ").split()) or label
    return words.casefold() if len(words) > 2 else words


def classes_of(
    examples: Examples, own_names: Sequence[str], scores: int, given_names: Sequence[str], answers: Answers | None
) -> Classes:
    """`own_names` are the network's, if they are known, and `scores` is the size of its output."""
    assert examples.labels is not None
    if not examples.samples.labels_are_names:
        raise InputError(
            f"The labels in {examples.place} would name the classes, but the encoding of their file is unclear.",
            "Save the label file in UTF-8.",
        )
    # A class is named by its commonest spelling.
    usual = {spelling(label): label for label, _ in reversed(Counter(examples.labels).most_common())}
    ordered = sorted(usual, key=_sort_key)
    names = tuple(" ".join(unicodedata.normalize("NFC", usual[key]).split()) or usual[key] for key in ordered)
    numbers = {key: number for number, key in enumerate(ordered)}
    if given_names:
        return _with_names(examples, ordered, tuple(given_names), tuple(own_names))
    if len(ordered) != max(scores, 2):
        return Classes(names, numbers, are_the_networks=False)
    if own := networks_classes(examples, own_names, scores, answers):
        is_named = bool(own_names) or not all(map(str.isdecimal, ordered))
        by_number = sorted(ordered, key=own.numbers.__getitem__)
        if len(set(own.numbers.values())) == len(ordered):
            fallback = tuple(names[numbers[key]] for key in by_number) if is_named else names
            return Classes(tuple(own_names) or fallback, own.numbers, are_the_networks=scores > 1)
    return Classes(names, numbers, are_the_networks=not own_names and ordered == list(map(str, range(scores))))


def networks_classes(
    examples: Examples, own_names: Sequence[str], scores: int, answers: Answers | None, *, trusts_numbers: bool = False
) -> Classes | None:
    """The labels as classes of the network, of which they may be only some. None if nothing shows that they are."""
    assert examples.labels is not None
    keys, count = sorted(set(map(spelling, examples.labels)), key=_sort_key), max(scores, 2)
    names = tuple(own_names) or tuple(map(str, range(count)))
    by_name = {spelling(name): number for number, name in enumerate(own_names)}
    if by_name.keys() >= set(keys):
        return Classes(names, {key: by_name[key] for key in keys}, are_the_networks=True)
    are_numbers = all(key.isdecimal() and len(key) < 10 for key in keys)
    if answers is None:
        if trusts_numbers and are_numbers and int(keys[-1]) < count:
            return Classes(names, {key: int(key) for key in keys}, are_the_networks=True)
        return None
    samples = SomeSamples(examples.samples, range(examples.samples.count))
    places = {key: int(key) if are_numbers else number for number, key in enumerate(keys)}
    samples.labels = np.array([places[spelling(label)] for label in examples.labels])
    samples.label_words = {} if are_numbers else dict(enumerate(keys))
    labelling = Labelling(samples, str(examples.place), count, tuple(own_names))
    if not (candidates := [*labelling.stated, *labelling.conventions]):
        return None
    trial = labelling.trial[:_LOOKED_AT]
    given = answers(examples.samples, trial)
    best = max(candidates, key=lambda each: labelling.hits(each, trial, given).sum())
    # Words that are not the network's names stay the user's classes, however well it tells them apart.
    is_renamed = bool(own_names) and not are_numbers and best not in labelling.stated
    if is_renamed or labelling.kappa(best, trial, given) <= 0.5:
        return None
    numbers = {key: best[str(int(key)) if are_numbers else key] for key in keys}
    return Classes(names, numbers, are_the_networks=True)


def _with_names(examples: Examples, keys: list[str], names: tuple[str, ...], own_names: tuple[str, ...]) -> Classes:
    """In the order that the user gave. Labels are those names, or count them from 0 or from 1."""
    by_name = {spelling(name): number for number, name in enumerate(names)}
    from_0, from_1 = ({str(number + first): number for number in range(len(names))} for first in (0, 1))
    for numbers in (by_name, from_0, from_1):
        if numbers.keys() >= set(keys):
            return Classes(names, numbers, are_the_networks=names == own_names)
    odd = next(key for key in keys if key not in (from_0 if keys[0].isdecimal() else by_name))
    raise InputError(
        f"The label '{odd}' in {examples.place} is none of the {len(names):,} class names that were given.",
        "Correct the names, or leave them out.",
    )


def _sort_key(key: str) -> tuple[int, str]:
    return (int(key), "") if re.fullmatch(r"-?[0-9]{1,18}", key) else (10**18, key)
