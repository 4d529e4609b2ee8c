"""What each step of an engine does, runs in and costs: for the HTML report and for the build's outcome."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from workbench.base.formatting import count, duration, scaled
from workbench.compiler.ir.program import Operation
from workbench.compiler.report import Row, row_of, write_report
from workbench.compiler.work import work_of
from workbench.precision.formats import FORMATS, Precision
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.generate import Generated, arithmetic_of, type_name
from workbench.targets.cudnn.launches import Launch
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.selection import BlockKernel
from workbench_resources.cudnn.engine import STEPS_FILE, StepTime

# Timings closer than this are a tie.
_TIED_RATIO, _TIED_MICROSECONDS = 1.1, 1.0
_MOST_NAMED = 8
_NOTES = (
    "A row is one launch, and the layers in it are fused. A generated kernel computes in fp32, or in fp64 where its "
    "tensors are; its precision is that of what it reads and writes.",
    "Each step is timed alone, with its data in the cache, so the times need not add up to that of a run.",
)


@dataclass(frozen=True)
class Account:
    rows: Mapping[int, list[Row]]  # By batch size.
    ran_in: str
    notes: tuple[str, ...]


def examine(generated: Generated, times: Mapping[int, Sequence[StepTime]], precision: Precision) -> Account:
    """`times` is empty if the engine has not run."""
    rows: dict[int, list[Row]] = {}
    notes: list[str] = []
    for size, steps in generated.steps.items():
        timed = list(zip_longest(steps, times.get(size, ())))
        rows[size] = [_row(step, time, precision == "tf32") for step, time in timed]
        where = f" at batch {size}" if len(generated.steps) > 1 else ""
        notes += _int8_notes([(step.layers[0], time) for step, time in timed if time and step.layers], where)
    size, steps = next(iter(generated.steps.items()))
    return Account(rows, _ran_in(steps, rows[size], precision), tuple(notes))


def write(folder: Path, generated: Generated, account: Account, device: str, runs: Mapping[int, float]) -> None:
    """`runs` are the milliseconds at each batch size."""
    description = generated.description
    totals = {
        "Runs in": account.ran_in,
        "Device": device or f"Not run; for compute capability {description.compute_capability}",
        **{
            f"Batch {size}": duration(runs[size]) if runs else count(len(rows), "step")
            for size, rows in account.rows.items()
        },
        "Weights": scaled(generated.weights.size_bytes, "B"),
        "Tensors": scaled(generated.arena.size_bytes, "B"),
    }
    rows = [
        replace(row, kernel=f"Batch {size}: {row.kernel}") if len(account.rows) > 1 else row
        for size, own in account.rows.items()
        for row in own
    ]
    write_report(folder, f"{description.name}, generated for CUDA", totals, rows, (*account.notes, *_NOTES))


def write_steps(folder: Path, generated: Generated, precision: Precision) -> None:
    """What the loader gives a profile's times to. It holds on any GPU, whichever kernels are chosen there."""
    rows = examine(generated, {}, precision).rows
    steps = {
        size: [
            {"layers": row.layers, "precision": row.precision, **_work(step, row)}
            for step, row in zip(generated.steps[size], own, strict=True)
        ]
        for size, own in rows.items()
    }
    (folder / STEPS_FILE).write_text(json.dumps(steps), encoding="utf-8")


def _work(step: Launch | Operation, row: Row) -> dict[str, dict[str, int]]:
    if isinstance(step, Convolution) and step.shortcut:
        alone = replace(step, shortcut=None)
        both = work_of([step.shortcut, alone], step.shortcut.flops + alone.flops)
        return {"work": work_of([alone], alone.flops), "work_with_shortcut": both}
    return {"work": work_of(step.operations if isinstance(step, Launch) else [step], row.operations)}


def _row(step: Launch | Operation, time: StepTime | None, tf32: bool) -> Row:
    milliseconds = time.microseconds / 1000 if time else None
    if isinstance(step, Launch):
        return _generated_row(step, milliseconds)
    kernel = time.kernel if time else f"{type(step).__name__.lower()}, chosen on the GPU"
    if isinstance(step, Convolution) and not kernel.endswith("with shortcut"):
        step = replace(step, shortcut=None)
    precision = "fp16" if time and time.is_widened else arithmetic_of(step, tf32)
    row = row_of(step, kernel, precision, step.flops, milliseconds)
    return replace(row, kernel=f"{kernel} ({time.remark})") if time and _is_slower_than_fp16(time) else row


def _generated_row(launch: Launch, milliseconds: float | None) -> Row:
    operations = launch.operations
    parts = [row_of(each, "", "", each.flops) for each in operations]
    kernel = "generated loop" if len(operations) == 1 else f"{len(operations)} generated loops in turn"
    read = [type_name(buffer.dtype) for buffer in operations[0].reads if buffer.data is None]
    return Row(
        launch.layers,
        f"generated {operations[0].function}" if isinstance(operations[0], RowNorm | BlockKernel) else kernel,
        " to ".join(dict.fromkeys([*read[:1], type_name(operations[-1].writes.dtype)])),
        sum(part.operations for part in parts),
        sum(part.weight_bytes for part in parts),
        sum(part.read_bytes for part in parts),
        sum(part.written_bytes for part in parts),
        milliseconds,
    )


def _is_slower_than_fp16(time: StepTime) -> bool:
    found = re.fullmatch(r"([0-9.]+) us; ([0-9.]+) us between fp16 tensors", time.remark)
    return found is not None and float(found[1]) > _TIED_RATIO * float(found[2]) + _TIED_MICROSECONDS


def _int8_notes(timed: Sequence[tuple[str, StepTime]], where: str) -> list[str]:
    widened = [layer for layer, time in timed if time.is_widened]
    slower = [layer for layer, time in timed if _is_slower_than_fp16(time) and layer not in widened]
    notes = {
        f"Run by an fp16 kernel between int8 tensors{where}, which timing found faster: {{}}.": widened,
        f"Slower in int8 than in fp16{where}, but by less than converting their tensors would cost: {{}}.": slower,
    }
    return [note.format(_first_few(layers)) for note, layers in notes.items() if layers]


def _first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _ran_in(steps: Sequence[Launch | Operation], rows: Sequence[Row], asked: Precision) -> str:
    """What was asked for if anything runs in it, and how many of the large layers run in something else."""
    large = Counter(row.precision for step, row in zip(steps, rows, strict=True) if not isinstance(step, Launch))
    loops = [part for step in steps if isinstance(step, Launch) for part in step.operations]
    held = {type_name(buffer.dtype) for loop in loops for buffer in (*loop.reads, loop.writes)}
    halves = [row.name for row in FORMATS.values() if row.is_half]
    ranked = [name for name in (asked, *halves, "fp64", "tf32") if name in large or name in held]
    main = next(iter(ranked), "fp32")
    others = [f"{count(number, 'layer')} {name}" for name, number in large.items() if name != main]
    return ", ".join([main, *others])
