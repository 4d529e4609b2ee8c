"""Blocks and loops of C, as lists of lines."""

from collections.abc import Iterable

# In a large piece of a loop, inner loops of up to this many turns are written out.
MOST_UNROLLED = 9


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in body), "}"]


def loop(name: str, start: object, end: object, step: int, body: Iterable[str], unrolls: bool = False) -> list[str]:
    advance = f"{name} += {step}" if step > 1 else f"++{name}"
    return block(f"{'WB_UNROLL ' * unrolls}for (int {name} = {start}; {name} < {end}; {advance})", body)


def each_way(ways: int, body: list[str]) -> list[str]:
    """`body` for each `way` below `ways`."""
    return loop("way", 0, ways, 1, body, unrolls=ways > 1)
