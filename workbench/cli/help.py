"""The text of `workbench --help` and of each command's --help. The first is written without importing Typer."""

import inspect
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workbench.cli.commands import COMMANDS, FIRST_PROJECT, GROUPS

MAIN_OPTIONS = {
    "--version": "Show the version.",
    "--install-completion": "Install Tab completion for the current shell.",
    "--show-completion": "Print the script that completes in the current shell.",
    "-h, --help": "Show this message and exit.",
}
_ABOUT = """Take a trained network to a fast, verified, deployable engine.

With no command, or with only a file, this opens the window. `workbench COMMAND --help` has examples."""
_WIDEST = 110


def main_help() -> str:
    width = max(map(len, COMMANDS))
    groups = {
        title: {name.ljust(width): listing.summary for name, listing in group.items()}
        for title, group in GROUPS.items()
    }
    tables = {"Options": MAIN_OPTIONS} | groups
    return _page("[OPTIONS] COMMAND [ARGS]...", _ABOUT, tables, "A first project", FIRST_PROJECT)


def command_help(name: str, about: str, parameters: Sequence[Any], examples: Sequence[str]) -> str:
    """`parameters` are those of Typer's command."""
    usage, arguments, options = [name], {}, {}
    for each in parameters:
        if not each.opts[0].startswith("-"):
            usage.append(each.metavar)
            arguments[each.metavar] = each.help
            continue
        flags = " / ".join([", ".join(sorted(each.opts, key=len)), *each.secondary_opts])
        usage += [f"{each.opts[0]} {each.metavar}"] * each.required
        default = f"  [default: {each.default}]" if each.metavar and each.default is not None else ""
        options[f"{flags} {each.metavar or ''}".strip()] = each.help + ("  [required]" if each.required else default)
    tables, lines = {"Arguments": arguments, "Options": options}, (f"{name} {each}" for each in examples)
    return _page(" ".join([*usage, "[OPTIONS]"]), about, tables, "Examples", lines)


def _page(usage: str, about: str, tables: Mapping[str, Mapping[str, str]], title: str, examples: Iterable[str]) -> str:
    parts = [f"Usage: workbench {usage}", *(_wrapped("  ", text) for text in inspect.cleandoc(about).split("\n\n"))]
    for heading, rows in tables.items():
        lines = [_wrapped(f"  {term:{max(map(len, rows))}}  ", text) for term, text in rows.items()]
        parts += ["\n".join([f"{heading}:", *lines])] * bool(lines)
    # Examples are never wrapped, so that they can be pasted.
    return "\n\n".join([*parts, "\n".join([f"{title}:", *(f"  workbench {each}".rstrip() for each in examples)])])


def _wrapped(start: str, text: str) -> str:
    width = max(min(shutil.get_terminal_size().columns, _WIDEST) - 2, len(start) + 20)
    return textwrap.fill(text, width, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False)
