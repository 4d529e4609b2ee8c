"""Replacing the operators that ONNX has retired with those that do their work today."""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import attributes_of
from workbench.network.opsets import schema_of
from workbench.network.passes import legacy_operators
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement

# Each with the first operator set that has its successor.
_OPSETS = {"Crop": 10, "DynamicSlice": 10, "Upsample": 11, "Scatter": 11, "ScaledTanh": 7, "ParametricSoftplus": 7}


class Retired(Replacement[NoSettings]):
    name = "successor"
    title = "Its successor"
    summary = "The standard operators that took over this retired one’s work."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        is_retired = not node.domain and node.op_type in _OPSETS and schema_of(node, model) is None
        return None if is_retired else f"that is for {', '.join(_OPSETS)}, where the network's opset lacks them"

    def opset(self, node: ir.Node, model: ir.Model, settings: NoSettings) -> int:
        return _OPSETS[node.op_type]

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        op, given = splice.layer.op_type, attributes_of(splice.layer)
        if op == "Upsample":
            legacy_operators.upgrade_resize(splice)
        elif op == "Crop":
            left, top, right, bottom = given.get("border", (0, 0, 0, 0))
            to_the_end = np.iinfo(np.int64).max
            size = given.get("scale")
            ends = (top + size[0], left + size[1]) if size else (-bottom or to_the_end, -right or to_the_end)
            splice.finish(splice.add("Slice", splice.x, *map(splice.integers, ((top, left), ends, (2, 3)))))
        elif op in ("DynamicSlice", "Scatter"):
            splice.finish(splice.add("ScatterElements" if op == "Scatter" else "Slice", *splice.layer.inputs, **given))
        else:
            inner = splice.add("Mul", splice.x, splice.constant(given.get("beta", 1)))
            curved = splice.add("Tanh" if op == "ScaledTanh" else "Softplus", inner)
            splice.finish(splice.add("Mul", curved, splice.constant(given.get("alpha", 1))))
