"""The page in a bundle that says what each step of an engine does and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.base.formatting import duration, scaled
from workbench.compiler.ir.program import Operation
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
    instructions: int | None = None


def row_of(operation: Operation, kernel: str, precision: str, flops: int, milliseconds: float | None = None) -> Row:
    weights = sum(buffer.size_bytes for buffer in operation.reads if buffer.data is not None)
    read = sum(operation.bytes_of(buffer) for buffer in operation.reads if buffer.data is None)
    written = sum(map(operation.bytes_of, operation.results))
    return Row(operation.layers, kernel, precision, flops, weights, read, written, milliseconds)


def write_report(
    folder: Path, title: str, totals: Mapping[str, str], rows: Sequence[Row], notes: Sequence[str] = ()
) -> None:
    """`totals` stand above the table, each a label and its figure, and `notes` below it. Any text is safe."""
    is_timed = any(row.milliseconds is not None for row in rows)
    costs = [(row.milliseconds or 0) if is_timed else row.instructions or row.operations for row in rows]
    templates = Templates(RESOURCES / "compiler", scaled=scaled, duration=duration)
    values = {"title": title, "totals": totals, "rows": rows, "notes": notes, "is_timed": is_timed}
    values["is_counted"] = any(row.instructions for row in rows)
    templates.write(REPORT_FILE, folder / REPORT_FILE, **values, shares=[cost / (max(costs) or 1) for cost in costs])
