"""How a grade is shown, the same in the window, the report and the charts. Its colour is never the only sign."""

from dataclasses import replace

from workbench.charts.chart import Series
from workbench.measure.quality import Grade, Quality, unchecked
from workbench.workspace.history import PastResult

_SIGNS: dict[Quality, str] = {"good": "✓", "fair": "✓", "poor": "✕", "unchecked": "?"}
_TONES: dict[Quality, str] = {"good": "good", "fair": "warning", "poor": "bad", "unchecked": "muted"}
NOT_VALIDATED = unchecked("It was not validated.")


def badge(grade: Grade) -> str:
    return f"{_SIGNS[grade.quality]} {grade.quality.capitalize()}" + " on made-up data" * grade.is_made_up


def tone(grade: Grade) -> str:
    """The name of one of the theme's colours."""
    return _TONES[grade.quality]


def with_quality(name: str, grade: Grade) -> str:
    return f"{name} ({grade.quality})"


def grade_of_past(past: PastResult) -> Grade:
    return past.accuracy.grade if past.accuracy else NOT_VALIDATED


def grade_notes(grade: Grade) -> dict[str, str]:
    return {"Quality": grade.quality, "Reason": grade.reason}


def graded(series: Series, grade: Grade) -> Series:
    """An engine's series, with its grade in the legend, under the pointer and in the CSV."""
    symbol = "cross" if grade.quality == "poor" else series.symbol
    return replace(series, remark=grade.quality, notes=grade_notes(grade), symbol=symbol)
