"""The processor and the Python that this program runs on."""

import re
import subprocess
import sys
from pathlib import Path

from workbench.base.errors import WorkbenchError
from workbench_resources.bundle.machine import cpu_name as cpu_name

_JETSON_RELEASE = Path("/etc/nv_tegra_release")


def is_jetson() -> bool:
    """Its CUDA, cuDNN and TensorRT come with JetPack, and not from pip."""
    return _JETSON_RELEASE.exists()


def check_was_not_stopped(compiler: str, done: subprocess.CompletedProcess[str]) -> None:
    """Raise an error for a compiler that failed through no fault of its own or of the source."""
    if done.returncode == -9 or re.search(r"Killed|signal 9\b", done.stdout):
        raise WorkbenchError(
            f"{compiler} was ended by a signal (Killed).", "The system does that when memory runs out. Try again."
        )
    if full := re.search("No space left on device|Disk quota exceeded", done.stdout):
        raise WorkbenchError(
            f"{compiler} cannot write: {full[0]}.", "Free some space beside the project and in the temporary folder."
        )


def install_command(*requirements: str) -> str:
    """The line that installs packages where this program will find them."""
    words = [sys.executable, "-m", "pip", "install", *requirements]
    return " ".join(map(quoted, words))


def quoted(word: str | Path) -> str:
    """As a word of a command to paste. Double quotes are the kind that Windows knows too."""
    return f'"{word}"' if set(str(word)) & set(" []<>&()*;'|") else str(word)
