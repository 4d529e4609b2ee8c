"""Arm's GCC and QEMU: finding them, compiling an engine's firmware, and reading what the network takes of it."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import WorkbenchError
from workbench.targets.c.cortex_m.cores import Core
from workbench.targets.host import check_was_not_stopped
from workbench_resources.c.cortex_m.engine import FIRMWARE

GCC, _SIZE = "arm-none-eabi-gcc", "arm-none-eabi-size"
NO_GCC = f"{GCC} is not installed, and it compiles an engine for a Cortex-M."
INSTALL_GCC = "Install Arm's GNU toolchain, as with `sudo apt install gcc-arm-none-eabi libnewlib-arm-none-eabi`."
BOARD = "board"
FLAGS = ("-std=c99", "-O2", "-ffunction-sections", "-fdata-sections")
LINKING = ("-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections")


@dataclass(frozen=True)
class Linked:
    """The network, linked with what it calls of the C library and with nothing else."""

    flash_bytes: int
    variable_bytes: int


def version_of(program: str) -> str:
    """Empty if it is not installed."""
    if shutil.which(program) is None:
        return ""
    said = _run([program, "-dumpversion" if program == GCC else "--version"]).stdout
    return found[0] if (found := re.search(r"\d+(\.\d+)+", said)) else ""


def compile_firmware(folder: Path, name: str, core: Core) -> Linked:
    """Make the firmware in `folder` that engine.py runs."""
    folder, command = folder.resolve(), [GCC, *core.flags, *FLAGS]
    with tempfile.TemporaryDirectory() as temporary:
        scratch, board = Path(temporary), folder / BOARD
        _check(_run([*command, "-c", folder / f"{name}.c", "-o", "network.o"], scratch))
        roots = f"-Wl,-e,{name}_run,-u,{name}_init"
        _check(_run([*command, *LINKING, roots, "network.o", "-lm", "-o", "network.elf"], scratch))
        code, data, zeroed = map(int, _check(_run([_SIZE, "network.elf"], scratch)).splitlines()[1].split()[:3])
        sources: list[str | Path] = ["network.o", board / "board.c", board / "serve.c"]
        _check(_run([*command, *LINKING, "-T", board / "memory.ld", *sources, "-lm", "-o", FIRMWARE], scratch))
        shutil.copyfile(scratch / FIRMWARE, folder / FIRMWARE)
    return Linked(code + data, data + zeroed)


def _check(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        check_was_not_stopped(GCC, done)
        lines = done.stdout.splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines
        raise WorkbenchError("\n".join([f"{GCC} failed:", *errors[:6]]), f"It needs GCC 12 and newlib. {INSTALL_GCC}")
    return done.stdout


def _run(command: list[str | Path], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
