"""The errors that are meant for the user. Any other exception is a bug."""

import errno
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

_FAULTS_OF_A_PATH = (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)


class WorkbenchError(Exception):
    """A job or a check failed. `problem` says what and where; `fix` says what to do about it."""

    exit_status = 1

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}".strip()


class InputError(WorkbenchError):
    """A file, a name or a setting cannot be used. Nothing was changed."""

    exit_status = 2


class Cancelled(WorkbenchError):
    """The user stopped the job."""

    def __init__(self, problem: str = "The job was cancelled.", fix: str = "") -> None:
        super().__init__(problem, fix)


class PortableError(WorkbenchError):
    """One whose class any process can import, and which so leaves a worker with all its attributes."""


def portable(error: WorkbenchError) -> WorkbenchError:
    """The same error in a class that any process can import."""
    if isinstance(error, PortableError):
        return error
    return (InputError if isinstance(error, InputError) else WorkbenchError)(error.problem, error.fix)


def unexpected(error: Exception) -> WorkbenchError:
    """What the user is told of a bug, or of a disk or a path that fails where nothing provides for that."""
    if isinstance(error, OSError) and error.filename and error.errno in _FAULTS_OF_A_PATH:
        return InputError(f"Cannot use {error.filename}: {error.strerror}.", "Check the path and its permissions.")
    if isinstance(error, FileNotFoundError) and not _has_current_folder():
        return InputError("The current folder has been deleted.", "Change to another folder.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
        return WorkbenchError(
            f"Cannot write {error.filename or 'a file'}: {error.strerror}.",
            "Free some space on that disk and in the temporary folder, or work in another folder.",
        )
    return WorkbenchError(
        f"The workbench failed unexpectedly: {type(error).__name__}: {str(error)[:500]}",
        "This is a bug. Please report it with the job's log, which `--verbose` prints.",
    )


def _has_current_folder() -> bool:
    try:
        return bool(Path.cwd())
    except FileNotFoundError:
        return False


def nearest(word: str, meanings: Mapping[str, str]) -> str | None:
    """What the spelling closest to `word` stands for, whatever its case. Failing that, one that holds the word."""
    word, known = word.casefold(), {spelling.casefold(): meaning for spelling, meaning in meanings.items()}
    close = get_close_matches(word, known, n=1) or [
        spelling for spelling in known if len(word) > 2 and word in spelling
    ]
    return known[close[0]] if close else None


def file_hint(absent: Path, others: Iterable[str] = ()) -> str:
    """The start of a fix, if a file of its kind beside it, or one of `others`, has nearly its name."""
    names = {name: name for name in others}
    with suppress(OSError):
        beside = list(absent.parent.iterdir())
        kinds = get_close_matches(absent.suffix, {each.suffix for each in beside}, n=1, cutoff=0.8)
        names |= {each.name: str(each) for each in beside if not absent.suffix or each.suffix in kinds}
    close = get_close_matches(absent.name, names, n=1, cutoff=0.8)
    return f"Did you mean '{names[close[0]]}'? " if close and names[close[0]] != str(absent) else ""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`, with the nearest one or the whole choice."""
    choices = list(known)
    close = nearest(name, {choice: choice for choice in choices})
    hints = [f"Did you mean '{close}'?"] if close else []
    if choices:
        more = f" and {len(choices) - 12} more" if len(choices) > 12 else ""
        hints.append(f"Choose from: {', '.join(choices[:12])}{more}.")
    return InputError(f"There is no {kind} named '{name}'.", " ".join(hints))
