"""Raising the whole network's operator set, for a layer that needs it."""

import onnx_ir as ir

from workbench.network.opsets import opset_needed
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement


class Upgrade(Replacement[NoSettings]):
    name = "upgrade"
    title = "A newer opset"
    summary = "Converts the whole network to the lowest opset in which this layer runs."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        return None if opset_needed(node, model) else "a newer opset would change nothing for it"

    def opset(self, node: ir.Node, model: ir.Model, settings: NoSettings) -> int:
        return (opset_needed(node, model) or (0, ""))[0]

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        """The upgrade that comes before any replacement is all that this one is."""
