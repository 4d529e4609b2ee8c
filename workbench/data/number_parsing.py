"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_SPACES = str.maketrans({"\u2212": "-", " ": "", "'": "", "’": ""})
# A space between digits that sets off no thousands.
_TWO_NUMBERS = re.compile(r"\d +(?!\d{3}(?!\d))\d")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)|#?n/?a|#(num|div/0|value)!|null|", re.IGNORECASE)
_FORMS = {
    mark: re.compile(rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:\{other}\d{{3}})+|\d+)(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def parse_number(cell: str, mark: Mark) -> float | None:
    """None for text. An empty cell, or a spreadsheet's mark for a missing value, is NaN."""
    text = unicodedata.normalize("NFKC", cell)
    if " " in text and _TWO_NUMBERS.search(text):
        return None
    text = text.translate(_SPACES)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if _FORMS[mark].fullmatch(text):
        return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(text.lower(), float("nan") if _NOT_FINITE.fullmatch(text) else None)


def is_number(cell: str) -> bool:
    return bool(cell) and (parse_number(cell, ".") is not None or parse_number(cell, ",") is not None)


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The one that a cell such as 0,5 or 1.25 shows the table to use. None if its commas could be read either way."""
    has_comma = False
    for cell in cells:
        with_point, with_comma = parse_number(cell, "."), parse_number(cell, ",")
        if (with_point is None) != (with_comma is None):
            return "," if with_point is None else "."
        has_comma = has_comma or ("," in cell and with_point is not None)
    return None if has_comma else "."
