"""Whether PyTorch is there, and installing it when the user asks."""

import importlib
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

from workbench.base.errors import WorkbenchError
from workbench.jobs.scheduler import JobContext
from workbench.targets.host import install_command

PACKAGE = "torch"
_POLL_S = 0.2


def is_installed() -> bool:
    """It is not imported, which takes seconds."""
    return importlib.util.find_spec(PACKAGE) is not None


def requirements() -> list[str]:
    """Those of the extra `train`."""
    declared: list[str] = []
    with suppress(importlib.metadata.PackageNotFoundError):
        declared = importlib.metadata.requires("network-workbench") or []
    found = (re.fullmatch(r"(.+?) *; *extra == ['\"]train['\"]", line) for line in declared)
    return [match[1] for match in found if match] or [PACKAGE]


def command() -> str:
    return install_command(*requirements())


def install(job: JobContext) -> None:
    """With pip, into the environment that this program runs in. A cancel ends pip."""
    words = [sys.executable, "-m", "pip", "install", "--no-input", "--progress-bar=off", *requirements()]
    last = deque[str](maxlen=3)
    job.progress("Installing PyTorch")
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as pip:

        def follow() -> None:
            for line in filter(None, map(str.strip, pip.stdout or ())):
                last.append(line)
                if line.startswith(("Downloading", "Installing")):
                    job.progress(line[:80])
                else:
                    job.log(line)

        reader = threading.Thread(target=follow, name="pip's output")
        reader.start()
        try:
            while reader.is_alive():
                reader.join(_POLL_S)
                job.stop_if_cancelled()
        except WorkbenchError:
            pip.terminate()
            reader.join()
            raise
    importlib.invalidate_caches()
    if pip.returncode or not is_installed():
        said = next((line for line in reversed(last) if line.startswith("ERROR")), last[-1] if last else "")
        raise WorkbenchError(
            f"pip could not install PyTorch. {said}".strip(),
            f"Check the connection and the free space. The log has pip's output. To try it yourself:\n  {command()}",
        )
