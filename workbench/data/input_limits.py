"""The values of a network's inputs, one by one, with the limits and the names that its file gives them."""

import math
from collections import Counter

import onnx_ir as ir

from workbench.base.limits import MADE_UP_VALUES
from workbench.data.made_up import ValueLimits, value_labels
from workbench.network.declared_limits import declared_limits
from workbench.network.graph import name_of, signature_of


def limits_of(network: ir.Model) -> tuple[ValueLimits, ...]:
    """One input after another. Empty if a sample has too many values to give each a range, or no one number."""
    signature, values = signature_of(network), {name_of(value): value for value in network.graph.inputs}
    sizes = {tensor.name: math.prod(signature.sample_shape(tensor)) for tensor in signature.inputs}
    if sum(sizes.values()) > MADE_UP_VALUES.most or signature.for_steps.has_varying_sizes:
        return ()
    found = []
    for name, size in sizes.items():
        declared, settings = declared_limits(values[name], size), signature.settings.get(name, ())
        for index, place in enumerate(value_labels(name, size)):
            setting = settings[index % len(settings)] if settings else None
            low, high = (declared.low[index], declared.high[index]) if setting is None else (setting, setting)
            label = declared.names[index] if declared.names else place
            found.append(ValueLimits(input=name, place=place, label=label, low=low, high=high))
    uses = Counter(each.label for each in found)
    return tuple(each if uses[each.label] == 1 else each.changed(label=each.place) for each in found)
