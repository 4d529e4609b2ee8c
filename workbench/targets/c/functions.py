"""The C functions of a network. Steps that differ only in their operands share one."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Operation
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.names import comment
from workbench.compiler.render.templates import Templates
from workbench.network.graph import Namer
from workbench.targets.c.instructions import Cpu
from workbench_resources import RESOURCES as ALL_RESOURCES

RESOURCES = ALL_RESOURCES / "c"
TEMPLATES = Templates(RESOURCES / "templates", literal=literal)
# Stands for a function's name until it is known whether the function is new.
_OWN_NAME = "@"


@dataclass(frozen=True)
class Step:
    """One call in a run. `kernel` and `precision` are what the user is told of it."""

    kernel: str
    function: str
    arguments: tuple[str, ...]
    # How many threads can share it.
    parts: int
    precision: str = "fp32"


class Functions:
    """`address(buffer, element)` gives the text of a pointer."""

    def __init__(self, prefix: str, cpu: Cpu, address: Callable[[Buffer, int], str]) -> None:
        self.cpu = cpu
        self.definitions: list[str] = []
        self.headers: set[str] = set()
        self._prefix, self._address = prefix, address
        self._names: dict[str, str] = {}
        self._namer = Namer()

    def pointer(self, buffer: Buffer | None, element: int = 0) -> str:
        return self._address(buffer, element) if buffer else "NULL"

    def define(self, kind: str, template: str, layers: tuple[str, ...] | None = None, /, **values: object) -> str:
        """The name of the function that the template defines as `function`."""
        text = TEMPLATES.text(template, function=_OWN_NAME, **values)
        if "float16(" in text:
            self.headers.add("halves.h")
        if text not in self._names:
            name = self._names[text] = self._namer(f"{self._prefix}_{kind}")
            heading = "" if layers is None else f"/* {comment(title_of(layers))} */\n"
            self.definitions.append(heading + text.replace(_OWN_NAME, name).rstrip())
        return self._names[text]

    def instance(self, kind: str, *arguments: object) -> str:
        """One of the kernels' templates, named by its arguments so that networks in one translation unit share it."""
        words = [str(argument) for argument in arguments]
        name = "_".join(["wb", kind, *(re.sub("^WB_", "", word).lower() for word in words)])
        if name not in self._names:
            self._names[name] = name
            self.definitions.append(TEMPLATES.text("instances.c", kind=kind, function=name, arguments=words).rstrip())
        return name


class Scratch(Buffer):
    """Memory that one call uses for itself."""


class KernelCall(Operation):
    """What a row of the kernel table adds to the program."""

    @property
    def operands(self) -> tuple[Buffer | None, ...]:
        """All the memory that it touches."""
        raise NotImplementedError

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(buffer for buffer in self.operands if buffer and buffer not in self.results))

    def render(self, functions: Functions) -> Step:
        raise NotImplementedError


def title_of(layers: tuple[str, ...]) -> str:
    return ", ".join(layers) or "Copy"
