"""From the table of commands to a parser and its help. A command's module is imported only when it is named."""

import keyword
from collections.abc import Callable, Iterable
from importlib import import_module
from inspect import Signature, signature
from typing import Annotated, Any

import typer
from typer._click import Command, Context, HelpFormatter, Parameter
from typer._click.exceptions import BadParameter, NoSuchOption, UsageError
from typer.core import TyperArgument, TyperCommand, TyperGroup

from workbench.base.errors import InputError, nearest
from workbench.base.version import __version__
from workbench.cli import interrupts
from workbench.cli.commands import COMMANDS, FIRST_STEPS, GROUPS, OTHER_WORDS

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def execute(words: list[str]) -> int:
    """Returns the exit status."""
    app = typer.Typer(cls=_Root, rich_markup_mode=None, context_settings=_SETTINGS)
    app.callback()(_options)
    try:
        return int(typer.main.get_command(app).main(words, prog_name="workbench", standalone_mode=False) or 0)
    except UsageError as error:
        raise _in_our_words(error) from error


def command_named(name: str) -> Command:
    function = getattr(import_module(f"workbench.cli.{COMMANDS[name].module}"), name + "_" * keyword.iskeyword(name))
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=_SETTINGS)
    app.command(name, cls=_Command)(_given_a_terminal(function))
    return typer.main.get_command(app)


def _given_a_terminal(function: Callable[..., None]) -> Callable[..., None]:
    """For a command's parameter `terminal`, Typer is shown the two options that make one."""
    own = dict(signature(function).parameters)
    if own.pop("terminal", None) is None:
        return function

    def command(
        as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")] = False,
        verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print the log of each job.")] = False,
        **given: object,
    ) -> None:
        from workbench.cli.terminal import Terminal  # Help and completion do without its imports.

        function(Terminal(as_json, verbose), **given)

    *shared, _ = signature(command).parameters.values()
    command.__signature__ = Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    command.__doc__ = function.__doc__
    return command


def _in_our_words(error: UsageError) -> InputError:
    """The parser's complaint, in the form of every other error."""
    path = error.ctx.command_path if error.ctx else "workbench"
    problem, hint = error.format_message(), ""
    if isinstance(error, NoSuchOption) and error.ctx:
        options = [word for each in error.ctx.command.get_params(error.ctx) for word in each.opts if word[0] == "-"]
        problem = f"`{path}` has no option {error.option_name}."
        close = nearest(error.option_name.lstrip("-"), {option.lstrip("-"): option for option in options})
        hint = f"Did you mean '{close}'?" if close else ""
    elif isinstance(error, BadParameter):
        problem = problem.partition(", unable to parse")[0]
        hint = getattr(error.param, "help", None) or ""
    if known := COMMANDS.get(path.rpartition(" ")[2]):
        hint += f"\nFor example: {path} {known.examples[0]}".rstrip()
    return InputError(f"{problem.rstrip('.')}.", f"{hint}\n`{path} --help` says more.".strip())


def _show_version(asked: bool) -> None:
    if asked:
        print(f"Network Workbench {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Take a trained network to a fast, verified, deployable engine.

    With no command, or with only a file, this opens the window. `workbench COMMAND --help` has examples.
    """


def _write_examples(formatter: HelpFormatter, title: str, examples: Iterable[str]) -> None:
    with formatter.section(title):
        for example in examples:  # Never wrapped, so that they can be pasted.
            formatter.write(f"  workbench {example}".rstrip() + "\n")


def _is_option(parameter: Parameter) -> bool:
    return not isinstance(parameter, TyperArgument)


class _Command(TyperCommand):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except UsageError as error:
            error.ctx = error.ctx or ctx
            raise

    def invoke(self, ctx: Context) -> Any:
        interrupts.defer()
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        needed = [f"{each.opts[0]} {each.metavar}" for each in self.params if _is_option(each) and each.required]
        return [*(str(each.metavar) for each in self.params if not _is_option(each)), *needed, "[OPTIONS]"]

    def format_options(self, ctx: Context, formatter: HelpFormatter) -> None:
        """As the library's, without the Python types of the arguments."""
        arguments = [(str(each.metavar), each.help or "") for each in self.params if isinstance(each, TyperArgument)]
        options = [row for each in self.get_params(ctx) if _is_option(each) and (row := each.get_help_record(ctx))]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Context, formatter: HelpFormatter) -> None:
        _write_examples(formatter, "Examples", (f"{self.name} {each}" for each in COMMANDS[str(self.name)].examples))


class _Root(TyperGroup):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        # Giving values to the options would import pydantic, and double the time of a completion.
        ctx._protected_args, ctx.args = args[:1], args[1:]
        return ctx.args

    def list_commands(self, ctx: Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if ctx.resilient_parsing:  # The shell is asking what may come next.
            from workbench.cli.completion import Completer

            return Completer(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None
        if cmd_name not in COMMANDS:
            close = nearest(cmd_name, {name: name for name in COMMANDS} | OTHER_WORDS)
            hint = f"Did you mean '{close}'? " if close else ""
            raise InputError(f"There is no command named '{cmd_name}'.", f"{hint}`workbench --help` lists them.")
        return command_named(cmd_name)

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(command.name.ljust(width), command.summary) for command in group])

    def format_epilog(self, ctx: Context, formatter: HelpFormatter) -> None:
        _write_examples(formatter, "A first project", FIRST_STEPS)
