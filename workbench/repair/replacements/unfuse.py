"""Taking apart the fused operators that ONNX Runtime's optimizer saves. Each target fuses in its own way."""

import math
from typing import Any

import onnx_ir as ir

from workbench.network.graph import attributes_of, operand, rank_of
from workbench.network.splice import Splice
from workbench.repair.replacement import NoSettings, Replacement

# Each with the first operator set that has its parts.
_OPSETS = {
    "FusedConv": 7,
    "FusedGemm": 7,
    "FusedMatMul": 7,
    "Gelu": 9,
    "BiasGelu": 9,
    "FastGelu": 7,
    "QuickGelu": 7,
    "SkipLayerNormalization": 17,
}


class Unfuse(Replacement[NoSettings]):
    name = "unfuse"
    title = "Its parts"
    summary = "The standard operators that were fused into this one."

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        given = attributes_of(node)
        if node.domain != "com.microsoft" or node.op_type not in _OPSETS:
            return f"that is for ONNX Runtime's {', '.join(_OPSETS)}"
        if any(value.uses() or value.is_graph_output() for value in node.outputs[1:3]):
            return "its statistics are used by other layers"
        transposed = [index for index, flag in enumerate(("transA", "transB")) if given.get(flag)]
        if node.op_type == "FusedMatMul" and any(rank_of(node.inputs[index]) is None for index in transposed):
            return "the rank of an operand that it transposes is unknown"
        return "it transposes its batch axes" if given.get("transBatchA") or given.get("transBatchB") else None

    def opset(self, node: ir.Node, model: ir.Model, settings: NoSettings) -> int:
        return _OPSETS[node.op_type]

    def apply(self, splice: Splice, model: ir.Model, settings: NoSettings) -> None:
        op, given = splice.layer.op_type, attributes_of(splice.layer)
        if op in ("FusedConv", "FusedGemm"):
            splice.finish(_activated(splice, op.removeprefix("Fused"), given))
        elif op == "FusedMatMul":
            splice.finish(_product(splice, given))
        elif op == "SkipLayerNormalization":
            _normalize_sum(splice, given)
        else:
            splice.finish(_gelu(splice, op, given))


def _activated(splice: Splice, op: str, given: dict[str, Any]) -> ir.Value:
    own = {key: value for key, value in given.items() if not key.startswith("activation")}
    y = splice.add(op, *splice.layer.inputs[:3], **own)
    if (residual := operand(splice.layer, 3)) is not None:
        y = splice.add("Add", y, residual)
    activation, numbers = given.get("activation"), given.get("activation_params", ())
    if activation == "Clip":
        return splice.clip(y, *numbers)
    named = {key: given[f"activation_{key}"] for key in ("alpha", "beta", "gamma") if f"activation_{key}" in given}
    return (
        splice.add(activation, y, **dict(zip(("alpha", "beta"), numbers, strict=False)), **named) if activation else y
    )


def _product(splice: Splice, given: dict[str, Any]) -> ir.Value:
    operands = []
    for value, flag in zip(splice.layer.inputs, ("transA", "transB"), strict=True):
        rank = rank_of(value) or 0
        swapped = [*range(rank - 2), rank - 1, rank - 2]
        operands.append(splice.add("Transpose", value, perm=swapped) if given.get(flag) and rank > 1 else value)
    y = splice.add("MatMul", *operands)
    return y if given.get("alpha", 1) == 1 else splice.add("Mul", y, splice.constant(given["alpha"]))


def _normalize_sum(splice: Splice, given: dict[str, Any]) -> None:
    node = splice.layer
    total = splice.add("Add", splice.x, node.inputs[1])
    if (bias := operand(node, 4)) is not None:
        total = splice.add("Add", total, bias)
    y = splice.add("LayerNormalization", total, node.inputs[2], operand(node, 3), epsilon=given.get("epsilon", 1e-12))
    # The second and third outputs are statistics for training, and the fourth is the sum.
    splice.finish(*(y if index == 0 else total for index, value in enumerate(node.outputs) if value.name))


def _gelu(splice: Splice, op: str, given: dict[str, Any]) -> ir.Value:
    add, number, bias = splice.add, splice.constant, operand(splice.layer, 1)
    x = splice.x if bias is None else add("Add", splice.x, bias)
    if op == "QuickGelu":
        return add("Mul", x, add("Sigmoid", add("Mul", x, number(given.get("alpha", 1.702)))))
    if op == "FastGelu":
        cubic = add("Add", x, add("Mul", add("Mul", add("Mul", x, x), x), number(0.044715)))
        curve = add("Tanh", add("Mul", cubic, number(math.sqrt(2 / math.pi))))
    else:
        curve = add("Erf", add("Div", x, number(math.sqrt(2))))
    return add("Mul", add("Mul", x, add("Add", curve, number(1))), number(0.5))
