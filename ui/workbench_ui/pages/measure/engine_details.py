"""Filling the details panel with the selected engine's grade, measurements and profile."""

from functools import partial

from workbench.base import formatting
from workbench.viewmodel import LOWER_PRECISIONS, Engine, Snapshot, facts
from workbench.viewmodel.engines import engine_caption
from workbench.viewmodel.profile import limit_facts, roof_facts, selection_facts
from workbench_ui.pages.common.page import Page
from workbench_ui.pages.common.verdicts import add_grade, state_cell
from workbench_ui.widgets.controls import button, label
from workbench_ui.widgets.layout import row

_NAMES_SHOWN = 6


def begin_with_engine(page: Page, engine: Engine | None) -> None:
    if engine is None:
        page.details.begin("Measurements", "They come from the built engine, on the device that it really runs on.")
        return
    page.details.begin(engine.name, engine_caption(engine))
    add_grade(page, engine)
    if engine.state != "built":
        page.details.text("Not measured", f"{state_cell(engine).tip}.")


def describe_engine(page: Page, subject: Snapshot, engine: Engine | None) -> None:
    begin_with_engine(page, engine)
    if engine is None:
        return
    details, found = page.details, subject.recommendation
    found = found if found and found.engine == engine.name and engine.grade.quality != "poor" else None
    if found is not None:
        details.text("The best engine" if found.is_met else "The closest to the budget", *found.sentences)
        details.remarks("warning", *found.warnings)
    if engine.state == "built" and not (engine.latency or engine.accuracy):
        details.text("Not measured yet", "Measure all gives its latency, its accuracy and its memory.")
    _offer_fp32(page, subject, engine)
    for heading, pairs in facts.sections_of(engine).items():
        details.facts(heading, pairs)
        if heading.startswith("Latency"):
            details.remarks("muted", *facts.tie_sentences(engine, subject.timings))
            details.remarks("warning", *facts.timing_warnings(engine))
        elif heading.startswith("Against") and engine.accuracy:
            details.remarks("warning", *engine.accuracy.warnings)
    if found is not None and found.left_out:
        details.section(
            "Left out of the search", *(label(line, tone="muted", wrap=True) for line in facts.left_out_lines(found))
        )
    if engine.state != "stale" and engine.grade.quality != "poor" and not page.document.missing_files:
        details.add(12, row(button("Export…", lambda: page.leads_to.emit("Export")), None))


def _offer_fp32(page: Page, subject: Snapshot, engine: Engine) -> None:
    spec = engine.spec
    if engine.state != "built" or spec.precision not in LOWER_PRECISIONS or engine.grade.quality == "poor":
        return
    if all(each.spec.precision != "fp32" for each in subject.engines):
        start = partial(page.document.workspace.build, spec.target, "fp32", batch=spec.batch, device=spec.device)
        advice = label(f"Whether {spec.precision} is faster shows only beside an fp32 engine.", tone="muted", wrap=True)
        page.details.section("Speed-up", advice, row(button("Build one in fp32", lambda: page.start(start())), None))


def describe_accuracy(page: Page, engine: Engine | None) -> None:
    begin_with_engine(page, engine)
    if engine is not None and engine.accuracy is not None:
        for heading, pairs in facts.sections_of(engine).items():
            if heading.startswith("Against"):
                page.details.facts(heading, pairs)
        page.details.remarks("warning", *engine.accuracy.warnings)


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
