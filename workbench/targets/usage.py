"""What an engine takes of a microcontroller, and whether that fits the limits that the user has given."""

import re
from typing import Literal

from pydantic import PositiveInt

from workbench.base.errors import InputError
from workbench.base.formatting import scaled
from workbench.base.records import Record

Resource = Literal["instructions", "flash", "ram", "stack"]
RESOURCES: dict[Resource, str] = {"instructions": "Instructions", "flash": "Flash", "ram": "RAM", "stack": "Stack"}
LARGEST_LIMIT = 10**12
# A data sheet's K, as in 256K or 256 KB, is 1024 bytes.
_BYTES = {"": 1, "B": 1, "kB": 10**3, "MB": 10**6} | dict.fromkeys(("K", "KB", "KiB"), 2**10) | {"MiB": 2**20}
_COUNTS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}


class CountedStep(Record):
    name: str
    layers: tuple[str, ...]
    precision: str
    instructions: int


class Usage(Record):
    """Of one run. Instructions are counted under an emulator, and are not cycles."""

    core: str  # Such as Cortex-M4.
    instructions: int
    # Code and weights, with what they call of the C library.
    flash_bytes: int
    # The arena, the inputs and the outputs, and any variables of the C library. The stack is not among them.
    ram_bytes: int
    stack_bytes: int
    weight_bytes: int
    arena_bytes: int
    compiler: str
    steps: tuple[CountedStep, ...] = ()

    def of(self, resource: Resource) -> int:
        return self.instructions if resource == "instructions" else int(getattr(self, f"{resource}_bytes"))

    def __str__(self) -> str:
        flash, ram, stack = (amount_text(each, self.of(each)) for each in ("flash", "ram", "stack"))
        return f"{scaled(self.instructions)} instructions, {flash} of flash, {ram} of RAM and {stack} of stack"


class Limits(Record):
    """The most that an engine may take: instructions for one run, and bytes. None is no limit."""

    instructions: PositiveInt | None = None
    flash: PositiveInt | None = None
    ram: PositiveInt | None = None
    stack: PositiveInt | None = None

    def of(self, resource: Resource) -> int | None:
        limit: int | None = getattr(self, resource)
        return limit

    def needed(self, usage: Usage, resource: Resource) -> int:
        """The stack lies in RAM, so it counts against that limit too."""
        return usage.of(resource) + usage.stack_bytes * (resource == "ram")

    def exceeded_by(self, usage: Usage) -> list[Resource]:
        return [each for each in RESOURCES if (limit := self.of(each)) and self.needed(usage, each) > limit]

    def fits(self, usage: Usage) -> bool | None:
        """None if there are no limits."""
        return None if self == Limits() else not self.exceeded_by(usage)

    def excess_of(self, usage: Usage) -> str:
        """Such as "its flash is 1.20 kB over the limit of 32.0 kB". Empty if it fits."""
        subjects = {"instructions": "instructions are", "flash": "flash is", "ram": "RAM with the stack is"}
        return ", and ".join(
            f"its {subjects.get(each, 'stack is')} {amount_text(each, self.needed(usage, each) - limit)} over the "
            f"limit of {amount_text(each, limit)}"
            for each in self.exceeded_by(usage)
            if (limit := self.of(each))
        )


def amount_text(resource: Resource, amount: int) -> str:
    return scaled(amount, "" if resource == "instructions" else "B")


def limit_text(resource: Resource, limit: int | None) -> str:
    """The shortest that `parse_limit` reads as exactly this number."""
    units = ("M", "k") if resource == "instructions" else ("MB", "kB", "MiB", "KiB")
    factors = _COUNTS | _BYTES
    texts = (f"{limit // factors[unit]} {unit}" for unit in units if limit and limit % factors[unit] == 0)
    return next(texts, str(limit or ""))


def parse_limit(resource: Resource, given: object) -> int | None:
    """A number, or a text such as "256 KiB" or "2.5M". None, an empty text and "none" are no limit."""
    if given is None or (text := str(given).strip()).lower() in ("", "none"):
        return None
    units, example = (_COUNTS, "2.5M") if resource == "instructions" else (_BYTES, "64000, 64kB, 64KiB or 1MiB")
    found = re.fullmatch(r"([0-9]{1,13}(?:\.[0-9]{1,9})?) ?([A-Za-z]*)", text)
    limit = round(float(found[1]) * units[found[2]]) if found and found[2] in units else 0
    if not 1 <= limit <= LARGEST_LIMIT:
        raise InputError(
            f"'{text[:40]}' cannot be a limit of {RESOURCES[resource] if resource == 'ram' else resource}.",
            f"Give a number from 1 to {LARGEST_LIMIT:,}, such as {example}. To have no limit, give none.",
        )
    return limit


def not_timed(subject: str) -> InputError:
    return InputError(
        f"{subject} is for a microcontroller, and runs here under an emulator, whose time says nothing of a board's.",
        "`workbench bench` counts its instructions, and `workbench profile` those of each layer.",
    )
