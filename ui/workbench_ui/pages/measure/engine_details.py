"""Filling the details panel with the selected engine's grade and measurements."""

from functools import partial

from workbench.base import formatting
from workbench.viewmodel import LOWER_PRECISIONS, Engine, Subject, facts
from workbench.viewmodel.engines import engine_caption
from workbench_ui.pages.common.engine_cells import state_cell
from workbench_ui.pages.common.grade_card import add_grade
from workbench_ui.pages.common.page import Page
from workbench_ui.widgets.controls import button, label
from workbench_ui.widgets.layout import row


def begin_with_engine(page: Page, engine: Engine | None) -> None:
    if engine is None:
        page.details.begin("Measurements", "They come from the built engine, on the device that it really runs on.")
        return
    page.details.begin(engine.name, engine_caption(engine))
    add_grade(page, engine)
    if engine.state != "built":
        page.details.text("Not measured", f"{state_cell(engine).tip}.")


def describe_engine(page: Page, subject: Subject, engine: Engine | None) -> None:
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


def _offer_fp32(page: Page, subject: Subject, engine: Engine) -> None:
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
