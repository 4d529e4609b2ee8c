"""Blocks and loops of the C family, as lists of lines."""

from collections.abc import Iterable


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(body), "}"]


def for_loop(
    name: str, start: object, end: object, body: Iterable[str], stride: int = 1, prefix: str = "", type_: str = "int"
) -> list[str]:
    advance = f"{name} += {stride}" if stride > 1 else f"++{name}"
    return block(f"{prefix}for ({type_} {name} = {start}; {name} < {end}; {advance})", body)
