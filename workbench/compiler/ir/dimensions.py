"""Dimensions: a fixed size, or a symbol with bounds whose size is known only when the network runs.

A `Symbol` is an integer that equals its upper bound in arithmetic. So buffers, strides and the arena are laid out for
the largest size, and index expressions stay affine. Only the extent of a loop changes from run to run:

    tokens = Symbol("tokens", 1, 512)    a tensor of [tokens, 64] has room for 512 rows, and a run fills the first few

The rest of the room holds no values, so an axis with a symbol is never merged with another or split.
"""

from math import prod
from typing import Self

Shape = tuple[int, ...]


class Symbol(int):
    name: str
    lowest: int

    def __new__(cls, name: str, lowest: int, highest: int) -> Self:
        symbol = super().__new__(cls, highest)
        symbol.name, symbol.lowest = name, lowest
        return symbol

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{self.name}={self.lowest}:{int(self)}"


def symbols_in(shape: Shape) -> list[tuple[Symbol, int]]:
    """Each symbol with its row-major stride. A reshape has to keep both."""
    return [(size, prod(shape[axis + 1 :])) for axis, size in enumerate(shape) if isinstance(size, Symbol)]
