"""Walking a graph."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def reachable(starts: Iterable[Item], neighbours: Callable[[Item], Iterable[Item | None]]) -> list[Item]:
    """The starts and all that can be reached from them, each once. A neighbour that is None is passed over."""
    found = dict.fromkeys(starts)
    waiting = list(found)
    while waiting:
        for item in neighbours(waiting.pop()):
            if item is not None and item not in found:
                found[item] = None
                waiting.append(item)
    return list(found)
