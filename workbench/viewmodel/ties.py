"""Offering ties, in the same words in the window and on the command line."""

from collections.abc import Sequence

from workbench.network.state import Tie

__all__ = ["Tie", "offer_in_words", "tie_arguments"]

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
