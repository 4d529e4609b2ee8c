"""The report: one HTML file that loads nothing and runs no script."""

from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from workbench.base import formatting
from workbench.base.colours import LIGHT
from workbench.base.version import __version__
from workbench.charts.chart import Chart
from workbench.charts.svg import svg_of
from workbench.compiler.render.templates import Templates
from workbench.explain.estimates import Estimates
from workbench.explain.gpus import RATED
from workbench.explain.results import Explanation
from workbench.workspace.report import facts, grades
from workbench.workspace.report.catalogue import CHARTS, Snapshot
from workbench.workspace.report.layer_charts import layers_chart, roofline_chart
from workbench.workspace.report.timings import time_of
from workbench.workspace.status import Engine, proved_edits, recorded_evidence
from workbench_resources import RESOURCES

_WIDTHS = {1: 1040, 2: 512, 3: 337}  # Of a chart, by how many share a row.
_LAYERS_SHOWN, _PAST_SHOWN, _CHANGES_SHOWN = 12, 50, 8


@dataclass(frozen=True)
class _Section:
    engine: Engine
    facts: dict[str, facts.Facts]
    notes: list[str]
    explanation: Explanation
    charts: list[Markup]


def report_of(subject: Snapshot, title: str, estimates: Estimates | None) -> str:
    project, engines = subject.project, subject.engines
    baseline, timings = facts.baseline_of(engines, subject.timings), {each.name: each for each in subject.timings}
    measured_on = [(each.latency.device, each.environment) for each in engines if each.latency and each.environment]
    environments: dict[tuple[str, str], dict[str, str]] = {}
    for device, environment in measured_on:
        environments.setdefault((device, environment.machine), {}).update(facts.environment_facts(environment))

    def charts(*names: str) -> list[Markup]:
        return _pictures(*(CHARTS[name].make(subject) for name in names))

    return Templates(RESOURCES).text(
        "report.html",
        title=title,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        version=__version__,
        colours=LIGHT,
        formatting=formatting,
        grades=grades,
        advice=subject.advice,
        error_of_range=facts.error_of_range,
        range_text=facts.range_text,
        recommended=subject.recommended,
        cosines={engine.name: facts.least_cosine(engine.accuracy) for engine in engines if engine.accuracy},
        cosine_text=facts.cosine_text,
        recipe=project.recipe,
        edits=proved_edits(project),
        recorded=recorded_evidence(project),
        recommendation=subject.recommendation,
        left_out=facts.left_out_lines(subject.recommendation) if subject.recommendation else [],
        engines=engines,
        speed_ups={name: facts.speed_up(timing, baseline) for name, timing in timings.items() if baseline},
        baseline=baseline,
        margin_text=facts.margin_text,
        overview=charts("trade-off", "latency", "distribution", "trace", "size-latency", "size-error"),
        batches=charts("batch-latency", "batch-throughput", "batch-memory"),
        crossover=subject.crossover,
        crossover_chart=charts("crossover"),
        sections=[_section(subject, engine) for engine in engines if engine.build],
        history=[(time_of(each), each) for each in subject.history[:_PAST_SHOWN]],
        history_count=len(subject.history),
        environments=environments,
        estimates=estimates,
        precisions=RATED,
    )


def _section(subject: Snapshot, engine: Engine) -> _Section:
    explanation = subject.explanation(engine)
    charts = _pictures(
        layers_chart(subject.engines, [engine], most=_LAYERS_SHOWN), roofline_chart(engine, explanation.roofline)
    )
    notes = [
        *facts.kept_in_float(engine),
        *facts.timing_warnings(engine),
        *facts.tie_sentences(engine, subject.timings),
    ]
    notes += engine.accuracy.warnings if engine.accuracy else ()
    notes += engine.batch_curve.notes if engine.batch_curve else ()
    sections, differences = facts.sections_of(engine), subject.differences(engine)
    if differences and differences.counts_answers and (changes := differences.commonest_changes(_CHANGES_SHOWN)):
        unit = "pixel" if differences.answers == "pixels" else "sample"
        sections["Commonest changes"] = [(change, formatting.count(number, unit)) for change, number in changes]
    return _Section(engine, sections, notes, explanation, charts)


def _pictures(*charts: Chart | None) -> list[Markup]:
    """The SVG writer has escaped every name."""
    found = [chart for chart in charts if chart]
    return [Markup(svg_of(chart, width=_WIDTHS.get(len(found), _WIDTHS[2]))) for chart in found]
