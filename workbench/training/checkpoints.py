"""Saving all that a run needs to go on. A checkpoint replaces the last one only once it is whole."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch

from workbench.base.errors import InputError
from workbench.base.files import staged

_VERSION = 1
_FIRST_SAFE = "2.10"  # CVE-2026-24747 gets past `weights_only` in earlier releases.
_START_AGAIN = "Train again without resuming."


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with staged(path) as partial, partial.open("wb") as file:
        try:
            torch.save({"version": _VERSION, **content}, file)
        except RuntimeError as error:  # PyTorch's writer wraps what a full disk raises.
            raise (error.__context__ if isinstance(error.__context__, OSError) else OSError(str(error))) from error
        file.flush()
        os.fsync(file.fileno())


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if there is none. It can hold only tensors and plain values, so reading one runs no code."""
    if not path.is_file():
        return None
    if torch.__version__ < _FIRST_SAFE:
        raise InputError(
            f"With PyTorch {torch.__version__}, reading a checkpoint could run code that is hidden in it.",
            f'Run `pip install "torch>={_FIRST_SAFE}"`, and resume again.',
        )
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, ValueError, LookupError, pickle.UnpicklingError) as error:
        raise InputError("The checkpoint of the stopped run is damaged.", _START_AGAIN) from error
    if not isinstance(content, dict) or content.get("version") != _VERSION:
        raise InputError("The checkpoint of the stopped run was saved by another release.", _START_AGAIN)
    return content
