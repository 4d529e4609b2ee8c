"""The steps of a network and their C functions. Steps that differ only in their operands share one function."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from workbench.compiler.ir.expressions import FLOAT32, FLOAT64, INT64, Buffer, Load
from workbench.compiler.ir.program import Operation
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.names import comment
from workbench.compiler.render.templates import Templates
from workbench.network.editor import Namer
from workbench.network.shapes.extents import SIZES
from workbench_resources import RESOURCES as ALL_RESOURCES

RESOURCES = ALL_RESOURCES / "c"
TEMPLATES = Templates(RESOURCES / "templates", literal=literal)
# What the user is told that a step computes in, by the kind of its values.
PRECISIONS = {FLOAT64: "fp64", FLOAT32: "fp32", INT64: "integer"}
# Stands for a function's name until it is known whether the function is new.
_OWN_NAME = "@"


class Functions:
    def __init__(self, prefix: str) -> None:
        # By the name of each function, its text and the layers that use it.
        self.definitions: dict[str, str] = {}
        self.layers: dict[str, dict[str, None]] = defaultdict(dict)
        self.headers: set[str] = set()
        # Those that take the sizes of the run, after `part`.
        self.sized: set[str] = set()
        self._prefix, self._step_layers = prefix, tuple[str, ...]()
        self._names: dict[str, str] = {}
        self._namer = Namer()

    def add_step(self, step: "KernelCall") -> str:
        """The name of the function that it calls."""
        self._step_layers = step.layers
        return step.define(self)

    def define(self, kind: str, template: str, layers: tuple[str, ...] | None = None, /, **values: object) -> str:
        """The name of the function that the template defines as `function`."""
        text = TEMPLATES.text(template, function=_OWN_NAME, is_sized=False, **values)
        if is_sized := f"{SIZES}[" in text:
            text = TEMPLATES.text(template, function=_OWN_NAME, is_sized=True, **values)
        if "float16(" in text:
            self.headers.add("halves.h")
        if text not in self._names:
            name = self._names[text] = self._namer(f"{self._prefix}_{kind}")
            heading = "" if layers is None else f"/* {comment(', '.join(layers) or 'Copy')} */\n"
            self.definitions[name] = heading + text.replace(_OWN_NAME, name).rstrip()
            self.sized |= {name} if is_sized else set()
        self.layers[self._names[text]].update(dict.fromkeys(self._step_layers))
        return self._names[text]

    def kernel(self, kind: str, layers: tuple[str, ...], parameters: Iterable[str], shape: Mapping[str, object]) -> str:
        """A function that calls wb_<kind> of kernels/<kind>.h, with `shape` as the fields of its first argument."""
        self.headers.add(f"{kind}.h")
        fields = {name: _initializer(value) for name, value in shape.items()}
        return self.define(kind, "kernel.c", layers, kind=kind, parameters=list(parameters), shape=fields)

    def instance(self, kind: str, *arguments: object) -> str:
        """One of the kernels' templates, named by its arguments so that networks in one translation unit share it."""
        words = [str(argument) for argument in arguments]
        name = "_".join(["wb", kind, *(re.sub("^WB_", "", word).lower() for word in words)])
        if name not in self.definitions:
            self.definitions[name] = TEMPLATES.text("instances.c", kind=kind, function=name, arguments=words).rstrip()
        return name


@dataclass(frozen=True, eq=False)
class KernelCall(Operation):
    """One step: a call of the function that `define` gives, with a pointer for each operand and then `part`."""

    # What the user is told that it is.
    title: str
    layers: tuple[str, ...]
    writes: Buffer
    # A Load stands for the address of its first element.
    operands: Sequence[Buffer | Load | None]
    define: Callable[[Functions], str]
    # How many threads can share it.
    parts: int
    flops: int = 0
    precision: str = "fp32"
    may_overwrite: Buffer | None = None
    # Among the operands: what it writes beside `writes`, and memory that it uses for itself.
    also_writes: tuple[Buffer, ...] = ()
    scratch: Buffer | None = None

    @property
    def results(self) -> tuple[Buffer, ...]:
        return self.writes, *self.also_writes

    @property
    def reads(self) -> tuple[Buffer, ...]:
        buffers = (each.buffer if isinstance(each, Load) else each for each in self.operands if each)
        return tuple(dict.fromkeys(buffer for buffer in buffers if buffer not in self.results))

    def bytes_of(self, buffer: Buffer) -> int:
        return 0 if buffer is self.scratch else buffer.size_bytes


def _initializer(value: object) -> str:
    if isinstance(value, tuple):
        return f"{{{', '.join(map(_initializer, value))}}}"
    return literal(value) if isinstance(value, float) else str(int(value) if isinstance(value, bool) else value)
