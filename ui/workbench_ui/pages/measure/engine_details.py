"""Filling the details panel with the selected engine's grade, measurements and profile."""

from workbench.base import formatting
from workbench.viewmodel import Engine, Snapshot, facts
from workbench.viewmodel.engines import engine_caption, ran_in
from workbench.viewmodel.profile import limit_facts, roof_facts, selection_facts
from workbench.viewmodel.usage import HAS_NO_TIME, is_for_microcontroller
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import GradeCard, add_grade, state_cell
from workbench_ui.widgets.controls import label

_NAMES_SHOWN = 6


def begin_with_engine(page: Page, engine: Engine | None) -> None:
    if engine is None:
        page.details.begin("Measurements", "They come from the built engine, on the device that it really runs on.")
        return
    page.details.begin(engine.name, engine_caption(engine))
    if engine.state != "built":
        page.details.text("Not measured", f"{state_cell(engine).tip}.")


def summarize_engine(page: Page, subject: Snapshot, engine: Engine | None) -> None:
    """Its grade, and the few figures that say how accurate it is."""
    begin_with_engine(page, engine)
    if engine is None:
        return
    if any(remedy.engine == engine.name and remedy.kind == "keep layers" for remedy in subject.advice.remedies):
        page.details.add(6, GradeCard(engine.grade))  # The answer has its button.
    else:
        add_grade(page, engine)
    if engine.accuracy is not None:
        page.details.add(4)
        page.details.pairs([*facts.main_accuracy_facts(engine.accuracy), ("Runs in", ran_in(engine))])
        page.details.remarks("warning", *engine.accuracy.warnings)


def describe_speed(page: Page, subject: Snapshot, engine: Engine | None) -> None:
    begin_with_engine(page, engine)
    if engine is not None and is_for_microcontroller(engine):
        page.details.remarks("muted", HAS_NO_TIME)
    if engine is None or engine.latency is None:
        return
    page.details.add(4)
    page.details.pairs([*facts.main_speed_facts(engine), ("Runs in", ran_in(engine))])
    page.details.add(4)
    page.details.remarks("muted", *facts.tie_sentences(engine, subject.timings))
    page.details.remarks("warning", *facts.timing_warnings(engine))


def describe_engine(page: Page, subject: Snapshot, engine: Engine | None) -> None:
    """All that is known of it."""
    begin_with_engine(page, engine)
    if engine is None:
        return
    details, found = page.details, subject.recommendation
    details.add(6, GradeCard(engine.grade))
    for heading, pairs in facts.sections_of(engine).items():
        details.facts(heading, pairs)
    if kept := facts.kept_in_float(engine):
        details.text("Layers kept in float", *kept)
    if found is not None and found.engine == engine.name and engine.grade.quality != "poor":
        details.text("The last search", *found.sentences)
        if found.left_out:
            lines = (label(line, tone="muted", wrap=True) for line in facts.left_out_lines(found))
            details.section("Left out of the search", *lines)


def describe_batches(page: Page, engine: Engine | None) -> None:
    begin_with_engine(page, engine)
    if engine is None:
        return
    if curve := engine.batch_curve:
        rates = [(f"Batch {each.batch}", formatting.scaled(each.per_second)) for each in curve.points]
        page.details.facts(f"Samples a second on {curve.device}", rates)
        if curve.largest_batch:
            page.details.facts("From how its memory grows", [("Largest batch", f"about {curve.largest_batch:,}")])
        if curve.notes:
            page.details.text("Notes", *curve.notes)
    elif engine.state == "built":
        page.details.text("Batch sizes", "They have not been measured for this engine.")
    if engine.memory:
        pairs = facts.memory_facts(engine.memory.changed(largest_batch=None) if curve else engine.memory)
        page.details.facts(f"Memory at batch {engine.spec.batch}", pairs)


def describe_layers(page: Page, subject: Snapshot, engine: Engine | None) -> None:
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
