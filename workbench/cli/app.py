"""Running one command line, and how it ends."""

import os
import traceback
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from workbench.base.errors import InputError, WorkbenchError, unexpected
from workbench.cli import interrupts
from workbench.cli.commands import COMMANDS

_OF_EVERY_COMMAND = ("--json", "--verbose", "-v")
# Set by a shell that asks for completions.
_ASKING = "_WORKBENCH_COMPLETE"


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    options = list(takewhile("--".__ne__, arguments))
    try:
        return _dispatch(_spelled_out(arguments))
    except interrupts.Interrupted as interruption:
        _show(WorkbenchError(interrupts.MESSAGE), options, label="")
        return interruption.exit_status
    except WorkbenchError as error:
        failure = error
    except Exception as error:
        if "--verbose" in options or "-v" in options:
            traceback.print_exc()
        failure = unexpected(error)
    _show(failure, options)
    return failure.exit_status


def _dispatch(words: list[str]) -> int:
    """The window and the parser each do without the other's imports."""
    if words[0] == "window" and len(words) <= 2 and not words[-1].startswith("-") and _ASKING not in os.environ:
        from workbench.cli.launch import open_window

        return open_window(words[1:])
    from workbench.cli.parser import execute

    return execute(words)


def _spelled_out(arguments: Sequence[str]) -> list[str]:
    """With the command first, which for a file or for nothing is `window`."""
    early = list(takewhile(_OF_EVERY_COMMAND.__contains__, arguments))
    first, *rest = arguments[len(early) :] or ["window"]
    if first == "help":
        return [*rest[:1], "--help"]
    if not _names_a_file(first):
        return [first, *early, *rest]
    if rest and rest[0] in COMMANDS:
        raise InputError("The command comes before the file.", f"Did you mean 'workbench {rest[0]} {first}'?")
    return ["window", *early, first, *rest]


def _names_a_file(word: str) -> bool:
    if word.startswith("-") or word in COMMANDS:
        return False
    return ":" in word or bool(Path(word).suffix) or os.path.isfile(word)  # noqa: PTH113


def _show(error: WorkbenchError, options: Sequence[str], label: str = "Error: ") -> None:
    from workbench.cli.terminal import Terminal, tell  # Help and completion do without its imports.

    tell(f"{label}{error.problem}", "red")
    if error.fix:
        tell(error.fix)
    blockers = {"blockers": findings} if (findings := getattr(error, "findings", None)) is not None else {}
    choices = [dict(choice) | {"flags": choice.flags} for choice in getattr(error, "choices", ())]
    more = blockers | ({"choices": choices} if choices else {})
    Terminal(as_json="--json" in options).result({"error": error.problem, "fix": error.fix, **more})
