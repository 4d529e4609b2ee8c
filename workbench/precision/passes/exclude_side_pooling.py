"""Excluding from quantization a global pooling whose operand is dequantized for a gate anyway.

    Conv -+-> GlobalAveragePool -> ... -+
          +-----------------------------+-> Mul

In int8, the pooling would tie the convolution's result to one scale, and smoothing could not give each channel its
own. In float it costs nothing more, since the Mul needs the floats. Where a convolution can give floats, the Mul gets
them unrounded, so nothing is excluded.
"""

from workbench.precision.analysis.quantization_plan import QuantizationPlan


def exclude_side_pooling(plan: QuantizationPlan) -> None:
    if plan.scheme.gives_floats:
        return
    for node in plan.graph:
        pooled = node.inputs[0] if node.op_type == "GlobalAveragePool" else None
        if pooled is not None and any(reader.op_type == "Mul" for reader in pooled.consumers()):
            plan.exclude(node, "its operand is needed in float anyway")
