"""The six steps, and where each one stands."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.base.formatting import count
from workbench.precision.settings import LOWER_PRECISIONS
from workbench.project.results import latest
from workbench.targets.registry import TARGETS
from workbench.workspace.status import Engine
from workbench_ui.document import Document

# Only "done" is ticked, and a step that is about engines is done only if they are good or fair.
Standing = tuple[Literal["to do", "attention", "done", "stale", "poor", "unchecked"], str]
UNREADABLE = "The network cannot be read. The Network page says why."


@dataclass(frozen=True)
class Step:
    name: str
    # "module:class". The pages are imported after the window is up, which keeps the window's start short.
    page: str
    standing: Callable[[Document], Standing]


def _network(document: Document) -> Standing:
    if document.failure:
        return "attention", "cannot be read"
    return ("done", count(len(document.summary.layers), "layer")) if document.summary else ("to do", "reading…")


def _repair(document: Document) -> Standing:
    if not document.is_checked:
        return "to do", "not checked" if document.failure else "checking…"
    blocked = [TARGETS[name].title for name in TARGETS if document.findings_for(name)]
    if len(blocked) == len(TARGETS):
        return "attention", count(len(document.blockers), "blocker")
    if blocked:
        return "attention", f"{blocked[0] if len(blocked) == 1 else count(len(blocked), 'target')} blocked"
    verdicts = [item.evidence.verdict for item in document.workspace.edits if item.evidence]
    verdicts += [recorded.verdict] if (recorded := document.workspace.recorded) else []
    if "different" in verdicts:
        return "attention", "outputs differ"
    return (
        ("attention", f"{verdicts.count('unverified')} unverified")
        if "unverified" in verdicts
        else ("done", "no blockers")
    )


def _data(document: Document) -> Standing:
    data = document.project.recipe.data
    if any(dataset and dataset.is_missing for dataset in (data.calibration, data.validation)):
        return "attention", "not found"
    if document.question:
        return "attention", "needs an answer"
    counts = " + ".join(f"{dataset.count:,}" for dataset in (data.calibration, data.validation) if dataset)
    return ("done", f"{counts} {'images' if data.has_images else 'samples'}") if counts else ("to do", "optional")


def _precision(document: Document) -> Standing:
    project, engines = document.project, [each for each in document.workspace.engines if each.state != "stale"]
    lowered = [engine for engine in engines if engine.spec.precision in LOWER_PRECISIONS]
    if poor := next((engine for engine in lowered if engine.grade.quality == "poor"), None):
        return "poor", f"poor in {poor.spec.precision}"
    is_calibrated = latest(project.results.calibrations, project.recipe.calibration_key) is not None
    if not is_calibrated and project.results.calibrations and project.recipe.calibration_key:
        return "stale", "calibration is stale"
    if document.precision == "int8" and project.recipe.calibration_key is None:
        return "attention", "int8 needs data"
    if unchecked := next((engine for engine in lowered if not engine.grade.is_ticked), None):
        return "unchecked", f"{unchecked.spec.precision} unchecked"
    # The choice has to be borne out by an engine. A right one in any precision bears out fp32.
    is_proved = any(
        engine.grade.is_ticked and document.precision in (engine.spec.precision, "fp32") for engine in engines
    )
    return "done" if is_proved else "to do", document.precision + ", calibrated" * is_calibrated


def _build(document: Document) -> Standing:
    engines = document.workspace.engines
    if not engines:
        return "to do", "no engines"
    if poor := _those_graded("poor", engines):
        return poor
    if stale := sum(engine.state == "stale" for engine in engines):
        return "stale", f"{stale} of {len(engines)} stale"
    counts = Counter(engine.grade.quality for engine in engines)
    ticked = ", ".join(f"{counts[quality]} {quality}" for quality in ("good", "fair") if counts[quality])
    return _those_graded("unchecked", engines) or ("done", ticked)


def _measure(document: Document) -> Standing:
    engines = [engine for engine in document.workspace.engines if engine.state != "not run"]
    measured = sum(bool(engine.accuracy and engine.latency) for engine in engines)
    if poor := _those_graded("poor", document.workspace.engines):
        return poor
    if engines and measured == len(engines):
        return _those_graded("unchecked", document.workspace.engines) or ("done", "up to date")
    if engines and document.project.results.latencies:
        return "stale", f"{len(engines) - measured} to measure"
    return "to do", "not measured"


def _those_graded(quality: Literal["poor", "unchecked"], engines: Sequence[Engine]) -> Standing | None:
    number = sum(engine.grade.quality == quality for engine in engines)
    if not number:
        return None
    return quality, f"{number} {quality}" if number == len(engines) else f"{number} of {len(engines)} {quality}"


def why_files_are_wanting(document: Document) -> str | None:
    """What keeps every engine from being measured or exported."""
    dataset, purpose = document.project.recipe.data.for_measuring
    if document.failure:
        return UNREADABLE
    if dataset and dataset.is_missing:
        role = "calibration" if dataset.held_out else purpose
        return f"The {role} data cannot be found. Use Relink files in the menu, or choose other data."
    return None


def export_standing(document: Document) -> Standing:
    engines = document.workspace.engines
    if not engines:
        return "to do", "needs an engine"
    if why_files_are_wanting(document):
        return "attention", "needs the network" if document.failure else "needs the data"
    if exported := [engine for engine in engines if engine.key in document.exported]:
        if _those_graded("poor", exported):
            return "poor", "exported, poor"
        is_right = all(engine.grade.is_ticked and document.exported[engine.key] for engine in exported)
        return ("done", "exported") if is_right else ("unchecked", "not verified")
    if not (current := [engine for engine in engines if engine.state != "stale"]):
        return "stale", "needs a rebuild"
    return ("poor", "all are poor") if document.preselected_among(current) is None else ("to do", "ready")


STEPS = {
    step.name: step
    for step in (
        Step("Network", "workbench_ui.pages.network:NetworkPage", _network),
        Step("Repair", "workbench_ui.pages.repair:RepairPage", _repair),
        Step("Data", "workbench_ui.pages.data:DataPage", _data),
        Step("Precision", "workbench_ui.pages.precision:PrecisionPage", _precision),
        Step("Build", "workbench_ui.pages.build:BuildPage", _build),
        Step("Measure", "workbench_ui.pages.measure.page:MeasurePage", _measure),
    )
}
