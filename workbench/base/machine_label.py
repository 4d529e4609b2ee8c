"""What timings call this machine. Projects are shared, so that is never the host's name unless the user says so."""

import os
import platform
from contextlib import suppress
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import state_folder, unwritable, write_atomically
from workbench_resources.label import LONGEST_LABEL, VARIABLE, default_label, is_label


def machine_label() -> str:
    """What timings call this machine: WORKBENCH_MACHINE, the label that was set, or one such as `machine-3fa2c1`."""
    if given := os.environ.get(VARIABLE, "").strip():
        return _checked(given, f"{VARIABLE} is")
    with suppress(OSError, ValueError):
        if is_label(stored := _file().read_text("utf-8").strip()):
            return stored
    return default_label()


def set_machine_label(label: str | None) -> str:
    """Name this machine in the later timings of all your projects. None goes back to the default."""
    if os.environ.get(VARIABLE, "").strip():
        raise InputError(f"{VARIABLE} sets this machine's label.", "Change that variable, or unset it.")
    if label is not None:
        write_atomically(_file(), f"{_checked(str(label).strip(), 'That is')}\n".encode())
    else:
        try:
            _file().unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(_file(), error) from error
    return machine_label()


def names_of_this_machine() -> set[str]:
    """All that a stored timing may call it: also the default label, and in a project of version 1 the host's name."""
    names = {default_label(), platform.node()}
    with suppress(InputError):
        names.add(machine_label())
    return names - {""}


def _checked(label: str, subject: str) -> str:
    if not is_label(label):
        raise InputError(
            f"{subject} not a label for a machine: {label[: LONGEST_LABEL + 1]!r}.",
            f"Give one line of 1 to {LONGEST_LABEL} characters, such as lab-jetson.",
        )
    return label


def _file() -> Path:
    """One for each machine, since a home folder can be shared by several."""
    return state_folder() / "labels" / default_label()
