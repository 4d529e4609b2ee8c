"""Numbers as people type and paste them, and their way into a network's inputs.

`0, 0, 0.05, 0`, `[0 0 0.05 0]` and a spreadsheet's row with decimal commas are all the same four values.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.number_parsing import Mark, decimal_mark, parse_number
from workbench.network.signature import OUT_OF_RANGE, Signature
from workbench.network.tensors import Array, Arrays, TensorInfo, shape_text

Sizes = tuple[int | None, ...]
_WRAPPING = re.compile(r"\b(?:(?:np|numpy|torch)\.)?(?:array|tensor|float\d*)\(|,\s*dtype=[\w.]+|[\[\](){}]")
_LONGEST_QUOTED = 24


def parse_value(text: str, subject: str = "The value", mark: Mark | None = None) -> float:
    """With a decimal point or a decimal comma. `mark` is the one that its neighbours show."""
    text = text.strip()
    mark, shown = mark or decimal_mark([text]), text[:_LONGEST_QUOTED] + "…" * (len(text) > _LONGEST_QUOTED)
    if not text:
        raise InputError(f"{subject} is empty.", "Write a number, such as -0.5.")
    if mark is None:
        raise InputError(
            f"{subject} is '{shown}', whose comma could mark decimals or thousands.", "Write it with a decimal point."
        )
    if (number := parse_number(text, mark)) is None or not math.isfinite(number):
        kind = "a number" if number is None else "a finite number"
        raise InputError(f"{subject} is '{shown}', which is not {kind}.", "Write one such as -0.5.")
    return number


def parse_values(text: str, wanted: int | None = None) -> tuple[float, ...]:
    """Commas part the values, unless other marks do and so give the `wanted` count, or semicolons and tabs do."""
    bare = _WRAPPING.sub(" ", text).strip()
    by_commas = re.split(r"\s*[,;]\s*|\s+", bare.rstrip(",; ")) if bare else []
    by_others = re.split(r" *[;\t] *|\s+", bare.rstrip("; "))
    if len(by_others) > 1 and all(re.fullmatch(r"[^,]*(\d,\d[^,]*)?", cell) for cell in by_others):
        is_from_a_sheet = bare == text.strip() and re.search("[;\t]", bare)
        if is_from_a_sheet or len(by_others) == wanted:
            mark = decimal_mark(by_others)
            return tuple(parse_value(cell, f"Value {place}", mark) for place, cell in enumerate(by_others, 1))
    return tuple(parse_value(cell, f"Value {place}") for place, cell in enumerate(by_commas, 1))


def sizes_of(signature: Signature, tensor: TensorInfo) -> Sizes:
    """Of one sample, with None for each open size. That includes a first axis that counts time steps."""
    sizes = signature.sample_sizes(tensor)
    return (None, *sizes[1:]) if tensor.has_open_batch and not signature.is_batched else sizes


def value_count(signature: Signature) -> int | None:
    """Of one sample. None if that depends on an open size."""
    shapes = [sizes_of(signature, tensor) for tensor in signature.inputs]
    return None if any(None in sizes for sizes in shapes) else sum(math.prod(filter(None, each)) for each in shapes)


def as_rows(values: Sequence[float], signature: Signature) -> Arrays:
    """One sample, with a first axis of 1. Open sizes are those that the count of the values implies."""
    shapes = [sizes_of(signature, tensor) for tensor in signature.inputs]
    known = [math.prod(filter(None, sizes)) for sizes in shapes]
    fixed = sum(size for size, sizes in zip(known, shapes, strict=True) if None not in sizes)
    step = sum(known) - fixed
    if any(sizes.count(None) > 1 for sizes in shapes):
        raise InputError(
            "The network leaves several sizes open, so a list of values has no one shape.",
            "Give a file of arrays, or set the input's shape on the Network page or with `workbench shape`.",
        )
    steps, rest = divmod(len(values) - fixed, step) if step else (1, len(values) - fixed)
    if rest or steps < 1:
        takes = f"{fixed:,} + " * bool(fixed) + f"a multiple of {step:,}" if step else f"{fixed:,}"
        parts = (f"'{each.name}' ({shape_text(sizes)})" for each, sizes in zip(signature.inputs, shapes, strict=True))
        raise InputError(
            f"{count(len(values), 'value was', 'values were')} given, but the network takes {takes}.",
            f"Give the values of {', then '.join(parts)}, with commas between them.",
        )
    rows, start = {}, 0
    for tensor, sizes in zip(signature.inputs, shapes, strict=True):
        shape = tuple(size or steps for size in sizes)
        numbers = np.array(values[start : start + math.prod(shape)], float)
        rows[tensor.name] = in_type_of(tensor, numbers, start).reshape(1, *shape)
        start += numbers.size
    if fault := signature.why_out_of_range({name: array.shape[1:] for name, array in rows.items()}):
        raise InputError(f"The sample {fault}.", OUT_OF_RANGE)
    return rows


def in_type_of(tensor: TensorInfo, numbers: Array, before: int = 0) -> Array:
    """A flat array, unless its input cannot hold it. `before` values come ahead of it in the user's list."""
    dtype = np.dtype(tensor.dtype)
    if dtype.kind not in "biuf":
        raise InputError(f"The input '{tensor.name}' takes {dtype.name}, which cannot be typed.", "Give a file.")
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    if not (fits := np.isfinite(converted) if dtype.kind == "f" else converted == numbers).all():
        place = int(fits.argmin())
        kind = "finite number" if dtype.kind == "f" else "whole number"
        raise InputError(
            f"Value {before + place + 1} is {numbers[place]:g}, which '{tensor.name}' cannot take.",
            f"Give a {kind} that {dtype.name} can hold.",
        )
    return converted


def flat_values(rows: Arrays) -> tuple[float, ...]:
    """The reverse of `as_rows`. Each has the fewest digits that give the same number in its own type."""
    return tuple(
        float(str(value)) if array.dtype.kind == "f" else float(value)
        for array in rows.values()
        for value in array.flat
    )
