"""Writing the report, or one chart. Both show what is on record, and measure nothing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.base.errors import Cancelled, InputError, WorkbenchError, unknown_name
from workbench.base.formatting import count
from workbench.charts.csv_export import csv_of
from workbench.charts.svg import svg_of
from workbench.explain.estimates import Estimates
from workbench.jobs.scheduler import JobContext
from workbench.workspace.operations.best import current_recommendation
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.operations.explain import estimate
from workbench.workspace.outputs import CHART, REPORT, check_output, check_suffix, write_output
from workbench.workspace.report.catalogue import CHARTS, Snapshot
from workbench.workspace.report.timings import newest_of_each
from workbench.workspace.state import State


def write_report(state: State, job: JobContext, path: Path) -> Path:
    # Jinja takes a while to import, and most commands never need it.
    from workbench.workspace.report.html_report import report_of

    check_suffix(path, "report", (".html", ".htm"))
    check_output(path, REPORT, state.recipe)
    subject = _subject(state, job)
    title = state.path.stem if state.path else subject.project.recipe.network.source.title
    write_output(path, REPORT, report_of(subject, title, _estimates(state, job)).encode(errors="replace"))
    return path


def save_chart(state: State, job: JobContext, name: str, path: Path, engines: Sequence[str], history: bool) -> Path:
    if name not in CHARTS:
        raise unknown_name("chart", name, CHARTS)
    check_suffix(path, "chart", (".svg", ".csv"))
    check_output(path, CHART, state.recipe)
    kind, chosen = CHARTS[name], tuple(dict.fromkeys(state.recipe.engine(each).name for each in engines))
    if kind.most_engines and len(chosen) > kind.most_engines:
        raise InputError(f"The {name} chart shows at most {count(kind.most_engines, 'engine')}.", "Name fewer.")
    subject = _subject(state, job)
    subject = replace(subject, chosen=chosen, past=tuple(newest_of_each(subject.history)) if history else ())
    if (chart := kind.make(subject)) is None:
        of = f" of {' and '.join(chosen)}" if chosen else ""
        commands = "`workbench validate` and `workbench bench`" if name == "trade-off" else f"`workbench {kind.needs}`"
        raise WorkbenchError(f"There are no current measurements for the {name} chart{of}.", f"Run {commands} first.")
    write_output(path, CHART, csv_of(chart) if path.suffix.lower() == ".csv" else svg_of(chart).encode())
    return path


def _subject(state: State, job: JobContext) -> Snapshot:
    """Results of weights or data that have changed on disk since are not current."""
    current_recipe(state, job)
    return Snapshot(state.project, current_recommendation(state))


def _estimates(state: State, job: JobContext) -> Estimates | None:
    """None where the network cannot be read or sized. What is on record is worth a report even then."""
    try:
        return estimate(state, job, None, ())
    except Cancelled:
        raise
    except WorkbenchError as error:
        job.warn(f"The report has no estimates for other GPUs. {error.problem}")
        return None
