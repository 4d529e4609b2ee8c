"""Offering ties, in the same words in the window and on the command line."""

from collections.abc import Sequence

from workbench.network.state import Tie
from workbench.network.summary import NetworkSummary
from workbench.network.tensors import TensorInfo
from workbench.project.file import Project
from workbench.repair.edits import state_in

__all__ = ["Tie", "inputs_for", "limit_in", "offer_in_words", "tie_arguments"]

_MOST_NAMED = 4


def offer_in_words(ties: Sequence[Tie]) -> str:
    first = f"'{ties[0].output}' looks like the next step's '{ties[0].input}'"
    others = len(ties) - 1
    return f"The output {first}" + (
        f", and {others} more {'do' if others > 1 else 'does'} likewise." if others else "."
    )


def tie_arguments(offered: Sequence[Tie]) -> list[str]:
    """What `workbench state PROJECT` takes to make all the ties on offer."""
    are_plain = all("=" not in tie.output and not tie.output.startswith("-") for tie in offered)
    return list(map(str, offered)) if len(offered) <= _MOST_NAMED and are_plain else ["--suggested"]


def inputs_for(summary: NetworkSummary, output: TensorInfo) -> list[str]:
    """The untied inputs that an output could feed, the suggested one first. One input has to stay the caller's."""

    def fits(given: TensorInfo) -> bool:
        if given.shape is None or output.shape is None:
            return given.dtype == output.dtype
        sizes = zip(given.shape, output.shape, strict=False)
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        return (given.dtype, len(given.shape)) == (output.dtype, len(output.shape)) and not differs

    free = [each for each in summary.inputs if all(each.name != tie.input for tie in summary.ties)]
    names = [each.name for each in free if fits(each) and len(free) > 1]
    return sorted(names, key=lambda name: Tie(output=output.name, input=name) not in summary.suggested_ties)


def limit_in(project: Project) -> int | None:
    """Of its cache, if it has one."""
    return state.limit if (state := state_in(project.recipe.network.edits)) else None
