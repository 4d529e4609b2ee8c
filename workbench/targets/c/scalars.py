"""Expressions as statements of plain C."""

from collections.abc import Mapping, Sequence

from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, Buffer, DType, Load, kind_of
from workbench.compiler.render.dialect import KIND_NAMES, Dialect, bounds_text

HALVES = (FLOAT16, BFLOAT16)
_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t", "bool": "uint8_t"}


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def as_stored(value: str, dtype: DType) -> str:
    if dtype in HALVES:
        return f"wb_to_{dtype.name}({value})"
    return value if dtype in KIND_NAMES else f"({c_type(dtype)}){value}"


class Scalars(Dialect):
    functions = {
        "round_to_half": "wb_from_float16(wb_to_float16({0}))",
        "round_to_bfloat": "wb_from_bfloat16(wb_to_bfloat16({0}))",
    }

    def __init__(self, pointers: Mapping[Buffer, str], coordinates: Sequence[str], total: str = "") -> None:
        super().__init__(coordinates, total)
        self.pointers = pointers

    def load(self, load: Load) -> str:
        dtype, text = load.buffer.dtype, f"{self.pointers[load.buffer]}[{self.address(load, self.coordinates)}]"
        if dtype in HALVES:
            text = f"wb_from_{dtype.name}({text})"
        elif dtype != kind_of(load):
            text = f"({KIND_NAMES[kind_of(load)]}){text}"
        return f"{bounds_text(load.bounds, self.coordinates)} ? {text} : 0" if load.bounds else text
