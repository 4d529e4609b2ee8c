"""Replacing a layer with `scale * x + bias`."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.graph import OWN_DOMAIN, attributes_of, constant_of, operand
from workbench.network.operators import MATLAB_AFFINE_LAYERS
from workbench.network.splice import Splice
from workbench.network.tensors import Array
from workbench.repair.per_channel import HOW, Numbers, as_typed, per_channel
from workbench.repair.replacement import Replacement, unless_elementwise

# A local function keeps it one layer for the user. Builds see the Mul and the Add inside.
_OP = "Affine"
_WITH_OPERANDS = (*MATLAB_AFFINE_LAYERS, (OWN_DOMAIN, _OP))


class AffineSettings(Record):
    scale: Numbers = Field((), title="Scale", description=f"What the input is multiplied by. {HOW}")
    bias: Numbers = Field((), title="Bias", description=f"What is then added. {HOW}")


class Affine(Replacement[AffineSettings]):
    """Exact for MATLAB's two scaling layers and for the retired Affine, Scale and ImageScaler."""

    name = "affine"
    title = "Affine"
    summary = "Multiplies by a scale and adds a bias."
    is_elementwise = True

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        return None if self.is_exact(node) else unless_elementwise(node)

    def is_exact(self, node: ir.Node) -> bool:
        return _stored(node) is not None

    def suggestions(self, node: ir.Node) -> Mapping[str, str]:
        return dict(zip(("scale", "bias"), map(as_typed, _stored(node) or ()), strict=False))

    def apply(self, splice: Splice, model: ir.Model, settings: AffineSettings) -> None:
        stored = _stored(splice.layer)
        if stored is None and not (settings.scale or settings.bias):
            raise InputError(
                f"The layer '{splice.layer.name}' does not hold a scale or a bias, and none was given.",
                "Give them, as in --set scale=2,2 --set bias=0,1.",
            )
        operands = []
        for key, numbers, own in zip(
            ("scale", "bias"), (settings.scale, settings.bias), stored or (np.ones(()), np.zeros(())), strict=True
        ):
            # The layer's own arrays can have any shape that broadcasts, and new numbers for them take that shape.
            if len(numbers) == own.size:
                array = np.reshape(numbers, own.shape)
            else:
                array = per_channel(key, numbers, splice.x) if numbers else own
            operands.append(splice.constant(array, part=key))
        splice.finish(splice.add(_OP, splice.x, *operands, domain=OWN_DOMAIN))
        _define(model)


def _stored(node: ir.Node) -> tuple[Array, Array] | None:
    kind, given = (node.domain, node.op_type), attributes_of(node)
    if kind == ("", "Affine"):
        return np.array(given.get("alpha", 1), np.float32), np.array(given.get("beta", 0), np.float32)
    if kind in (("", "ImageScaler"), ("", "Scale")):
        bias = np.array(given.get("bias", 0), np.float32)
        return np.array(given.get("scale", 1), np.float32), bias.reshape(-1, 1, 1) if bias.ndim else bias
    scale, offset = constant_of(operand(node, 1)), constant_of(operand(node, 2))
    return None if kind not in _WITH_OPERANDS or scale is None or offset is None else (scale, offset)


def _define(model: ir.Model) -> None:
    x, scale, bias = ir.val("x"), ir.val("scale"), ir.val("bias")
    product = ir.node("Mul", [x, scale], name="scale")
    total = ir.node("Add", [product.outputs[0], bias], name="shift")
    body = ir.Graph(
        [x, scale, bias], total.outputs, nodes=[product, total], opset_imports={"": model.opset_imports[""]}
    )
    function = ir.Function(OWN_DOMAIN, _OP, graph=body, attributes=[])
    model.functions[function.identifier()] = function
    model.opset_imports[OWN_DOMAIN] = 1
