"""Replacing a layer with a part of its input."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.graph import shape_of
from workbench.network.splice import Splice
from workbench.network.tensors import shape_text
from workbench.repair.replacement import Replacement, size_changes, unless_one_to_one

_END = int(np.iinfo(np.int32).max)


class SliceSettings(Record):
    axis: int = Field(
        1, ge=-8, le=8, title="Axis", description="Counted from 0, which is the batch. 1 is the channels."
    )
    start: int = Field(0, ge=-_END, le=_END, title="Start", description="The first index kept, counted from 0.")
    stop: int | None = Field(
        None,
        ge=-_END,
        le=_END,
        title="Stop",
        description="The first index not kept. By default as many are kept as the next layers need.",
    )
    step: int = Field(1, gt=0, le=_END, title="Step", description="2 keeps every other one.")


class Slice(Replacement[SliceSettings]):
    name = "slice"
    title = "Slice"
    summary = "Keeps a range along one axis. The network says how many it needs; only you know which."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        changes = size_changes(node)
        if len(changes) > 1 or any(needed > size for size, needed in changes.values()):
            return "that shortens one axis, which is not what the next layers need"
        return unless_one_to_one(node)

    def suggestions(self, node: ir.Node) -> Mapping[str, str]:
        for axis in size_changes(node):
            return {"axis": str(axis), "start": "0"}
        return {}

    def opset(self, node: ir.Node, model: ir.Model, settings: SliceSettings) -> int:
        return 11 if settings.axis < 0 else 10

    def apply(self, splice: Splice, model: ir.Model, settings: SliceSettings) -> None:
        shape, stop = shape_of(splice.x), _END if settings.stop is None else settings.stop
        if settings.stop is None and settings.start >= 0 and (change := size_changes(splice.layer).get(settings.axis)):
            stop = settings.start + change[1] * settings.step
        if shape is not None:
            size = shape[settings.axis] if -len(shape) <= settings.axis < len(shape) else 0
            if isinstance(size, int) and not range(size)[settings.start : stop : settings.step]:
                raise InputError(
                    f"That slice keeps nothing of an input of {shape_text(shape)}.", "Check axis, start and stop."
                )
        operands = (splice.integers([number]) for number in (settings.start, stop, settings.axis, settings.step))
        splice.finish(splice.add("Slice", splice.x, *operands))
