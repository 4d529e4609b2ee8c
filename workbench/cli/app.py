"""Running one command line: finding its command, and turning errors into messages and an exit status."""

import os
import traceback
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from workbench.base.errors import InputError, WorkbenchError, nearest, unexpected
from workbench.base.version import __version__
from workbench.cli import interrupts
from workbench.cli.commands import COMMANDS, SYNONYMS
from workbench.cli.help import main_help

_SHARED_FLAGS = ("--json", "--verbose", "-v")
# Set by a shell that asks for completions.
_COMPLETION_REQUEST = "_WORKBENCH_COMPLETE"


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    options = list(takewhile("--".__ne__, arguments))
    try:
        return _dispatch(*_with_command_first(arguments))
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


def _dispatch(first: str, *rest: str) -> int:
    """Each branch imports only what it needs, which keeps help and completion quick."""
    if first in ("-h", "--help"):
        print(main_help())
        return 0
    if first == "--version":
        print(f"Network Workbench {__version__}")
        return 0
    if first.startswith("-") or os.environ.get(_COMPLETION_REQUEST):
        from workbench.cli.completion import complete

        return complete([first, *rest])
    if first not in COMMANDS:
        close = nearest(first, {name: name for name in COMMANDS} | SYNONYMS)
        hint = f"Did you mean '{close}'? " if close else ""
        raise InputError(f"There is no command named '{first}'.", f"{hint}`workbench --help` lists them.")
    from workbench.cli.parser import execute

    return execute(first, list(rest))


def _with_command_first(arguments: Sequence[str]) -> list[str]:
    """For a file or for nothing, the command is `window`."""
    early = list(takewhile(_SHARED_FLAGS.__contains__, arguments))
    first, *rest = arguments[len(early) :] or ["window"]
    if first == "--":
        return _with_command_first([*early, *rest])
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
    from workbench.cli.terminal import Terminal, print_error  # Help and completion do without its imports.

    print_error(f"{label}{error.problem}", "red")
    if error.fix:
        print_error(error.fix)
    blockers = {"blockers": findings} if (findings := getattr(error, "findings", None)) is not None else {}
    choices = [dict(choice) | {"flags": choice.flags} for choice in getattr(error, "choices", ())]
    more = blockers | ({"choices": choices} if choices else {})
    Terminal(as_json="--json" in options).result({"error": error.problem, "fix": error.fix, **more})
