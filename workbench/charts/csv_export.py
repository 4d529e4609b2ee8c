"""A chart's data as CSV."""

import csv
import io

from workbench.charts.chart import Chart

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_of(chart: Chart) -> bytes:
    """A line for each point. The byte order mark makes Excel read it as UTF-8."""
    points = [(series, point) for series in chart.series for point in series.points]
    notes = list(dict.fromkeys(heading for series, point in points for heading in series.notes_of(point)))
    has_names, has_spans = any(point.name for _, point in points), any(point.span for _, point in points)
    y_heading = [] if chart.y.rows else [chart.y.heading]
    ends = [f"{end} end of the interval, {chart.x.unit}" for end in ("Lower", "Upper")]
    lines: list[list[str | float]] = [
        ["Series", *["Name"] * has_names, chart.x.heading, *ends * has_spans, *y_heading, *notes]
    ]
    for series, point in points:
        line: list[str | float] = [series.name, *[point.name] * has_names, point.x]
        line += (point.span or ("", "")) if has_spans else ()
        line += [point.y] * len(y_heading)
        lines.append([*line, *(series.notes_of(point).get(heading, "") for heading in notes)])
    text = io.StringIO()
    # Quoted, since in some languages a spreadsheet would start a new cell at a semicolon within a name.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in line] for line in lines)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: str | float) -> str | float:
    if not isinstance(value, str):
        return value if isinstance(value, int) else float(f"{value:.6g}")
    is_formula = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if is_formula else value
