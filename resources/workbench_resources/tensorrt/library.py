"""TensorRT's module, in either flavour, and what it says."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any

from .settings import RTX

OLDEST_TENSORRT = (10, 3)
NEWEST_CUDA = 13


class Library:
    """TensorRT keeps the first logger of a process for good, so there is one of these for each module."""

    def __init__(self, module: Any, cuda: int = 0) -> None:
        self.trt, self.cuda = module, cuda
        self.version: str = module.__version__
        # A failed call returns None or False, and its reason goes only to the logger.
        self.errors: list[str] = []
        self.on_line: Callable[[str], None] = lambda line: None
        library, levels = self, module.ILogger.Severity

        class Logger(module.ILogger):  # type: ignore[misc]
            def __init__(self) -> None:
                module.ILogger.__init__(self)

            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(levels.WARNING) and (line := plain(message)):
                    library.on_line(line)
                    if int(severity) <= int(levels.ERROR):
                        library.errors.append(line)

        self.logger = Logger()

    def reason(self) -> str:
        """The errors since the last time that this was asked."""
        errors, self.errors = list(dict.fromkeys(self.errors)), []
        return " ".join(errors[:3]) or "It gave no reason."


@cache
def load_library(name: str) -> Library:
    title = "TensorRT-RTX" if name == RTX else "TensorRT"
    try:
        module = importlib.import_module(name)
    except (ImportError, OSError) as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == name
        raise RuntimeError(f"{title} is not installed." if is_absent else f"{title} does not load: {error}") from error
    if not hasattr(module, "Builder"):
        raise RuntimeError(f"{title} is not installed: what imports as {name} is not NVIDIA's full package.")
    if name != RTX and release(module.__version__) < OLDEST_TENSORRT:
        raise RuntimeError(
            "TensorRT {} is too old: it must be {}.{} or later.".format(module.__version__, *OLDEST_TENSORRT)
        )
    library = Library(module, cuda_of_wheel(name))
    if name != RTX:
        module.init_libnvinfer_plugins(library.logger, "")  # The parser takes some standard operators from these.
    return library


def cuda_of_wheel(module: str) -> int:
    """The major version of CUDA that it is for. 0 for one that came with the system, and so matches its driver."""
    for cuda in (NEWEST_CUDA, 12):
        try:
            metadata.version(f"{module}_cu{cuda}_libs")
        except metadata.PackageNotFoundError:
            continue
        return cuda
    return 0


def release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def plain(message: str) -> str:
    """A message on one line, without source paths, C++ conditions, or the complaint that there is no GPU to ask."""
    text = " ".join(line for line in message.splitlines() if "catchCudaError" not in line)
    text = re.sub(r"^Invalid Node - \S+ ", "", text)
    text = re.sub(r"\[\w+\.cpp:[\w: ]+\] |^\w+\.cpp:\d+: ", "", text)
    text = re.sub(r" ?In \w+ at \S+:\d+", "", text)
    text = re.sub(r"^(?:\w+::\w+: )?Error Code \d+: [\w ]+ \((.*)\)$", r"\1", text)
    text = re.sub(r'^.*&& "(.*)"\)?$', r"\1", text).replace('" "', "")
    text = re.sub(r"^Assertion failed: .*?[^:]: ", "", text)
    text = re.sub(r"^Assertion .*? failed\. +(?=\S)", "", text)
    return text.strip()
