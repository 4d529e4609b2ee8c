"""The mark and the caption that the rail shows for each page."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from workbench.base.formatting import count
from workbench.precision.formats import FORMATS, LOWER_PRECISIONS
from workbench.targets.registry import TARGETS
from workbench.viewmodel.precision import current_calibration
from workbench.viewmodel.state import ViewState
from workbench.workspace.status import Engine

# Only "done" is ticked, and a page that is about engines is done only if they are good or fair.
Status = tuple[Literal["to do", "attention", "done", "stale", "poor", "unchecked"], str]


def network_status(state: ViewState) -> Status:
    if state.failure:
        return "attention", "cannot be read"
    return ("done", count(len(state.summary.layers), "layer")) if state.summary else ("to do", "reading…")


def repair_status(state: ViewState) -> Status:
    if not state.is_checked:
        return "to do", "not checked" if state.failure else "checking…"
    blocked = state.blocked_targets
    if len(blocked) == len(TARGETS):
        return "attention", count(len(state.blockers), "blocker")
    if blocked:
        return "attention", f"{blocked[0] if len(blocked) == 1 else count(len(blocked), 'target')} blocked"
    verdicts = [item.evidence.verdict for item in state.workspace.edits if item.evidence]
    verdicts += [recorded.verdict] if (recorded := state.workspace.recorded) else []
    if "different" in verdicts:
        return "attention", "outputs differ"
    unverified = verdicts.count("unverified")
    return ("attention", f"{unverified} unverified") if unverified else ("done", "no blockers")


def data_status(state: ViewState) -> Status:
    data = state.project.recipe.data
    if any(dataset and dataset.is_missing for dataset in (data.calibration, data.validation)):
        return "attention", "not found"
    if state.question:
        return "attention", "needs an answer"
    if any(dataset.is_made_up for dataset in data.datasets.values()):
        return "unchecked", "made up"
    counts = " + ".join(f"{dataset.count:,}" for dataset in (data.calibration, data.validation) if dataset)
    caption = f"{counts} {'images' if data.has_images else 'samples'}"
    return ("done", caption if len(caption) <= 16 else counts) if counts else ("to do", "optional")


def precision_status(state: ViewState) -> Status:
    project, engines = state.project, [each for each in state.workspace.engines if each.state != "stale"]
    lowered = [engine for engine in engines if engine.spec.precision in LOWER_PRECISIONS]
    if poor := next((engine for engine in lowered if engine.grade.quality == "poor"), None):
        return "poor", f"poor in {poor.spec.precision}"
    is_calibrated = current_calibration(project) is not None
    if not is_calibrated and project.results.calibrations and project.recipe.calibration_key:
        return "stale", "calibration is stale"
    if FORMATS[state.precision].is_quantized and project.recipe.calibration_key is None:
        return "attention", f"{state.precision} needs data"
    if unchecked := next((engine for engine in lowered if not engine.grade.is_ticked), None):
        return "unchecked", f"{unchecked.spec.precision} unchecked"
    chosen = [engine.build for engine in lowered if engine.build and engine.spec.precision == state.precision]
    if chosen and not any(state.precision in build.outcome.ran_in for build in chosen):
        return "attention", f"no layer in {state.precision}"
    # The choice has to be borne out by an engine. A right one in any precision bears out fp32.
    is_proved = any(engine.grade.is_ticked and state.precision in (engine.spec.precision, "fp32") for engine in engines)
    return "done" if is_proved else "to do", state.precision + ", calibrated" * is_calibrated


def build_status(state: ViewState) -> Status:
    engines = state.workspace.engines
    if not engines:
        return "to do", "no engines"
    if poor := _those_graded("poor", engines):
        return poor
    if stale := sum(engine.state == "stale" for engine in engines):
        return "stale", f"{stale} of {len(engines)} stale"
    counts = Counter(engine.grade.quality for engine in engines)
    ticked = ", ".join(f"{counts[quality]} {quality}" for quality in ("good", "fair") if counts[quality])
    is_made_up = any(engine.grade.is_made_up for engine in engines)
    return _those_graded("unchecked", engines) or ("done", ticked + ", made up" * is_made_up)


def measure_status(state: ViewState) -> Status:
    engines = [engine for engine in state.workspace.engines if engine.state != "not run"]
    measured = sum(bool(engine.accuracy and engine.has_cost) for engine in engines)
    if poor := _those_graded("poor", state.workspace.engines):
        return poor
    if engines and measured == len(engines):
        return _those_graded("unchecked", state.workspace.engines) or ("done", "up to date")
    if engines and (state.project.results.latencies or state.project.results.usages):
        return "stale", f"{len(engines) - measured} to measure"
    return "to do", "not measured"


def _those_graded(quality: Literal["poor", "unchecked"], engines: Sequence[Engine]) -> Status | None:
    number = sum(engine.grade.quality == quality for engine in engines)
    if not number:
        return None
    return quality, f"{number} {quality}" if number == len(engines) else f"{number} of {len(engines)} {quality}"


def export_status(state: ViewState) -> Status:
    engines = state.workspace.engines
    if not engines:
        return "to do", "needs an engine"
    if state.missing_files:
        return "attention", "needs the network" if state.failure else "needs the data"
    if exported := [engine for engine in engines if engine.key in state.exported]:
        if _those_graded("poor", exported):
            return "poor", "exported, poor"
        is_right = all(engine.grade.is_ticked and state.exported[engine.key] for engine in exported)
        return ("done", "exported") if is_right else ("unchecked", "not verified")
    if not (current := [engine for engine in engines if engine.state != "stale"]):
        return "stale", "needs a rebuild"
    return ("poor", "all are poor") if state.preselected_among(current) is None else ("to do", "ready")
