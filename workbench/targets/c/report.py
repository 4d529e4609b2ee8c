"""What the report says of a `c` engine."""

from collections.abc import Sequence
from pathlib import Path

from workbench.base.formatting import scaled
from workbench.compiler.ir.program import Program
from workbench.compiler.report import row_of, write_report
from workbench.targets.c.footprint import Footprint
from workbench.targets.c.generate import Generated
from workbench.targets.c.instructions import Instructions, host_family
from workbench.targets.c.spec import COptions


def describe(
    folder: Path,
    program: Program,
    generated: Generated,
    options: COptions,
    instructions: Instructions,
    footprint: Footprint | None,
    times: Sequence[float | None] | None,
    notes: Sequence[str],
) -> None:
    """`footprint` is None if it was not compiled, and `times` if it was not run."""
    steps = zip(program.operations, generated.layers, times or [None] * len(program.operations), strict=True)
    rows = [row_of(each, layer["name"], layer["precision"], each.flops, ms) for each, layer, ms in steps]
    ports = sum(port.buffer.size_bytes for port in (*program.inputs, *program.outputs))
    code = max(0, footprint.object_bytes - generated.weight_bytes * generated.embeds_weights) if footprint else 0
    stack = footprint.stack_bytes if footprint else None
    family = instructions.family or host_family()
    totals = {
        "Flash": scaled(code + generated.weight_bytes, "B") + (f" on {family}" if footprint else " and the code"),
        "RAM": scaled(generated.arena_bytes + ports, "B"),
        "Stack": f"at most {scaled(stack, 'B')} on {family}" if stack else "not known",
        "Operations": scaled(sum(row.operations for row in rows)),
        "Instructions": instructions.title,
        "Threads": str(options.threads),
    }
    place = "compiled in" if generated.embeds_weights else "in weights.bin"
    explained = [
        f"Flash is {generated.weight_bytes:,} bytes of weights, {place}"
        + (f", and {code:,} of {family} code." if footprint else "."),
        f"RAM is the arena of {generated.arena_bytes:,} bytes, and {ports:,} for the inputs and outputs.",
        "The stack is the sum of the largest frames at each depth of calls, without the C library's.",
        "Another CPU or compiler gives other sizes of code and stack. To measure them, compile"
        f" {options.c_name}.c with the board's compiler and -O2 -fstack-usage -c: {options.c_name}.su then lists each"
        " function's frame, to be added along the calls, and the toolchain's size program gives the code.",
        "A convolution's operations are those of its definition. Winograd's method does fewer, with more weights.",
    ]
    write_report(folder, f"{options.c_name}: generated C", totals, rows, [*explained, *notes])
