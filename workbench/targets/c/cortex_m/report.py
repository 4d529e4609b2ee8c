"""What a microcontroller's engine says of itself: its arithmetic, its notes, and report.html."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.base.formatting import count, scaled
from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.expressions import Buffer
from workbench.compiler.ir.program import Operation, Program
from workbench.compiler.report import row_of, write_report
from workbench.targets.c.cortex_m.convolution import LayerCall
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.int8_ports import Int8Ports
from workbench.targets.c.functions import KernelCall
from workbench.targets.c.generate import Generated
from workbench.targets.usage import Usage

_NAMES_SHOWN = 8


def arithmetic_of(program: Program) -> str:
    """What the weighted layers run in, or the other steps where there are none."""
    calls = list(_calls_in(program))
    layers = Counter(call.precision for call in calls if isinstance(call, LayerCall))
    lowest = "int8" if layers["int8"] else "fp64" if any(call.precision == "fp64" for call in calls) else "fp32"
    return f"{lowest}, {count(layers['fp32'], 'layer')} fp32" if layers["fp32"] and lowest != "fp32" else lowest


def notes_on(program: Program, int8_ports: Int8Ports) -> Iterator[str]:
    """Whether an int8 engine is integer-only, and which of its layers are not."""
    calls = list(_calls_in(program))
    if any(call.precision == "fp64" for call in calls):
        yield "Its fp64 arithmetic is many times slower than fp32 on a microcontroller."
    asked = any(int8_ports.values())
    if not asked and not any(call.precision == "int8" for call in calls):
        return
    floats = [call for call in calls if _uses_floats(call)]
    if not floats:
        yield "It is integer-only: no step uses floats."
        return
    ports = (("inputs", program.inputs), ("outputs", program.outputs))
    left = [x.name for side, each in ports for x in each if x.buffer.dtype.kind == "f" and asked]
    if left:
        yield f"These stay floats, since the network does not quantize them: {_listed(left)}."
    inner = _between_int8_layers(program.operations)
    if within := [
        call for call in floats if asked or call in inner or call not in program.operations or _is_layer(call)
    ]:
        yield f"It is not integer-only. These layers compute in floats: {_listed(_layers_of(within))}."
    else:
        yield (
            "It is integer-only from its first int8 layer to its last, and uses floats only before and after them. "
            "With int8_io=true it takes and gives int8, and quantizes its ends too."
        )


def describe(folder: Path, name: str, core: Core, program: Program, generated: Generated, usage: Usage | None) -> None:
    """`usage` is None if it has not run."""
    steps = zip(program.operations, generated.layers, strict=True)
    rows = [row_of(each, layer["name"], layer["precision"], each.flops) for each, layer in steps]
    totals = {"Weights": scaled(generated.weight_bytes, "B"), "Arena": scaled(generated.arena_bytes, "B")}
    notes = ["It has not been run."]
    if usage:
        rows = [replace(row, instructions=step.instructions) for row, step in zip(rows, usage.steps, strict=True)]
        sizes = {"Flash": usage.flash_bytes, "RAM": usage.ram_bytes, "Stack": usage.stack_bytes}
        totals = {"Instructions": scaled(usage.instructions)} | {key: scaled(size, "B") for key, size in sizes.items()}
        notes = [
            f"Instructions were counted on {core.emulated}, for made-up inputs. They are not cycles.",
            f"Flash is {usage.weight_bytes:,} bytes of weights, and {usage.flash_bytes - usage.weight_bytes:,} of code"
            f" as {usage.compiler} compiles it with -O2, with what it calls of the C library.",
            f"RAM is the arena of {usage.arena_bytes:,} bytes, the inputs and the outputs. The stack is how deep that"
            " run went, and an interrupt adds to it.",
        ]
    totals |= {"Operations": scaled(sum(row.operations for row in rows)), "Core": core.title}
    write_report(folder, f"{name}: generated C", totals, rows, notes)


def _calls_in(program: Program) -> Iterator[KernelCall]:
    return (each for part in programs_in(program) for each in part.operations if isinstance(each, KernelCall))


def _uses_floats(call: KernelCall) -> bool:
    return call.precision.startswith("fp") or call.writes.dtype.kind not in "iub"


def _is_layer(call: KernelCall) -> bool:
    """A weighted layer in floats, or a loop that does the work of one."""
    return call.precision != "int8" and (isinstance(call, LayerCall) or any(x.quantized for x in call.reads))


def _between_int8_layers(operations: Sequence[Operation]) -> set[Operation]:
    after: set[Buffer] = set()
    before: set[Buffer] = set()
    for each in operations:
        if getattr(each, "precision", "") == "int8" or not after.isdisjoint(each.reads):
            after.update(each.results)
    for each in reversed(operations):
        if getattr(each, "precision", "") == "int8" or not before.isdisjoint(each.results):
            before.update(each.reads)
    return {each for each in operations if each.writes in after and each.writes in before}


def _layers_of(calls: Sequence[KernelCall]) -> list[str]:
    return list(dict.fromkeys(layer for call in calls for layer in call.layers))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + f", and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
