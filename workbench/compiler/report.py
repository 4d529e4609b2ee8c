"""The page in a bundle that says what each step of an engine does and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

from workbench.base.formatting import duration, scaled
from workbench.compiler.ir.expressions import Apply, Expression, walk
from workbench.compiler.ir.program import Loop, Step
from workbench.compiler.render.templates import Templates
from workbench_resources import RESOURCES

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Row:
    """One step. Several layers in it were fused. A multiplication and its addition are two operations."""

    layers: tuple[str, ...]
    kernel: str
    precision: str
    operations: int
    weight_bytes: int
    read_bytes: int
    written_bytes: int
    milliseconds: float | None = None


def row_of(step: Step, kernel: str, precision: str, operations: int, milliseconds: float | None = None) -> Row:
    weights = sum(buffer.size_bytes for buffer in step.reads if buffer.data is not None)
    read = sum(buffer.size_bytes for buffer in step.reads if buffer.data is None)
    return Row(step.layers, kernel, precision, operations, weights, read, step.writes.size_bytes, milliseconds)


def loop_operations(loop: Loop) -> int:
    def functions(expression: Expression) -> int:
        return len({part for part in walk(expression) if isinstance(part, Apply)})

    terms = loop.work * (1 + functions(loop.reduction.term)) if loop.reduction else 0
    return terms + prod(loop.shape) * functions(loop.element)


def write_report(
    folder: Path, title: str, totals: Mapping[str, str], rows: Sequence[Row], notes: Sequence[str] = ()
) -> None:
    """`totals` stand above the table, each a label and its figure, and `notes` below it. Any text is safe."""
    is_timed = any(row.milliseconds is not None for row in rows)
    costs = [(row.milliseconds or 0) if is_timed else row.operations for row in rows]
    templates = Templates(RESOURCES / "compiler", scaled=scaled, duration=duration)
    values = {"title": title, "totals": totals, "rows": rows, "notes": notes, "is_timed": is_timed}
    templates.write(REPORT_FILE, folder / REPORT_FILE, **values, shares=[cost / (max(costs) or 1) for cost in costs])
