"""Narrowing the range of a residual sum's operands to what the ReLU after it lets through, for a finer scale.

In `Relu(a + b)` with `b` at most 2, every `a` below -2 gives 0, so `a` can be clipped there and nothing is lost. It
does not apply to an operand that another layer reads too. Only the ranges change, and not the graph.
"""

import numpy as np

from workbench.network.graph import computed_operands, name_of
from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.patterns import (
    with_activation,
)


def narrow_residual_ranges(plan: QuantizationPlan) -> None:
    limits, channels = plan.limits, plan.channels
    for node in plan.graph:
        operands = computed_operands(node)
        if node.op_type != "Add" or len(operands) != 2 or len(with_activation(node)) == 1:
            continue
        for value, other in (operands, operands[::-1]):
            name, other_name = name_of(value), name_of(other)
            if len(value.uses()) > 1 or name not in limits or other_name not in limits:
                continue
            plan.set_limits(name, max(limits[name][0], -max(limits[other_name][1], 0)), limits[name][1])
            own, others = channels.get(name), channels.get(other_name)
            if own and others and len(own.lows) == len(others.lows):
                channels[name] = own.changed(lows=tuple(np.maximum(own.lows, np.negative(others.highs))))
