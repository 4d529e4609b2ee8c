"""Tab completion. Typer speaks to the shell, and is given a stand-in for each command so that none is imported.

Each answer imports only the table that it comes from. With no answer, the shell offers files.
"""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from workbench.cli.commands import COMMANDS
from workbench.cli.help import MAIN_OPTIONS
from workbench.cli.parser import parser_for, usage_error

# An option means the same in every command, so the word before the cursor is enough to go by.
_CHOICES = {
    "--target": "workbench.targets.registry:TARGETS",
    "--precision": "workbench.precision.formats:PRECISIONS",
    "--method": "workbench.precision.settings:METHODS",
    "--preprocess": "workbench.data.preprocessing:PRESETS",
    "--form": "workbench.bundle.forms:FORMS",
    "pin --to": "workbench.precision.formats:PINS",
    "effects --precision": "workbench.precision.formats:LOWER_PRECISIONS",
}
_TAKE_A_NETWORK = ("new", "inspect", "source", "window")


def complete(words: list[str]) -> int:
    """Answers a shell's request, or else carries out --install-completion or --show-completion."""
    app = typer.Typer(rich_markup_mode=None)
    app.callback()(_main_options)
    for name, listing in COMMANDS.items():
        app.command(name, cls=_StandIn, help=listing.summary, context_settings={"ignore_unknown_options": True})(
            _any_words
        )
    # Bash takes a colon for the word to complete, yet replaces only what follows it.
    cursor = int(os.environ.get("COMP_CWORD", 0))
    if os.environ.get("COMP_WORDS", "").split()[cursor : cursor + 1] == [":"]:
        os.environ["COMP_CWORD"] = str(cursor + 1)
    try:
        return int(app(words, prog_name="workbench", standalone_mode=False) or 0)
    except typer.TyperException as error:
        raise usage_error(error, "workbench", (flags.split()[-1] for flags in MAIN_OPTIONS), None) from error


class _StandIn(TyperCommand):
    def shell_complete(self, ctx: Any, incomplete: str) -> Any:
        """Typer asks this for the names of options, which only the real command knows."""
        return parser_for(str(self.name)).shell_complete(ctx, incomplete)


def _main_options(version: Annotated[bool, typer.Option("--version", help=MAIN_OPTIONS["--version"])] = False) -> None:
    pass


def _offer(ctx: typer.Context, incomplete: str) -> list[str]:
    # Bash makes words of = and :, and replaces only what follows them.
    words, kept = [word for word in ctx.params["words"] or () if word != "="], ""
    if len(words) > 1 and words[-1] == ":":
        words, kept = words[:-2], f"{words[-2]}:"
    listed, comma, last = (kept + incomplete).rpartition(",")
    values = (value for value in _values(str(ctx.info_name), words, last) if value.startswith(last))
    return [(listed + comma + value).removeprefix(kept) for value in values]


def _any_words(words: Annotated[list[str] | None, typer.Argument(autocompletion=_offer)] = None) -> None:
    pass


def _values(command: str, words: Sequence[str], begun: str) -> Iterable[str]:
    previous = words[-1] if words else ""
    if table := _CHOICES.get(f"{command} {previous}") or _CHOICES.get(previous):
        return list(resolve_name(table))
    if previous == "--engine":
        return _engines(words)
    if command == "chart" and len(words) == 1:
        return list(resolve_name("workbench.workspace.report.catalogue:CHARTS"))
    if command in _TAKE_A_NETWORK and begun and not previous.startswith("-") and not _begins_a_file(begun):
        return list(resolve_name("workbench.network.builtin:BUILTINS"))
    return ()


def _begins_a_file(begun: str) -> bool:
    with suppress(OSError):
        return any(path.name.startswith(begun) for path in Path().iterdir())
    return False


def _engines(words: Sequence[str]) -> list[str]:
    """Read from the project's JSON, since checking the whole file would take many times as long."""
    for word in words:
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            if word.lower().endswith(".wbproj") and (path := Path(word).expanduser()).is_file():
                names = [str(engine["name"]) for engine in json.loads(path.read_bytes())["recipe"]["engines"]]
                # The shell puts these on the command line as they are, so a name that it would act on is left out.
                return [name for name in names if all(letter.isalnum() or letter in "-_.+@" for letter in name)]
    return []
