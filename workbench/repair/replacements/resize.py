"""Replacing a layer with an enlargement or a reduction of its maps."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.graph import operand, rank_of
from workbench.network.opsets import RESIZE_OPSET
from workbench.network.splice import Splice
from workbench.repair.per_channel import Numbers, as_typed
from workbench.repair.replacement import Replacement, size_changes, unless_one_to_one

_LARGEST_SCALE = 1024


class ResizeSettings(Record):
    scale: Numbers = Field(title="Scale", description="One factor, or one for each of height and width.")
    mode: Literal["nearest", "linear"] = Field("nearest", title="Mode", description="How new values are made.")
    alignment: Literal["half_pixel", "asymmetric", "align_corners"] = Field(
        "half_pixel", title="Alignment", description="How new positions map to old. MATLAB and PyTorch use half_pixel."
    )


class Resize(Replacement[ResizeSettings]):
    name = "resize"
    title = "Resize"
    summary = "Scales the height and width of each map."
    min_opset = RESIZE_OPSET

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        if (rank_of(operand(node, 0)) or 0) < 3 or any(axis < 2 for axis in size_changes(node)):
            return "that changes only the size of maps"
        return unless_one_to_one(node)

    def suggestions(self, node: ir.Node) -> Mapping[str, str]:
        changes = size_changes(node)
        ratios = [
            needed / size
            for size, needed in (changes.get(axis, (1, 1)) for axis in range(2, rank_of(node.inputs[0]) or 0))
        ]
        return {"scale": as_typed(np.array(ratios[:1] if len(set(ratios)) == 1 else ratios))} if changes else {}

    def apply(self, splice: Splice, model: ir.Model, settings: ResizeSettings) -> None:
        axes = (rank_of(splice.x) or 0) - 2
        if len(settings.scale) not in (1, axes) or not all(0 < scale <= _LARGEST_SCALE for scale in settings.scale):
            raise InputError(f"scale takes one factor, or {axes}, each above 0 and at most {_LARGEST_SCALE}.")
        scales = np.array([1, 1, *np.broadcast_to(settings.scale, axes)])
        stored = scales.astype(np.float32)
        # A size is rounded down, so a factor such as 7/3 must not be.
        stored = np.where(stored < scales, np.nextafter(stored, np.float32(np.inf)), stored)
        rounding = "floor" if settings.alignment == "asymmetric" else "round_prefer_ceil"
        splice.finish(splice.resize(splice.x, stored, settings.mode, settings.alignment, rounding))
