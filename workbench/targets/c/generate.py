"""Writing a program as a folder of source: header, C, kernels and weights."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np

from workbench.compiler.ir.control_flow import ControlFlow
from workbench.compiler.ir.expressions import Buffer, Load, kind_for
from workbench.compiler.ir.index import Shape
from workbench.compiler.ir.program import Loop, Operation, Program
from workbench.compiler.passes.plan_memory import Placement, plan_arena, round_up
from workbench.compiler.render.c import C
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.names import identifier
from workbench.compiler.render.sizes import described_port, sizes_source
from workbench.compiler.render.source_map import Spans
from workbench.compiler.weights import MAGIC, checksum_of, plan_weights, write_weights
from workbench.compiler.work import work_of
from workbench.network.editor import Namer
from workbench.targets.c.control_flow import ControlCall, Step, control_call, control_lines, nested_steps
from workbench.targets.c.functions import RESOURCES, TEMPLATES, Functions, KernelCall
from workbench.targets.c.instructions import ALIGNMENT, Cpu
from workbench.targets.c.kernels.loop import loop_call
from workbench.targets.c.spec import COptions
from workbench_resources.c.engine import DESCRIPTION_FILE, WEIGHTS_FILE

KERNELS = "kernels"
_MOST_EMBEDDED_BYTES = 2_000_000
_NUMBERS_A_LINE = 8
_PLAN = partial(plan_arena, with_ports=False)


@dataclass(frozen=True)
class PortSource:
    name: str
    dtype: str
    shape: Shape
    variable: str
    is_input: bool
    counted_axis: int | None = None
    usual_shape: Shape | None = None

    @property
    def type(self) -> str:
        return C.type_name(np.dtype(self.dtype))

    @property
    def count(self) -> int:
        return int(np.prod(self.shape))

    @property
    def declaration(self) -> str:
        return f"{'const ' * self.is_input}{self.type} *{self.variable}"


@dataclass(frozen=True)
class Generated:
    # The fields of an EngineLayer, for each step.
    layers: list[dict[str, Any]]
    arena_bytes: int
    weight_bytes: int
    embeds_weights: bool


def ports_of(description: dict[str, Any]) -> list[PortSource]:
    """The inputs and then the outputs of an engine, from its description."""
    namer = Namer()
    return [
        PortSource(**port, variable=namer(f"{side}_{identifier(port['name']).lower()}"), is_input=side == "in")
        for side in ("in", "out")
        for port in description[f"{side}puts"]
    ]


def generate(
    program: Program,
    folder: Path,
    options: COptions,
    cpu: Cpu,
    plan: Callable[[Program, int], Placement] = _PLAN,
    header_lines: Sequence[str] = (),
) -> Generated:
    """Each If and While of the program is replaced by its step. `plan` lays out the arena, at an alignment."""
    name, alignment = options.c_name, cpu.instructions.alignment

    def step_of(operation: Operation) -> Step:
        if isinstance(operation, ControlFlow):
            return control_call(operation, step_of)
        return operation if isinstance(operation, Step) else loop_call(cast(Loop, operation), cpu)

    steps = [step_of(operation) for operation in program.operations]
    numbers = {step: number for number, step in enumerate([*steps, *nested_steps(steps)])}
    controls = [step for step in numbers if isinstance(step, ControlCall)]
    pairs = zip(program.operations, steps, strict=True)
    program.operations = [step if isinstance(step, ControlCall) else operation for operation, step in pairs]
    arena, weights = plan(program, alignment), plan_weights(program, alignment)
    embeds = not weights.offsets or {"embedded": True, "file": False}.get(
        options.weights, weights.size_bytes <= _MOST_EMBEDDED_BYTES
    )
    namer = Namer()
    arrays = {buffer: namer(f"{name}_w_{identifier(buffer.name)}") for buffer in weights.offsets} if embeds else {}
    offsets = dict(arena.offsets)
    for call in controls:
        offsets |= {buffer: offsets[call.scratch] + offset for buffer, offset in call.offsets.items()}
    places = {buffer: f"(void *)(job->tensors + {offset})" for buffer, offset in offsets.items()}
    places |= {buffer: f"(const void *)(job->weights + {offset})" for buffer, offset in weights.offsets.items()}
    places |= {port.buffer: f"job->inputs[{number}]" for number, port in enumerate(program.inputs)}
    places |= {port.buffer: f"job->outputs[{number}]" for number, port in enumerate(program.outputs)}
    for call in controls:
        places |= {buffer: places[outer] for buffer, outer in call.aliases.items()}
    used = {buffer for step in steps for buffer in step.reads}

    def pointer(operand: Buffer | Load | None) -> str:
        if operand is None:
            return "NULL"
        buffer, element = (operand.buffer, operand.index.offset) if isinstance(operand, Load) else (operand, 0)
        constant = "const " * places[buffer].startswith(("(const", "job->inputs"))
        text = arrays.get(buffer) or f"({constant}{C.type_name(buffer.dtype)} *){places[buffer]}"
        return f"{text} + {element}" if element else text

    def calls_of(body: list[Step]) -> list[str]:
        lines, state = [], ", state" * (cpu.threads > 1)
        for is_control, group in groupby(body, lambda step: isinstance(step, ControlCall)):
            own = [numbers[step] for step in group]
            calls = [f"{name}_control_{number}(job{state});" for number in own]
            lines += calls if is_control else [f"{name}_range(job{state}, {own[0]}, {own[-1] + 1});"]
        return lines

    functions = Functions(name)
    names = {step: functions.add_step(step) for step in numbers if isinstance(step, KernelCall)}
    fingerprint = "" if embeds else write_weights(weights, folder / WEIGHTS_FILE, header_bytes=ALIGNMENT)
    sizes = sizes_source(program)
    size_count = len(sizes.names) + bool(sizes.length) if sizes else 0
    description: dict[str, Any] = {
        "name": name,
        "instructions": cpu.instructions.name,
        "threads": cpu.threads,
        # The state comes first, at the next multiple of the alignment.
        "arena_bytes": arena.size_bytes + 2 * alignment + round_up(4 * size_count, alignment),
        "weight_file_bytes": 0 if embeds else ALIGNMENT + weights.size_bytes,
        "inputs": [described_port(program, x) for x in program.inputs],
        "outputs": [
            described_port(program, x) | ({"counted_axis": x.counted_axis} if x.elements else {})
            for x in program.outputs
        ],
        "steps": [
            {"name": step.title, "layers": step.layers, "precision": step.precision}
            | work_of([operation], operation.flops)
            for operation, step in zip(program.operations, steps, strict=True)
        ],
    }
    description |= {"size_rule": sizes.rule} if sizes else {}
    description |= {"state": program.state.described(arena.offsets)} if program.state else {}
    text = json.dumps(description, indent=1)
    (folder / DESCRIPTION_FILE).write_text(text + "\n", encoding="utf-8")
    values = description | {
        "instructions": cpu.instructions,
        "ports": ports_of(description),
        "kept": description.get("state"),
        "steps": steps,
        "numbers": numbers,
        "functions": names,
        "sized": functions.sized,
        "sizes": sizes,
        "sizes_offset": arena.size_bytes,
        "output_counts": [port.buffer.count for port in program.outputs],
        "controls": {call: control_lines(call, pointer, calls_of) for call in reversed(controls)},
        "count_offsets": {n: arena.offsets[port.elements] for n, port in enumerate(program.outputs) if port.elements},
        "pointers": lambda step: map(pointer, step.operands),
        "definitions": functions.definitions,
        "layers_of": functions.layers,
        "spans": (spans := Spans()),
        "headers": sorted(functions.headers),
        "embedded": [_embedded(buffer, variable) for buffer, variable in arrays.items() if buffer in used],
        "alignment": alignment,
        "header_lines": header_lines,
        "index_faults": program.index_faults,
        "status_offset": program.status and arena.offsets[program.status],
        "weights_header": MAGIC.decode() + fingerprint,
        "checksum": None if embeds else checksum_of(folder / WEIGHTS_FILE),
        "stamp": hashlib.sha256((text + fingerprint).encode()).hexdigest()[:16],
    }
    TEMPLATES.write("network.h", folder / f"{name}.h", **values)
    if values["embedded"]:
        TEMPLATES.write("weights.h", folder / f"{name}_weights.h", **values)
    shutil.copytree(RESOURCES / KERNELS, folder / KERNELS, copy_function=shutil.copyfile, dirs_exist_ok=True)
    spans.write(TEMPLATES.text("network.c", **values), folder / f"{name}.c")
    return Generated(description["steps"], description["arena_bytes"], weights.size_bytes, embeds)


def _embedded(buffer: Buffer, variable: str) -> dict[str, object]:
    assert buffer.data is not None
    flat = np.ascontiguousarray(buffer.data).ravel()
    texts: Iterable[str]
    if buffer.dtype.name in C.decode or (buffer.dtype.kind != "f" and buffer.dtype.itemsize < 4):
        texts = map(str, (flat.view(np.uint16) if buffer.dtype.name in C.decode else flat.astype(int)).tolist())
    elif buffer.dtype == np.float32 and np.isfinite(flat).all():
        texts = np.char.add(flat.astype(str), "f").tolist()
    else:
        texts = (literal(number, kind_for(buffer.dtype)) for number in flat.tolist())
    numbers = list(texts)
    rows = (", ".join(numbers[at : at + _NUMBERS_A_LINE]) for at in range(0, len(numbers), _NUMBERS_A_LINE))
    listed = ",\n".join(f"  {row}" for row in rows)
    return {
        "title": buffer.name,
        "type": C.type_name(buffer.dtype),
        "variable": variable,
        "count": buffer.count,
        "numbers": listed,
    }
