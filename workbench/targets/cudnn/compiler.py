"""Compiling generated source into a shared library. Each file of the runtime is compiled once, and cached."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from workbench.base.errors import WorkbenchError
from workbench.base.files import shared_cache, staged
from workbench.base.records import key_of
from workbench.jobs.reporter import Reporter
from workbench.targets.cudnn.families import RUNTIME, runtime_sources, with_headers
from workbench.targets.cudnn.toolchain import Capability, Toolchain, architectures
from workbench.targets.host import check_was_not_stopped

# The level is the host code's only, which has little to do once the graphs are recorded.
_FLAGS = ("-std=c++17", "-O1", "-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra")
# Naming this folder again would hide the C library from the C++ library.
_SYSTEM_HEADERS = Path("/usr/include")
_HOPPER_MACRO = "__CUDA_ARCH_FEAT_SM90_ALL"


def compile_library(folder: Path, name: str, capability: Capability, tools: Toolchain, reporter: Reporter) -> None:
    """Make lib<name>.so in `folder`. It holds the CUDA runtime, and needs only cuDNN, cuBLASLt and the driver."""
    includes = [f"-isystem={library.include}" for library in tools.libraries if library.include != _SYSTEM_HEADERS]
    includes.append(f"-I{RUNTIME.name}")
    flags, runtime = {folder / f"{name}.cu": _flags(capability)}, {}
    for file in runtime_sources(folder):
        texts, source = with_headers(folder, file), RUNTIME / file
        is_for_hopper = any(_HOPPER_MACRO in text for text in texts.values())
        flags[source] = _flags(capability, is_for_hopper) if source.suffix == ".cu" else list(_FLAGS)
        runtime[source] = shared_cache() / "cudnn" / "objects" / f"{key_of(texts, tools.versions, flags[source])}.o"

    def compile_one(source: Path, destination: Path) -> str:
        # nvcc names symbols after the path of its input, and an engine must not depend on where it is built.
        given: list[str | Path] = [source] if source in runtime else ["-x", "cu", os.devnull, "-include", source.name]
        with staged(destination) as partial:
            return _nvcc(tools, [*flags[source], *includes, "-c", *given, "-o", partial], source.name, folder)

    def compile_once(source: Path, destination: Path) -> str:
        """Builds for several GPUs start together, and would each compile the whole runtime."""
        with _locked(destination):
            return "" if destination.is_file() else compile_one(source, destination)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        generated = Path(scratch) / f"{name}.o"
        wanted = {folder / f"{name}.cu": generated} | {s: made for s, made in runtime.items() if not made.is_file()}
        # CUDA files take longest, so they start first.
        jobs = [pool.submit(compile_once, *pair) for pair in sorted(wanted.items(), key=lambda p: p[0].suffix != ".cu")]
        reporter.progress("Compiling with nvcc", 0, len(jobs))
        for done, job in enumerate(as_completed(jobs), 1):
            for line in job.result().splitlines():
                reporter.log(line)
            reporter.progress("Compiling with nvcc", done, len(jobs))
        # The wheels keep their libraries in lib, where nvcc does not look, and have no unversioned names.
        search = [f"-L{tools.nvcc.parent.parent / 'lib'}", *(f"-L{found.file.parent}" for found in tools.libraries)]
        # The table of symbols is left out, since it has the names of nvcc's temporary files.
        linking = ["-shared", "--no-device-link", "-Xlinker=--exclude-libs=ALL,--no-undefined,-s", *search]
        objects: list[str | Path] = [
            generated,
            *runtime.values(),
            *(f"-l:{found.file.name}" for found in tools.libraries),
        ]
        _nvcc(tools, [*linking, *objects, "-o", folder / f"lib{name}.so"], f"lib{name}.so")


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # A disk with no locks costs only time.
            stack.enter_context(FileLock(f"{file}.lock"))
        yield


def _flags(capability: Capability, is_for_hopper: bool = False) -> list[str]:
    """Hopper's own instructions cost a second pass over a file, so only those that use them ask for them."""
    names = [name if is_for_hopper else name.replace("a-", "-") for name in architectures(capability)]
    return [*_FLAGS, *map(_gencode, names)]


def _gencode(architecture: str) -> str:
    number, kind = architecture.split("-")
    return f"-gencode=arch=compute_{number},code={'sm' if kind == 'real' else 'compute'}_{number}"


def _nvcc(tools: Toolchain, arguments: Sequence[str | Path], subject: str, folder: Path | None = None) -> str:
    """Returns its warnings."""
    command = [tools.nvcc, "-ccbin", tools.host_compiler, *arguments]
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
    if done.returncode:
        check_was_not_stopped("nvcc", done)
        lines = done.stdout.splitlines()
        reasons = [line for line in lines if "error" in line or "fatal" in line] or lines
        raise WorkbenchError(
            "\n".join([f"nvcc failed on {subject}:", *reasons[:6]]),
            f"Check that nvcc {tools.versions['nvcc']} supports {tools.versions['host compiler']}. "
            "NVCC_CCBIN chooses another host compiler.",
        )
    return done.stdout
