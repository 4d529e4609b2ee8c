"""Flattening the input of a Gemm that MATLAB's first exporter gave an image."""

import onnx_ir as ir

from workbench.network.graph import attributes_of, operand, rank_of
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement


class FlattenGemm(Replacement[NoSettings]):
    name = "flatten"
    title = "Flatten, then Gemm"
    summary = "Flattens each sample into the row that a dense layer takes."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        fits = (node.domain, node.op_type) == ("", "Gemm") and (rank_of(operand(node, 0)) or 0) > 2
        return None if fits else "that is for a Gemm whose input has more than two dimensions"

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        rows = splice.add("Flatten", splice.x)
        splice.finish(splice.add("Gemm", rows, *splice.layer.inputs[1:], **attributes_of(splice.layer)))
