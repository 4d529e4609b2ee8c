"""Excluding from quantization the layers that it would make no faster.

There are two: a small head, such as the last dense layer of a ResNet, and the first convolution on a picture's three
channels where the target's kernels take channels in fours. Either is quantized if it does much of the work.
Grouped convolutions have no fast kernels in fp8, and a picture loses most of its 256 levels in it, so it takes neither.
"""

from workbench.precision.analysis.quantization_plan import QuantizationPlan
from workbench.precision.patterns import head_tensors, layers_by_result

_NEGLIGIBLE_WORK, _SMALL_SHARE = 0.005, 0.1
_PICTURE_CHANNELS, _MANY_WEIGHTS = 3, 2**18


def exclude_slow_layers(plan: QuantizationPlan) -> None:
    layers, heads = layers_by_result(plan.graph), head_tensors(plan.graph)
    work, size = sum(each.work for each in layers.values()), sum(each.values.size for each in layers.values())
    for result, weights in layers.items():
        is_stem = weights.node.op_type == "Conv" and weights.input_channels <= _PICTURE_CHANNELS
        if not plan.form.is_integer and weights.groups > 1:
            plan.exclude(weights.node, f"grouped convolutions gain nothing from {plan.form.name}")
        if is_stem and not plan.form.is_integer and weights.work < work:
            plan.exclude(weights.node, f"it reads a picture, for which {plan.form.name} is too coarse")
        if is_stem and not plan.scheme.gives_floats and weights.work < _SMALL_SHARE * work:
            plan.exclude(weights.node, "it reads too few channels to gain from int8")
        # For one sample, a large classifier's time goes on reading its weights.
        is_large = weights.values.size > max(_MANY_WEIGHTS, _SMALL_SHARE * size)
        if result in heads and weights.work < _NEGLIGIBLE_WORK * work and not is_large:
            plan.exclude(weights.node, "it gives the output, and takes too little time to be worth rounding")
