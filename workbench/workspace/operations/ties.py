"""Tying outputs to inputs, so that engines keep them as state."""

from collections.abc import Iterable, Mapping

from workbench.base import limits
from workbench.base.errors import InputError, unknown_name
from workbench.jobs.scheduler import JobContext
from workbench.network.signature import Signature
from workbench.network.state import Tie
from workbench.project.recipe import WorkingNetwork
from workbench.repair.edits import Evidence, KeepState, state_in
from workbench.workspace.operations.network import adopt, current_network, network_on_disk
from workbench.workspace.operations.repair import make_edit
from workbench.workspace.requests import tasks
from workbench.workspace.state import State

Ties = Mapping[str, str] | Iterable[Tie | tuple[str, str]]


def set_state(state: State, job: JobContext, given: Ties, limit: int | None, shown: Iterable[str]) -> Evidence:
    ties, shown = _ties_in(given), (shown,) if isinstance(shown, str) else tuple(shown)
    if limit is not None:
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 2:
            raise InputError(f"A cache cannot be limited to {limit!r} positions.", "Give a whole number from 2.")
        limits.CACHE.check(limit, "The cache would hold")
    for name in shown:
        if name not in (outputs := [tie.output for tie in ties]):
            raise unknown_name("tied output", name, outputs)
    edit = KeepState(ties=ties, limit=limit, shown=shown)
    return make_edit(state, job, job.ask(tasks.repair.state_with_limit, current_network(state, job), edit))


def suggested_ties(state: State, job: JobContext) -> tuple[Tie, ...]:
    return job.ask(tasks.network.offered_ties, current_network(state, job))


def remove_state(state: State, job: JobContext) -> tuple[Tie, ...]:
    network = network_on_disk(state.recipe.network, job)
    if (kept := state_in(network.edits)) is None:
        raise InputError("No output is tied to an input.")
    edits = tuple(edit for edit in network.edits if not isinstance(edit, KeepState))
    adopt(state, job, "Untie the state", network.changed(edits=edits))
    return kept.ties


def without_ties(network: WorkingNetwork) -> WorkingNetwork:
    """Training shuffles single samples, so it would teach a network with state only its first step."""
    if state_in(network.edits):
        raise InputError(
            "A network that keeps state cannot be trained, since training does not run sequences.",
            "Untie it with `workbench state PROJECT --remove`, train it with its state as data, and tie it again.",
        )
    return network


def step_signature(state: State, job: JobContext) -> Signature:
    return job.ask(tasks.network.signature, current_network(state, job))


def _ties_in(given: Ties) -> tuple[Tie, ...]:
    fix = "Give each output with the input that it feeds, such as stateN=state."
    try:
        pairs = list(given.items() if isinstance(given, Mapping) else given)
        ties = tuple(x if isinstance(x, Tie) else Tie(**dict(zip(("output", "input"), x, strict=True))) for x in pairs)
    except (TypeError, ValueError) as error:
        raise InputError("The ties are not pairs of names.", fix) from error
    if not ties:
        raise InputError("No output is named.", fix)
    return ties
