"""Replacing a layer with nothing."""

import onnx_ir as ir

from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement, unless_elementwise


class Identity(Replacement[NoSettings]):
    name = "identity"
    title = "Nothing"
    summary = "Passes its input on unchanged. Right for a layer that acts only in training, such as added noise."
    is_elementwise = True

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        return unless_elementwise(node, floats_only=False)

    def is_exact(self, node: ir.Node) -> bool:
        return False

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        splice.finish(splice.x)
