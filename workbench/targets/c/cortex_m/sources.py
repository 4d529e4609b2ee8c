"""Writing a microcontroller's engine as a folder of source: the network, its kernels, and the emulated board."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError
from workbench.base.formatting import scaled
from workbench.compiler.ir.program import Program
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.templates import Templates
from workbench.compiler.weights import plan_weights
from workbench.targets.c.cortex_m.arena import plan_small_arena
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.c.cortex_m.int8_ports import Int8Ports
from workbench.targets.c.cortex_m.toolchain import BOARD
from workbench.targets.c.functions import RESOURCES as C_RESOURCES
from workbench.targets.c.generate import KERNELS, Generated, generate, ports_of
from workbench.targets.c.instructions import Cpu
from workbench.targets.c.spec import COptions
from workbench_resources.c.engine import DESCRIPTION_FILE

RESOURCES = C_RESOURCES / "cortex_m"
TEMPLATES = Templates(RESOURCES / "templates", literal=literal)
# Of the emulated board's flash for code, and of its RAM for the stack and the tensors inside branches and loops.
_ROOM_FOR_THE_REST = 2**19


def write_sources(program: Program, folder: Path, options: COptions, core: Core, int8_ports: Int8Ports) -> Generated:
    _check_fits_board(program, core)
    macros = list(_macros(program, options.c_name, int8_ports))
    in_flash = options.changed(weights="embedded")
    generated = generate(program, folder, in_flash, Cpu(core.instructions), plan_small_arena, macros)
    for name in (KERNELS, BOARD):
        shutil.copytree(RESOURCES / name, folder / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
    description = description_in(folder) | {
        "board": {"core": core.title, "title": core.emulated, "machine": core.machine, "hertz": core.hertz},
        "quantized": {
            side: {name: {"scale": each.scale, "zero_point": each.zero} for name, each in ports.items()}
            for side, ports in int8_ports.items()
        },
    }
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")
    for file in ("memory.ld", "serve.c"):
        TEMPLATES.write(file, folder / BOARD / file, **description, core=core, ports=ports_of(description))
    return generated


def description_in(folder: Path) -> dict[str, Any]:
    description: dict[str, Any] = json.loads((folder / DESCRIPTION_FILE).read_text(encoding="utf-8"))
    return description


def _macros(program: Program, name: str, int8_ports: Int8Ports) -> Iterator[str]:
    sides = {"inputs": program.inputs, "outputs": program.outputs}
    listed = {
        side: [{"name": x.name, "dtype": "int8", "shape": x.shape} for x in ports] for side, ports in sides.items()
    }
    if any(int8_ports.values()):
        yield from ("", "/* An int8 element q stands for (q - ZERO_POINT) * SCALE. */")
    for port in ports_of(listed):
        if parameters := int8_ports["inputs" if port.is_input else "outputs"].get(port.name):
            yield f"#define {name.upper()}_{port.variable.upper()}_SCALE {literal(parameters.scale)}"
            yield f"#define {name.upper()}_{port.variable.upper()}_ZERO_POINT ({parameters.zero})"


def _check_fits_board(program: Program, core: Core) -> None:
    """Before the weights are written as text, which for a large network would take many minutes."""
    alignment, ports = core.instructions.alignment, (*program.inputs, *program.outputs)
    tensors = plan_small_arena(program, alignment).size_bytes + sum(port.buffer.size_bytes for port in ports)
    needs = (plan_weights(program, alignment).size_bytes, core.flash, "weights"), (tensors, core.ram, "tensors")
    for size, memory, what in needs:
        if size > (most := len(memory) - _ROOM_FOR_THE_REST):
            raise InputError(
                f"The network's {what} take {scaled(size, 'B')}, and those of an engine for a {core.title} can take "
                f"up to {scaled(most, 'B')}.",
                "Build it in int8 and at a batch of 1, prune it, or give it smaller inputs.",
            )
