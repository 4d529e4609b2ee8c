"""Replacing a layer with limits on its input."""

import numpy as np
import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.splice import Splice
from workbench.repair.per_channel import HOW, Numbers, per_channel
from workbench.repair.replacement import Replacement


class ClipSettings(Record):
    min: Numbers = Field((), title="Lowest", description=f"Smaller values become this. {HOW}")
    max: Numbers = Field((), title="Highest", description=f"Larger values become this. {HOW}")


class Clip(Replacement[ClipSettings]):
    name = "clip"
    title = "Clip"
    summary = "Holds each value between two limits."
    min_opset = 8  # Where Min and Max came to broadcast.
    is_elementwise = True

    def apply(self, splice: Splice, model: ir.Model, settings: ClipSettings) -> None:
        limits = {
            op: per_channel(key, numbers, splice.x)
            for op, key, numbers in (("Max", "min", settings.min), ("Min", "max", settings.max))
            if numbers
        }
        if not limits or np.any(limits.get("Max", -np.inf) > limits.get("Min", np.inf)):
            raise InputError(
                "clip needs a min, a max, or a min that is below a max.", "For example: --set min=-1 --set max=1."
            )
        y = splice.x
        if len(settings.min) == len(settings.max) == 1:
            y = splice.clip(y, settings.min[0], settings.max[0])
        else:
            for op, limit in limits.items():
                y = splice.add(op, y, splice.constant(limit))
        splice.finish(y)
