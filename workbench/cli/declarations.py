"""How a command is declared: a function whose annotated parameters Typer makes into arguments and options."""

from collections.abc import Callable
from typing import Any, NamedTuple

import typer


class Command(NamedTuple):
    function: Callable[..., None]
    examples: tuple[str, ...]


def command(*examples: str) -> Callable[[Callable[..., None]], Command]:
    """Each example is what follows the command's name. A parameter named `terminal` adds --json and --verbose."""
    return lambda function: Command(function, examples)


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


def option(metavar: str, help_text: str, *flags: str) -> Any:
    """One that takes a value. With no flags, it is spelled as its parameter is."""
    return typer.Option(*flags, metavar=metavar, help=help_text)
