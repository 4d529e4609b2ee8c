"""Finding nvcc, the host compiler, cuDNN and cuBLASLt, as NVIDIA's wheels or as a system's installation."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import WorkbenchError
from workbench.targets.host import install_command, is_jetson
from workbench_resources.cudnn.engine import CUDNN_LIBRARY, cublas_library, library_folders, wheel_folders

Capability = tuple[int, int]

_OLDEST_CUDA = (12, 8)


class MissingTool(WorkbenchError):
    """`words` say how to get it, and `command` does so, if one can."""

    def __init__(self, problem: str, words: str, command: str = "") -> None:
        super().__init__(problem, f"{words} Run: {command}" if command else words)
        self.words, self.command = words, command


def _not_installed(problem: str, alternative: str = "") -> MissingTool:
    if is_jetson():
        return MissingTool(problem, "Install JetPack's CUDA toolkit and cuDNN. JetPack 6 needs its CUDA upgrade too.")
    words = f"Install NVIDIA's compiler and libraries{alternative}."
    return MissingTool(problem, words, install_command("network-workbench[gpu]"))


@dataclass(frozen=True)
class Library:
    include: Path
    file: Path
    version: str


@dataclass(frozen=True)
class Toolchain:
    nvcc: Path
    cuda_version: tuple[int, int]
    host_compiler: Path
    libraries: tuple[Library, ...]
    versions: dict[str, str]

    def capabilities(self) -> list[Capability]:
        numbers = {int(number) for number in re.findall(r"sm_(\d+)", _output(self.nvcc, "--list-gpu-code"))}
        return [divmod(number, 10) for number in sorted(numbers)]


def find_toolchain() -> Toolchain:
    """Raises MissingTool with what is missing and how to get it."""
    if platform.system() != "Linux":
        raise MissingTool("The cudnn target builds on Linux only.", "On Windows, run the workbench under WSL 2.")
    nvcc, release = _find_nvcc()
    host = shutil.which(os.environ.get("NVCC_CCBIN") or "g++")
    if host is None:
        raise MissingTool(
            "nvcc needs a host compiler, and g++ was not found.",
            "Install it with: sudo apt-get install g++ (or: sudo dnf install gcc-c++)",
        )
    cudnn = _find_library("cuDNN 9", "cudnn", CUDNN_LIBRARY, "cudnn_version.h", "CUDNN_ROOT")
    cublas = _find_library("cuBLASLt", "cublas", cublas_library(release[0]), "cublas_api.h", "CUDA_HOME")
    versions = {
        "nvcc": ".".join(map(str, release)),
        "cuDNN": cudnn.version,
        "cuBLASLt": cublas.version,
        "host compiler": _output(Path(host), "--version").partition("\n")[0],
    }
    return Toolchain(nvcc, (release[0], release[1]), Path(host), (cudnn, cublas), versions)


def architectures(capability: Capability) -> list[str]:
    """As CMake spells them: machine code for this generation, and PTX that drivers compile for later ones."""
    number = "{}{}".format(*capability)
    # Only the "a" target has the instructions of our convolution kernel, and it runs on nothing later.
    return [f"{number}{'a' if capability == (9, 0) else ''}-real", f"{number}-virtual"]


def _output(program: Path, *arguments: str) -> str:
    try:
        return subprocess.run(
            [program, *arguments], capture_output=True, text=True, errors="replace", check=False
        ).stdout
    except OSError:
        return ""


def _nvcc_candidates() -> list[Path]:
    homes = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    places = [home / "bin" / "nvcc" for home in (*wheel_folders("cu13"), *homes)]
    return [*places, Path(shutil.which("nvcc") or "nvcc"), Path("/usr/local/cuda/bin/nvcc")]


def _find_nvcc() -> tuple[Path, tuple[int, ...]]:
    problem = "nvcc, NVIDIA's CUDA compiler, was not found."
    for nvcc in _nvcc_candidates():
        if found := re.search(r"V(\d+)\.(\d+)\.(\d+)", _output(nvcc, "--version")):
            release = tuple(map(int, found.groups()))
            if release >= _OLDEST_CUDA:
                return nvcc, release
            problem = "{} is of CUDA {}.{}, and {}.{} or later is needed.".format(nvcc, *release[:2], *_OLDEST_CUDA)
    raise _not_installed(problem)


def _find_library(title: str, package: str, file: str, header: str, variable: str) -> Library:
    for include, libraries in library_folders(package):
        if (include / header).is_file() and (libraries / file).is_file():
            text = (include / header).read_text(errors="replace")
            parts = re.findall(r"#define CU(?:DNN|BLAS_VER)_(?:MAJOR|MINOR|PATCH|PATCHLEVEL) (\d+)", text)
            return Library(include, libraries / file, ".".join(parts))
    raise _not_installed(f"{title} and its headers were not found.", f", or set {variable} to their folder")
