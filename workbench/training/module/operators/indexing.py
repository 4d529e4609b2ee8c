"""Reading and writing elements by their indices, which may count from the end."""

from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, UnsupportedForm

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _from_start(indices: Tensor, size: int) -> Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)


def _gather(layer: Layer, x: Tensor, indices: Tensor | int) -> Tensor:
    axis = layer.get("axis", 0) % x.ndim
    if isinstance(indices, int):
        return x.select(axis, indices)
    indices = _from_start(indices, x.shape[axis])
    if axis == 0 and x.ndim == 2 and x.is_floating_point():
        return functional.embedding(indices, x)
    return x.index_select(axis, indices.flatten()).reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _gather_elements(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    axis = layer.get("axis", 0)
    return x.gather(axis, _from_start(indices, x.shape[axis]))


def _rows(x: Tensor, indices: Tensor, batch_axes: int) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the index tuples address made into one, and the row there of each tuple."""
    depth = batch_axes + indices.shape[-1]
    rows = torch.arange(prod(x.shape[:batch_axes]), device=x.device)
    rows = rows.reshape((*x.shape[:batch_axes], *[1] * (indices.ndim - 1 - batch_axes)))
    for i, size in enumerate(x.shape[batch_axes:depth]):
        rows = rows * size + _from_start(indices[..., i], size)
    return x.flatten(0, depth - 1), rows


def _gather_nd(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    table, rows = _rows(x, indices, layer.get("batch_dims", 0))
    return table.index_select(0, rows.flatten()).reshape((*rows.shape, *table.shape[1:]))


def _scattered(layer: Layer, x: Tensor, axis: int, indices: Tensor, updates: Tensor) -> Tensor:
    if (reduction := layer.get("reduction", "none")) == "none":
        return x.scatter(axis, indices, updates.to(x.dtype))
    if reduction not in _REDUCTIONS:
        raise UnsupportedForm(f"the reduction {reduction}")
    return x.scatter_reduce(axis, indices, updates.to(x.dtype), _REDUCTIONS[reduction])


def _scatter_elements(layer: Layer, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = layer.get("axis", 0)
    return _scattered(layer, x, axis, _from_start(indices, x.shape[axis]), updates)


def _scatter_nd(layer: Layer, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    table, rows = _rows(x, indices, 0)
    updates = updates.reshape((rows.numel(), *table.shape[1:]))
    rows = rows.reshape((rows.numel(), *[1] * (table.ndim - 1))).expand(updates.shape)
    return _scattered(layer, table, 0, rows, updates).reshape(x.shape)


def _one_hot(layer: Layer, indices: Tensor, depth: float | list[float], values: Tensor) -> Tensor:
    count = int(depth[0] if isinstance(depth, list) else depth)
    is_hot = _from_start(indices, count).unsqueeze(-1) == torch.arange(count, device=indices.device)
    return torch.where(is_hot, values[1], values[0]).movedim(-1, layer.get("axis", -1))


def _compress(layer: Layer, x: Tensor, condition: Tensor) -> Tensor:
    axis = layer.get("axis")
    return (x.flatten() if axis is None else x).index_select(axis or 0, condition.nonzero().flatten())


def _reverse_sequence(layer: Layer, x: Tensor, lengths: Tensor) -> Tensor:
    time = layer.get("time_axis", 0)
    steps = torch.arange(x.shape[time], device=x.device).unsqueeze(1)
    places = torch.where(steps < lengths, lengths - 1 - steps, steps).movedim(0, time)
    return x.gather(time, places.reshape(*places.shape, *[1] * (x.ndim - 2)).expand(x.shape))


OPERATORS: dict[str, Operator] = {
    "Compress": _compress,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "NonZero": lambda layer, x: x.nonzero().T,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
}
