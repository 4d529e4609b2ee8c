"""Parsing one command's words with Typer, and calling it. A command's module is imported only when it is named."""

import keyword
from collections.abc import Iterable
from inspect import Signature, signature
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from workbench.base.errors import InputError, nearest
from workbench.cli import interrupts
from workbench.cli.commands import COMMANDS
from workbench.cli.declarations import Command
from workbench.cli.help import command_help


def execute(name: str, words: list[str]) -> int:
    """Returns the exit status."""
    parser = parser_for(name)
    try:
        return int(parser.main(words, prog_name=f"workbench {name}", standalone_mode=False) or 0)
    except typer.TyperException as error:
        flags = (word for each in parser.params for word in (*each.opts, *each.secondary_opts) if word[0] == "-")
        raise usage_error(error, f"workbench {name}", flags, _declaration(name).examples[0]) from error


def parser_for(name: str) -> Any:
    """Typer's command. It has the function's own parameters, and then those that all commands share."""
    function, examples = _declaration(name)
    own = dict(signature(function).parameters)
    takes_terminal = own.pop("terminal", None) is not None

    def show_help(context: typer.Context, is_asked: bool) -> None:
        if is_asked:
            print(command_help(name, function.__doc__ or "", context.command.params, examples))
            raise typer.Exit

    help_option = typer.Option("--help", "-h", is_eager=True, callback=show_help, help="Show this message and exit.")

    def call(
        as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")] = False,
        verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print the log of each job.")] = False,
        shows_help: Annotated[bool, help_option] = False,
        **given: object,
    ) -> None:
        if takes_terminal:
            from workbench.cli.terminal import Terminal  # The window does without its imports.

            given["terminal"] = Terminal(as_json, verbose)
        interrupts.defer()
        function(**given)

    *for_terminal, for_help, _ = signature(call).parameters.values()
    call.__signature__ = Signature([*own.values(), *for_terminal * takes_terminal, for_help])  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, add_help_option=False)(call)
    return typer.main.get_command(app)


def usage_error(error: typer.TyperException, program: str, flags: Iterable[str], example: str | None) -> InputError:
    """Typer's complaint, in the form of every other error."""
    problem, hint, known = error.format_message(), "", {flag.lstrip("-"): flag for flag in flags}
    if isinstance(error, typer.BadParameter):
        problem, hint = problem.partition(", unable to parse")[0], getattr(error.param, "help", None) or ""
    elif (typed := getattr(error, "option_name", None)) and typed not in known.values():
        close = nearest(typed.lstrip("-"), known)
        problem, hint = f"`{program}` has no option {typed}", f"Did you mean '{close}'?" if close else ""
    if example is not None:
        hint += f"\nFor example: {program} {example}".rstrip()
    return InputError(f"{problem.rstrip('.')}.", f"{hint}\n`{program} --help` says more.".strip())


def _declaration(name: str) -> Command:
    function = name + "_" * keyword.iskeyword(name)
    found: Command = resolve_name(f"workbench.cli.commands.{COMMANDS[name].module}:{function}")
    return found
