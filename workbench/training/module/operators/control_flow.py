"""If, Loop and Scan.

A subgraph arrives as an attribute that can be called with its inputs and then what it reads from outside. Those outer
tensors follow the layer's own operands.
"""

from typing import Any

import torch
from torch import Tensor

from workbench.training.module.layer import Layer, Operator, UnsupportedForm


def _if(layer: Layer, condition: Any, *outer: Tensor) -> tuple[Tensor, ...]:
    while isinstance(condition, list):
        condition = condition[0]
    return tuple(layer.get("then_branch" if condition else "else_branch")(*outer))


def _loop(layer: Layer, trips: int | list[int] | None, condition: Tensor | None, *rest: Tensor) -> tuple[Tensor, ...]:
    count = len(layer.inputs) - 2
    carried, outer = rest[:count], rest[count:]
    trips = trips[0] if isinstance(trips, list) else trips
    goes_on = torch.tensor(True, device=layer.device) if condition is None else condition
    gathered: list[tuple[Tensor, ...]] = []
    while (trips is None or len(gathered) < trips) and (condition is None or goes_on):
        goes_on, *results = layer.get("body")(
            torch.tensor(len(gathered), device=layer.device), goes_on, *carried, *outer
        )
        carried = tuple(results[:count])
        gathered.append(tuple(results[count:]))
    if not gathered:
        return *carried, *[torch.empty(0, device=layer.device)] * (len(layer.outputs) - count)
    return *carried, *[torch.stack(each) for each in zip(*gathered, strict=True)]


def _scan(layer: Layer, *operands: Tensor) -> tuple[Tensor, ...]:
    def setting(name: str, index: int) -> int:
        return int(layer.get(name)[index]) if layer.get(name) else 0

    if layer.opset < 9:
        raise UnsupportedForm("the Scan of opset 8")
    count = len(layer.inputs) - layer.get("num_scan_inputs")
    carried, outer = operands[:count], operands[len(layer.inputs) :]
    scanned = [
        x.unbind(setting("scan_input_axes", i))[:: -1 if setting("scan_input_directions", i) else 1]
        for i, x in enumerate(operands[count : len(layer.inputs)])
    ]
    gathered = []
    for pieces in zip(*scanned, strict=True):
        results = layer.get("body")(*carried, *pieces, *outer)
        carried = results[:count]
        gathered.append(results[count:])
    return *carried, *[
        torch.stack(each[:: -1 if setting("scan_output_directions", i) else 1], setting("scan_output_axes", i))
        for i, each in enumerate(zip(*gathered, strict=True))
    ]


OPERATORS: dict[str, Operator] = {"If": _if, "Loop": _loop, "Scan": _scan}
