"""A comparison of two networks, or of an engine with its network, as a front end needs it."""

from collections.abc import Callable

from workbench.base import formatting
from workbench.measure.detail import ShownSample, decoded_mask
from workbench.measure.two_networks.results import ComparedNetwork
from workbench.predict.samples import DatasetSample, Sample, StoredSample
from workbench.project.recipe import Data
from workbench.workspace.operations.compare import SAME, Comparison
from workbench.workspace.report.differences import Aspect, Differences

__all__ = ["SAME", "Aspect", "Comparison", "Differences", "ShownSample", "decoded_mask", "figures_of", "sample_of"]

_FIGURES: dict[str, Callable[[ComparedNetwork], str | None]] = {
    "Top-1": lambda each: None if each.top1 is None else formatting.percent(each.top1),
    "Classes": lambda each: None if each.classes is None else f"{each.classes:,}",
    "Time for a sample": lambda each: formatting.duration(each.latency.p50_ms / each.batch),
    "Engine size": lambda each: formatting.scaled(each.size_bytes, "B"),
    "Parameters": lambda each: formatting.scaled(each.parameters),
    "Multiply-adds": lambda each: formatting.scaled(each.multiply_adds),
    "Runs in": lambda each: each.ran_in,
}


def figures_of(found: Comparison) -> list[tuple[str, str, str]]:
    """Each figure's name, with its value for the other network and for the project's."""
    rows = [(name, text(found.other), text(found.project)) for name, text in _FIGURES.items()]
    if found.only_other_right is not None:
        rows.insert(1, ("Only it gets right", f"{found.only_other_right:,}", f"{found.only_project_right:,}"))
    return [(name, a or formatting.ABSENT, b or formatting.ABSENT) for name, a, b in rows if a or b]


def sample_of(found: Comparison, index: int, project_data: Data) -> Sample:
    """What opens one of a comparison's samples in Try."""
    dataset, used = project_data.for_measuring
    if (compared := found.source.data.for_measuring[0]) is None:
        return DatasetSample("random", index)
    return DatasetSample(used, index) if compared == dataset else StoredSample.of(compared, index)
