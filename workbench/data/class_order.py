"""Which of a network's scores each label stands for.

Labels are matched with the names of the network's classes where those are known, and numbers are taken as written.
Any other numbering is only a convention of the training script: sorted names, or classes counted from 1. One that is
wrong gives a wrong top-1 and a bundle that calls a zero "eight". So a convention is taken only where the network's own
answers bear it out, and otherwise the user is asked.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.base.errors import InputError, nearest
from workbench.base.formatting import count
from workbench.data.dataset import ClassOrder
from workbench.data.holdout import spread_order
from workbench.data.questions import Choice, Question
from workbench.data.samples import Samples
from workbench.network.tensors import Array

# By label, as it is written.
Numbering = dict[str, int]
# The network's best class for each of some samples.
Answers = Callable[[Sequence[int]], Array]

_FIRST_LOOK, _TRIED_OF_A_CLASS, _MOST_TRIED = 32, 8, 512
# Labels of so many times fewer classes than the network has are those of another task.
_OTHER_TASK = 4
_GIVE_NAMES = "A file of class names, in the network's order, also answers it (--class-names FILE)."


class OtherClasses(InputError):
    """The labels have nothing to do with the network's classes."""


@dataclass(frozen=True)
class Labelling:
    """A set's labels, beside what is known of the network's classes."""

    samples: Samples
    place: str
    classes: int | None  # None where the outputs do not show how many there are.
    names: tuple[str, ...] = ()

    @cached_property
    def written(self) -> list[str]:
        """Each sample's label."""
        assert self.samples.labels is not None
        return [self.samples.label_words.get(label, str(label)) for label in self.samples.labels.tolist()]

    @cached_property
    def distinct(self) -> list[str]:
        return list(self.samples.label_words.values()) or sorted(set(self.written), key=int)

    @cached_property
    def trial(self) -> list[int]:
        """The samples to show the network: a first of every class, then a second, and so on."""
        seen, turns = Counter[str](), {}
        for index in spread_order(self.samples.count).tolist():
            turns[index] = seen[self.written[index]]
            seen[self.written[index]] += 1
        most = max(_TRIED_OF_A_CLASS, 4 * _FIRST_LOOK // len(seen))
        return sorted((i for i in turns if turns[i] < most), key=turns.__getitem__)[: max(_MOST_TRIED, len(seen))]

    @cached_property
    def stated(self) -> list[Numbering]:
        """What the files themselves say: by name, or by number."""
        by_name = self._by_name if len(self._by_name) == len(self.distinct) else {}
        as_written = {} if self.samples.label_words else {label: int(label) for label in self.distinct}
        return self._possible([by_name, as_written])

    @cached_property
    def conventions(self) -> list[Numbering]:
        if self.samples.label_words:
            spellings: list[Callable[[str], str]] = (
                [str, folded] if len(self.distinct) <= (self.classes or math.inf) else [folded]
            )
            orders = (str, str.casefold, _with_numbers_in_order)
            return self._possible(self._sorted(same, order) for same in spellings for order in orders)
        # MATLAB counts from 1, TensorFlow puts a background first, and torchvision sorts 10 before 2.
        shifted = [{label: int(label) + shift for label in self.distinct} for shift in (-1, 1)]
        is_whole = len(self.distinct) == self.classes
        return self._possible([*shifted, *(self._sorted(str, order) for order in (int, str) if is_whole)])

    def hits(self, numbering: Numbering, indices: Sequence[int], answers: Array) -> Array:
        return np.asarray(np.array([numbering[self.written[index]] for index in indices]) == answers)

    def kappa(self, numbering: Numbering, indices: Sequence[int], answers: Array) -> float:
        """Cohen's kappa: the share of the way from chance to all right. It is 0 where luck could explain the hits."""
        labels, tried = Counter(numbering[self.written[index]] for index in indices), len(indices)
        if tried < 2:
            return 0.0
        hits = int(self.hits(numbering, indices, answers).sum())
        by_luck = (sum(labels[answer] for answer in answers.tolist()) - hits) / (tried * (tried - 1))
        chance = max(by_luck if len(labels) > 1 else 0, 1 / (self.classes or max(len(labels), 2)))
        luck = sum(math.comb(tried, n) * chance**n * (1 - chance) ** (tried - n) for n in range(hits, tried + 1))
        return (hits / tried - chance) / (1 - chance) if luck < (0.1 if hits == tried else 0.01) else 0.0

    def numbering(self, order: ClassOrder, answers: Answers | None) -> Numbering:
        """`answers` is None if the network cannot be asked."""
        if order == "sorted":
            if (found := self._in_sorted_order) is None:
                raise InputError(f"{self._counts}, so they cannot be numbered in sorted order.", "Correct the labels.")
            return found
        if answers is None:
            if order == "auto" and self.stated:
                return self.stated[0]
            raise self._doubt(None)
        if order == "answers":
            return dict.fromkeys(self.distinct, 0) | self._usual_answers(self.trial, answers(self.trial))
        first = self.trial[:_FIRST_LOOK]
        if self.stated and self.kappa(self.stated[0], first, answers(first)) > 0.5:
            return self.stated[0]
        trial = self.trial[: 2 * _FIRST_LOOK] if self.stated or self._are_few else self.trial
        given = answers(trial)
        best = max(
            [*self.stated, *self.conventions], key=lambda each: self.hits(each, trial, given).sum(), default=None
        )
        if best is not None and self._is_borne_out(best, trial, given):
            if not self._by_name or not self.samples.label_words or self._by_name.items() <= best.items():
                return best
        elif self.stated and (self.stated[0] == self._by_name or not self._are_few):
            return self.stated[0]
        raise self._doubt(None if self._are_few else answers(self.trial))

    def _is_borne_out(self, numbering: Numbering, trial: Sequence[int], answers: Array) -> bool:
        """Good top-1 is not enough: ten classes with two swapped give 80%."""
        if self.kappa(numbering, trial, answers) < 0.3:
            return False
        if numbering in self.stated:
            return True
        given: dict[int, Counter[int]] = defaultdict(Counter)
        for index, answer in zip(trial, answers.tolist(), strict=True):
            given[numbering[self.written[index]]][answer] += 1
        usual = {number: found.most_common(1)[0] for number, found in given.items()}
        if self.samples.label_words and len(set(numbering.values())) != (self.classes or len(given)):
            return all(given[number][number] == times for number, (_, times) in usual.items())
        # A weak class loses its samples to one that keeps its own. A misnumbered one takes a score that is free.
        is_free = {number: 3 * found[number] < found.total() for number, found in given.items()}
        misplaced = sum(
            times
            for number, (answer, times) in usual.items()
            if answer != number and 2 * times > given[number].total() and is_free.get(answer, False)
            if times > 1 or usual[answer][0] == number
        )
        return misplaced < max(2, len(trial) // 50)

    def suggested(self, indices: Sequence[int], answers: Array) -> list[Numbering]:
        """The numbering that the answers suggest, if they tell the classes apart and are enough to show one."""
        usual = self._usual_answers(indices, answers)
        is_apart = len(set(usual.values())) >= len(set(map(folded, usual)))
        return [usual] if is_apart and not self._are_few and len(indices) >= 3 * len(usual) else []

    def _usual_answers(self, indices: Sequence[int], answers: Array) -> Numbering:
        given: dict[str, Counter[int]] = defaultdict(Counter)
        for index, answer in zip(indices, answers.tolist(), strict=True):
            given[self.written[index]][max(answer, 0)] += 1
        return {label: found.most_common(1)[0][0] for label, found in given.items()}

    @cached_property
    def _by_name(self) -> Numbering:
        """The labels that name one class: exactly, or but for case and accents, or by one of its synonyms."""
        exact, loose, synonyms = (defaultdict[str, set[int]](set) for _ in range(3))
        for number, name in enumerate(self.names):
            exact[unicodedata.normalize("NFC", name)].add(number)
            loose[folded(name)].add(number)
            for synonym in re.sub(r"^n\d{8}\s", r"\g<0>,", name).split(","):
                synonyms[folded(synonym)].add(number)
        found = {
            label: exact[unicodedata.normalize("NFC", label)] or loose[folded(label)] or synonyms[folded(label)]
            for label in self.distinct
        }
        return {label: min(numbers) for label, numbers in found.items() if len(numbers) == 1}

    def _sorted(self, same: Callable[[str], str], order: Callable[[str], str | int]) -> Numbering:
        """Spellings that are the `same` are one class, which sorts by the commonest of them."""
        times = Counter(self.written)
        usual = {same(label): label for label in sorted(self.distinct, key=times.__getitem__)}
        numbers = {same(label): number for number, label in enumerate(sorted(usual.values(), key=order))}
        return {label: numbers[same(label)] for label in self.distinct}

    @property
    def _in_sorted_order(self) -> Numbering | None:
        if not self.samples.label_words:
            return next(iter(self._possible([self._sorted(str, int)])), None)
        both = self._possible([self._sorted(folded, str), self._sorted(str, str)])
        return min(both, key=lambda each: len(set(each.values())) != self.classes, default=None)

    def _possible(self, numberings: Iterable[Numbering]) -> list[Numbering]:
        limit = self.classes or math.inf
        return [each for each in numberings if each and min(each.values()) >= 0 and max(each.values()) < limit]

    @property
    def _are_few(self) -> bool:
        reach = len(self.distinct) if self.samples.label_words else int(self.distinct[-1]) + 1
        return self.classes is not None and _OTHER_TASK * reach <= self.classes and 2 * len(self._by_name) <= reach

    @property
    def _counts(self) -> str:
        listed = ", ".join(self.distinct[:10]) + ", …" * (len(self.distinct) > 10)
        labels = f"The labels in {self.place} have {count(len(self.distinct), 'class', 'classes')} ({listed})"
        return f"{labels}, and the network has {self.classes:,}" if self.classes else labels

    def _doubt(self, answers: Array | None) -> InputError:
        if self._are_few:
            return OtherClasses(f"{self._counts}. The classes do not match.")
        choices = [Choice(title="Do without the labels, and without top-1", settings={"class_order": "ignore"})]
        if self._in_sorted_order is not None:
            is_whole = len(set(self._in_sorted_order.values())) == (self.classes or len(self.distinct))
            choice = Choice(title="Number the classes in sorted order", settings={"class_order": "sorted"})
            choices.insert(0 if is_whole and answers is None else 1, choice)
        if answers is not None:
            usual = self._usual_answers(self.trial, answers)
            if (
                len(set(usual.values())) >= len(set(map(folded, usual))) - 1
                and self.kappa(usual, self.trial, answers) > 0.5
            ):
                pairs = [f"{label} is {number}" for label, number in sorted(usual.items(), key=lambda pair: pair[1])]
                listed = ", ".join(pairs[:4]) + ", …" * (len(pairs) > 4)
                choices.insert(
                    0,
                    Choice(title=f"Number them as the network answers: {listed}", settings={"class_order": "answers"}),
                )
        return Question.of(
            "Which class is each label?", f"{self._counts}. {self._cause(answers)}", choices, _GIVE_NAMES
        )

    def _cause(self, answers: Array | None) -> str:
        words, unknown = self.samples.label_words, [label for label in self.distinct if label not in self._by_name]
        if words and self._by_name and unknown:
            close = nearest(unknown[0], {name: name for name in self.names})
            return f"It has no class named '{unknown[0]}'." + (f" Did you mean '{close}'?" if close else "")
        if words and self._by_name:
            return "Its answers do not bear out the order of the classes' names."
        if not words:
            return f"Its classes are numbered from 0, so none is {self.distinct[-1]}."
        if self.classes and len(set(map(folded, self.distinct))) != self.classes:
            fault = "missing" if len(self.distinct) < self.classes else "extra or misspelt"
            return f"The classes do not match: some are {fault}, so sorted order would shift the others."
        if answers is None or self._in_sorted_order is None:
            return "Nothing shows in which order it has them, since it cannot be run yet."
        right = self.hits(self._in_sorted_order, self.trial, answers)
        return f"Its answers do not bear out sorted order, in which {right.sum()} of {len(right)} samples are right."


def folded(name: str) -> str:
    """Without case, Latin accents and separators."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    return re.sub(r"[\s_-]+", "", letters) or name


def _with_numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
