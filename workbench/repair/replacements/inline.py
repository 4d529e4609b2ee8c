"""Putting the body of a local function in the place of its calls, where its layers can be repaired one by one."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from workbench.network.graph import OWN_DOMAIN
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement


class Inline(Replacement[NoSettings]):
    name = "inline"
    title = "Its layers"
    summary = "Unpacks the network’s local functions, so that the layers inside them can be replaced."
    min_opset = 1

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        is_call = node.op_identifier() in model.functions and node.domain != OWN_DOMAIN
        return None if is_call else "that is for a call of a local function"

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        InlinePass(lambda function: function.domain != OWN_DOMAIN)(model)
