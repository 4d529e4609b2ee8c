"""The command that ties outputs to inputs."""

from typing import Annotated

from typer import Option

from workbench.base.errors import InputError
from workbench.cli.commands.common import ProjectPath, opened
from workbench.cli.commands.repair import show_edits, show_offered_ties
from workbench.cli.declarations import argument, command, option
from workbench.cli.terminal import Terminal


@command("net.wbproj stateN=state", "net.wbproj", "net.wbproj --suggested --limit 512", "net.wbproj --remove")
def state(
    terminal: Terminal,
    project: ProjectPath,
    ties: Annotated[list[str] | None, argument("[OUTPUT=INPUT...]", "An output, and the input that it feeds.")] = None,
    suggested: Annotated[bool, Option("--suggested", help="Make every tie that is offered.")] = False,
    limit: Annotated[int | None, option("COUNT", "The most positions that a key-value cache holds.")] = None,
    shown: Annotated[list[str] | None, option("OUTPUT", "A tied output that the caller still gets.", "--show")] = None,
    remove: Annotated[bool, Option("--remove", help="Take out every tie.")] = False,
) -> None:
    """Tie outputs to the inputs that they feed at the next step. With none named, list the ties and those on offer."""
    is_tying = bool(ties or suggested)
    if remove and is_tying:
        raise InputError("--remove takes out every tie, so it takes no others.", "Give either ties or --remove.")
    if (limit is not None or shown) and not is_tying:
        raise InputError("--limit and --show go with the ties that they are for.", "Name those, or add --suggested.")
    pairs, evidence = [_pair(text) for text in ties or ()], None
    with opened(project) as workspace:
        if remove:
            terminal.say(f"Untied {', '.join(map(str, terminal.wait(workspace.remove_state())))}.")
        elif is_tying:
            offered = terminal.wait(workspace.inspect()).suggested_ties if suggested else ()
            if suggested and not offered:
                raise InputError("No output looks like the state of an input.", "Name them, as in OUTPUT=INPUT.")
            pairs += [(tie.output, tie.input) for tie in offered if all(tie.input != name for _, name in pairs)]
            evidence = terminal.wait(workspace.set_state(pairs, limit=limit, shown=shown or ()))
            show_edits(terminal, workspace.edits[-1:])
        summary, signature = terminal.wait(workspace.inspect()), terminal.wait(workspace.signature())
    if signature.state:
        takes, gives = (", ".join(tensor.name for tensor in side) for side in (signature.inputs, signature.outputs))
        if not is_tying:
            terminal.table(["Output", "Feeds"], [[tie.output, tie.input] for tie in summary.ties])
        terminal.say(f"Engines keep the state. A step takes {takes}, and gives {gives}.")
    elif not remove and not summary.suggested_ties:
        terminal.say("No output is tied, and none looks like the state of an input.")
    show_offered_ties(terminal, project, summary.suggested_ties)
    cache = signature.state and signature.state.cache
    terminal.result(
        {"ties": summary.ties, "suggested_ties": summary.suggested_ties, "limit": cache and cache.limit}
        | {"evidence": evidence}
    )


def _pair(text: str) -> tuple[str, str]:
    output, _, given = text.partition("=")
    if not (output and given):
        raise InputError(f"'{text}' is not OUTPUT=INPUT.", "Write the two names with = between, as in stateN=state.")
    return output, given
