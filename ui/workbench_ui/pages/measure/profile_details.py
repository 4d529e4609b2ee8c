"""Filling the details panel with an engine's profile, and the selected layers' part in it."""

from workbench.base import formatting
from workbench.viewmodel import Engine, Subject
from workbench.viewmodel.profile import limit_facts, roof_facts, selection_facts
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.measure.engine_details import begin_with_engine
from workbench_ui.widgets.controls import label

_NAMES_SHOWN = 6


def describe_layers(page: Page, subject: Subject, engine: Engine | None) -> None:
    begin_with_engine(page, engine)
    details = page.details
    if engine is None or (profile := engine.profile) is None:
        return
    roofline, selected = subject.explanation(engine).roofline, page.document.selected_layers
    if selected:
        more = f" and {len(selected) - _NAMES_SHOWN} more" * (len(selected) > _NAMES_SHOWN)
        details.section("Selected", label(", ".join(selected[:_NAMES_SHOWN]) + more, "strong", wrap=True))
        if facts := selection_facts(profile, roofline, selected):
            details.pairs(facts)
        else:
            details.remarks("muted", "No step of this engine is timed for it.")
    share = formatting.percent(100 * profile.layers_ms / profile.engine_ms if profile.engine_ms else None)
    totals = [
        ("Whole engine", formatting.duration(profile.engine_ms)),
        ("Its layers", formatting.duration(profile.layers_ms)),
    ]
    details.facts(f"Profile on {profile.device}", [*totals, ("Accounted for", share)])
    if profile.why_apart:
        details.remarks("warning", profile.why_apart)
    if roofline is not None:
        details.facts("Time by what limits it", limit_facts(roofline.steps))
        if roofline.roofs is not None:
            details.facts(f"The device’s roofs, {roofline.roofs.origin}", roof_facts(roofline.roofs))
