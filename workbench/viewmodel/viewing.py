"""What a front end shows of a weight, and of an engine's generated source."""

from collections.abc import Sequence

import numpy as np

from workbench.base import formatting
from workbench.compiler.render.source_map import Span
from workbench.network.tensors import shape_text
from workbench.network.weight_view import MOST_COLUMNS, MOST_ROWS, WeightStatistics, WeightView
from workbench.workspace.operations.viewing import GeneratedSource, NotInCache, why_no_source

__all__ = [
    "MOST_COLUMNS",
    "MOST_ROWS",
    "GeneratedSource",
    "NotInCache",
    "Span",
    "WeightStatistics",
    "WeightView",
    "spans_of",
    "value_text",
    "weight_facts",
    "why_no_source",
]


def weight_facts(view: WeightView) -> list[tuple[str, str]]:
    found = view.statistics
    numbers = {"Least": found.low, "Largest": found.high, "Mean": found.mean, "Deviation": found.deviation}
    return [
        ("Shape", shape_text(view.tensor.shape)),
        ("Type", view.tensor.dtype),
        ("Values", f"{found.count:,}"),
        *((name, f"{number:.4g}") for name, number in numbers.items() if number is not None),
        ("Zeros", f"{found.zeros:,} ({formatting.percent(100 * found.zeros / found.count)})" if found.zeros else "0"),
        *([("NaN or infinite", f"{found.non_finite:,}")] if found.non_finite else []),
    ]


def value_text(value: np.generic) -> str:
    return str(value) if isinstance(value, np.integer) else f"{value:.4g}"


def spans_of(source: GeneratedSource, layers: Sequence[str]) -> list[Span]:
    wanted = set(layers)
    return [span for span in source.spans if not wanted.isdisjoint(span.layers)]
