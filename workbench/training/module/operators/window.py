"""The geometry that convolutions and poolings share."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.training.module.layer import Layer


class Window(NamedTuple):
    """Each field has an entry for each spatial axis."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    spans: list[int]  # Of the dilated kernel.
    before: list[int]
    after: list[int]


def window_of(layer: Layer, sizes: Sequence[int], kernel: Sequence[int]) -> Window:
    rank = len(kernel)
    strides, dilations = list(layer.get("strides") or [1] * rank), list(layer.get("dilations") or [1] * rank)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    mode = layer.get("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        totals = [max((-(-sizes[i] // strides[i]) - 1) * strides[i] + spans[i] - sizes[i], 0) for i in range(rank)]
        before, after = split_padding(totals, mode)
    else:
        pads = list((mode != "VALID" and layer.get("pads")) or [0] * 2 * rank)
        before, after = pads[:rank], pads[rank:]
    return Window(list(kernel), strides, dilations, spans, before, after)


def split_padding(totals: Sequence[int], mode: str) -> tuple[list[int], list[int]]:
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if mode == "SAME_UPPER" else (more, less)
