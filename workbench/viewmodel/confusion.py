"""The order of a confusion matrix's classes.

A few classes keep the network's order. Of many, nearly every cell is empty, so the classes that are confused most come
first, each beside the class that it is confused with. What matters is then in the top left corner.
"""

from collections.abc import Mapping, Sequence

# How many samples have each pair of a row's class and a column's class. Pairs with no sample can be left out.
Counts = Mapping[tuple[int, int], int]
NO_CLASS = -1  # The answer of a network whose scores hold a NaN.
MOST_IN_ORDER = 20


def class_name(number: int, names: Sequence[str]) -> str:
    if number == NO_CLASS:
        return "NaN"
    return names[number] if number < len(names) and names[number] else str(number)


def confused_pairs(counts: Counts) -> list[tuple[int, int]]:
    """The cells off the diagonal, the fullest first."""
    return sorted((pair for pair, n in counts.items() if n and pair[0] != pair[1]), key=lambda p: (-counts[p], p))


def classes_in_order(counts: Counts, names: Sequence[str], wanted: str = "") -> list[int]:
    """Those that have a sample. With `wanted`, those whose names hold it and those that they are confused with."""
    counts = {pair: n for pair, n in counts.items() if n}
    if wanted := wanted.strip().casefold():
        found = {each for pair in counts for each in pair if wanted in class_name(each, names).casefold()}
        counts = {pair: n for pair, n in counts.items() if found.intersection(pair)}
    classes = sorted({each for pair in counts for each in pair}, key=lambda each: (each == NO_CLASS, each))
    if len(classes) <= MOST_IN_ORDER:
        return classes
    return list(dict.fromkeys([*(each for pair in confused_pairs(counts) for each in pair), *classes]))
