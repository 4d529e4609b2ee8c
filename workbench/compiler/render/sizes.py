"""The host code of a program with ranges: reading its sizes from the inputs' shapes, and giving the outputs' shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.compiler.ir.dimensions import shape_at
from workbench.compiler.ir.program import Port, Program
from workbench.network.shapes.extents import SIZES
from workbench.network.shapes.size_wording import allowed_sizes


@dataclass(frozen=True)
class SizesSource:
    names: list[str]
    usual: list[int]
    # Statements that fill `sizes` from the arrays in `shapes`, and return 0 at the first that the program cannot take.
    reading: list[str]
    # For each output, the statements that fill `shape` from `sizes`.
    output_shapes: list[list[str]]
    # What the user is told about the shapes that it takes.
    rule: str
    # With a cache: the size that is its length, what a run adds to that, and what else a run needs of it.
    length: str = ""
    added: str = ""
    needs: Sequence[str] = ()


def sizes_source(program: Program) -> SizesSource | None:
    if (sizes := program.sizes) is None:
        return None
    ranges, reading, seen, shapes = sizes.space.ranges, [], set[int](), []
    for place, (port, axes) in enumerate(zip(program.inputs, sizes.axes, strict=True)):
        for axis, (size, number) in enumerate(zip(port.shape, axes, strict=True)):
            given = f"shapes[{place}][{axis}]"
            if number is None or number in seen:
                reading.append(f"if ({given} != {size if number is None else f'{SIZES}[{number}]'}) return 0;")
                continue
            seen.add(number)
            reading.append(f"if ({given} < {ranges[number].low} || {given} > {ranges[number].high}) return 0;")
            reading.append(f"{SIZES}[{number}] = (int){given};")
        names = (str(size) if n is None else ranges[n].name for size, n in zip(port.shape, axes, strict=True))
        shapes.append(f"'{port.name}' as {' x '.join(names) or 'a scalar'}")
    growth = program.state and program.state.growth
    of_cache = [each for each in sizes.space.conditions if growth and growth.length in each.extent.sizes]
    reading += [f"if (!({condition})) return 0;" for condition in sizes.space.conditions if condition not in of_cache]
    return SizesSource(
        [each.name for each in ranges],
        list(sizes.usual.values()),
        reading,
        [[f"shape[{axis}] = {size};" for axis, size in enumerate(port.shape)] for port in program.outputs],
        f"The engine takes {', '.join(shapes)}, where {', and '.join(allowed_sizes(sizes.space))}.",
        *(f"{SIZES}[{growth.length}]", str(growth.added)) if growth else ("", ""),
        needs=[str(condition) for condition in of_cache],
    )


def described_port(program: Program, port: Port) -> dict[str, object]:
    """For an engine's description. With ranges, its `shape` is the largest along each axis."""
    described = {
        "name": port.name,
        "dtype": port.buffer.dtype.name,
        "shape": shape_at(port.shape, None),
    }
    return {**described} | ({"usual_shape": shape_at(port.shape, program.sizes.usual)} if program.sizes else {})
