"""Finding a C compiler, and compiling a generated network with it."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import WorkbenchError
from workbench.targets.c.footprint import Footprint, footprint_of
from workbench.targets.c.functions import RESOURCES
from workbench.targets.c.instructions import host_family
from workbench.targets.host import check_was_not_stopped

HOST = RESOURCES / "host"
_IS_WINDOWS = sys.platform == "win32"
_FLAGS = ("-std=c99", "-O2")


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    for_windows: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        if not self.for_windows:
            return (*_FLAGS, "-fPIC")
        # There GCC does not align the stack for the AVX vectors that it puts on it.
        return _FLAGS if "clang" in self.version else (*_FLAGS, "-Wa,-muse-unaligned-vector-move")

    @property
    def linking(self) -> tuple[str, ...]:
        # Python does not look for MinGW's own libraries on the path.
        is_mingw = self.for_windows and "ziglang" not in self.command
        return ("-static",) if is_mingw else () if self.for_windows else ("-pthread", "-lm")

    def run(self, arguments: Sequence[str | Path], folder: Path) -> None:
        done = _run([*self.command, *arguments], folder)
        if done.returncode:
            check_was_not_stopped(self.version, done)
            lines = done.stdout.splitlines()
            raise WorkbenchError(
                "\n".join(
                    [f"{self.version} failed:", *([line for line in lines if "error" in line.lower()] or lines)[:6]]
                ),
                "The kernels need GCC 11 or Clang 12, or instructions=portable. The variable CC chooses the compiler.",
            )


def find_compiler(family: str = "") -> Compiler | None:
    """One that compiles for this machine, or for Linux on another `family` of CPUs."""
    family = "" if family == host_family() else family
    for command in _commands(family):
        if command and shutil.which(command[0]) and not (done := _run([*command, "--version"])).returncode:
            if "windows-msvc" in done.stdout:  # That Clang exports no function from a library unless each is marked.
                continue
            version = ("ziglang: " if "ziglang" in command else "") + done.stdout.partition("\n")[0]
            return Compiler(tuple(command), version, for_windows=_IS_WINDOWS and not family)
    return None


def _commands(family: str) -> Iterator[list[str]]:
    if family:
        yield [f"{family}-linux-gnu-gcc"]
    else:
        chosen = [word.strip('"') for word in shlex.split(os.environ.get("CC", ""), posix=not _IS_WINDOWS)]
        yield from (chosen, ["cc"], ["gcc"], ["clang"])
    if importlib.util.find_spec("ziglang"):
        # Left alone it compiles for this very CPU, and then the check for the CPU could itself crash on another.
        yield [
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            "-mcpu=baseline",
            "-g0",
            *([f"--target={family}-linux-gnu"] if family else []),
        ]


def compile_library(folder: Path, name: str, compiler: Compiler) -> Footprint:
    """Make <name>.so in `folder`, with the timing loop and the threads that engine.py uses."""
    folder = folder.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        # zig compiles in a cache of its own, so Clang has to be told where the sizes of the frames go.
        where = ["-Xclang", "-stack-usage-file", "-Xclang", str(scratch / "network.su")] * (
            "ziglang" in compiler.command
        )
        compiler.run([*compiler.flags, "-fstack-usage", *where, "-c", folder / f"{name}.c", "-o", "network.o"], scratch)
        sources: list[str | Path] = ["network.o", HOST / "timing.c", HOST / "workers.c"]
        compiler.run([*compiler.flags, "-shared", *sources, *compiler.linking, "-o", "network.so"], scratch)
        shutil.copyfile(scratch / "network.so", folder / f"{name}.so")
        return footprint_of(scratch / "network.o", scratch / "network.su", name)


def _run(command: Sequence[str | Path], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
