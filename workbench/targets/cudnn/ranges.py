"""What a program with ranges needs: kernels that take extents, the sizes that are tuned, and its host code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Program
from workbench.compiler.kernels import Kernel
from workbench.compiler.render.gpu_loops import ThreadBody
from workbench.compiler.render.sizes import SizesSource, sizes_source
from workbench.network.shapes.extents import SIZES, is_open, lowest

# Each tuned size is about this many times the next.
_TUNED_RATIO, _MOST_TUNED = 4, 3
_SIZE = re.compile(rf"\b{SIZES}\[(\d+)\]")


@dataclass(frozen=True)
class Ranges:
    source: SizesSource
    # The values of the named sizes at which kernels are timed. An engine starts at the first.
    tuned: list[tuple[int, ...]]
    # The offset and the bytes of what must outlast the choosing of kernels: the inputs and the state.
    kept: list[tuple[int, int]]
    # The number of the size that is a cache's length.
    length: int | None = None


def ranges_of(program: Program, offsets: Mapping[Buffer, int]) -> Ranges | None:
    if program.sizes is None or (source := sizes_source(program)) is None:
        return None
    space, spans = program.sizes.space, dict[int, int]()
    length = program.state.growth.length if program.state and program.state.growth else None
    ends = {n: (each.low, each.low if n == length else each.high) for n, each in enumerate(space.ranges)}
    smaller = (
        space.nearest({n: max(low, high // _TUNED_RATIO**step) for n, (low, high) in ends.items()})
        for step in range(_MOST_TUNED)
    )
    for buffer in (*(port.buffer for port in program.inputs), *program.kept):
        if not is_open(offsets[buffer]):
            spans[offsets[buffer]] = max(spans.get(offsets[buffer], 0), buffer.size_bytes)
    tuned = dict.fromkeys(tuple(point.values()) for point in (program.sizes.usual, *smaller))
    return Ranges(source, list(tuned), sorted(spans.items()), length)


def over_ranges(kernel: Kernel[Any]) -> Kernel[Any]:
    """For a kernel that is told its sizes when it runs. Where a tensor can be empty, loops do the work."""

    def accepts(operation: TensorOperation) -> bool:
        tensors = (*operation.operands.values(), *operation.outputs)
        return all(lowest(x.count) > 0 for x in tensors if x.has_symbols) and kernel.accepts(operation)

    return replace(kernel, accepts=accepts, features={*kernel.features, "symbols"})


def with_sizes(bodies: list[ThreadBody], threads: int) -> tuple[list[ThreadBody], tuple[str, ...]]:
    """The bodies of a kernel's loops, reading the sizes that they use from its argument, and that argument's places.

    `threads` are those of the first loop. Where they are an extent, it is the only one.
    """
    if is_open(threads):
        bodies = [replace(body, run=[f"if (thread >= {threads}) return;", *body.run]) for body in bodies]
    used = [int(number) for body in bodies for line in (*body.fetch, *body.run) for number in _SIZE.findall(line)]
    numbers = range(max(used, default=-1) + 1)
    declaration = f"const int {SIZES}[] = {{{', '.join(f'int(memory.places[{n}])' for n in numbers)}}};"

    def declared(lines: list[str]) -> list[str]:
        return [declaration] * any(map(_SIZE.search, lines)) + lines

    bodies = [replace(body, run=declared(body.run), fetch=declared(list(body.fetch))) for body in bodies]
    return bodies, tuple(f"{SIZES}[{number}]" for number in numbers)
