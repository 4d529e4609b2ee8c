"""Running a graph on any number of samples, whatever batch size it was exported with.

There are four ways, from the fastest to the surest. The first that gives each sample what it gets alone is taken.

- `as written`: the graph leaves its batch open.
- `freed`: the batch size that is written into a Reshape or a Resize is replaced by the real one.
- `mapped`: `torch.vmap` runs the graph at its own batch size over all the samples at once. That serves where the batch
  is merged with other axes, as in a transformer that was exported for one sample.
- `looped`: the graph runs once for each batch of its own size.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, Literal

import torch
from torch import Tensor

from workbench.training.module.layer import Layer, Operator

Batching = Literal["as written", "freed", "mapped", "looped"]
Run = Callable[..., tuple[Tensor, ...]]
# By the name of a layer's result: the shape that it read, the sizes that it was given and the shape that it gave.
Recorded = dict[str, tuple[list[int], list[int] | None, list[int]]]

_SIZE_OPERANDS = {"Reshape": 1, "MaxUnpool": 2, "Resize": 3}


def run_batched(run: Run, inputs: Sequence[Tensor], batching: Batching, batch: int | None) -> tuple[Tensor, ...]:
    """`batch` is the graph's own batch size. With None it has no batch axis, and one run is one sample."""
    if batching in ("as written", "freed"):
        return run(*inputs)
    count = inputs[0].shape[0]
    if batch is not None:
        if count % batch:
            rows = torch.arange(count + -count % batch, device=inputs[0].device) % count
            inputs = [x[rows] for x in inputs]
        inputs = [torch.unflatten(x, 0, (-1, batch)) for x in inputs]
    if batching == "mapped":
        outputs = torch.vmap(run, randomness="different")(*inputs)
    else:
        results = [run(*[x[index] for x in inputs]) for index in range(inputs[0].shape[0])]
        outputs = tuple([torch.stack(each) for each in zip(*results, strict=True)])
    if batch is None:
        return tuple(outputs)
    return tuple([y.flatten(0, 1)[: y.shape[1] * count // batch] for y in outputs])


def recording(operators: Mapping[str, Operator], recorded: Recorded) -> dict[str, Operator]:
    """The table, changed to note what the layers with sizes do at the graph's own batch size."""

    def record(layer: Layer, x: Tensor, *rest: Any) -> Tensor:
        y: Tensor = operators[layer.op](layer, x, *rest)
        recorded[layer.outputs[0]] = list(x.shape), _sizes(layer, rest), list(y.shape)
        return y

    return {**operators, **dict.fromkeys(_SIZE_OPERANDS, record)}


def freed(operators: Mapping[str, Operator], recorded: Recorded, batch: int) -> dict[str, Operator]:
    """The table, changed to scale the sizes that have not followed the batch."""

    def free(layer: Layer, x: Tensor, *rest: Any) -> Any:
        read, sizes, given = recorded.get(layer.outputs[0], ([], None, []))
        grown = [axis for axis, size in enumerate(read) if x.shape[axis] != size]
        if sizes and len(grown) == 1 and sizes == _sizes(layer, rest) and not layer.get("axes"):
            at, axis = _SIZE_OPERANDS[layer.op] - 1, _batch_axis(read, grown[0], given, batch)
            scaled = [size * x.shape[grown[0]] // read[grown[0]] if i == axis else size for i, size in enumerate(given)]
            rest = (*rest[:at], scaled, *rest[at + 1 :])
        return operators[layer.op](layer, x, *rest)

    return {**operators, **dict.fromkeys(_SIZE_OPERANDS, free)}


def _sizes(layer: Layer, rest: Sequence[Any]) -> list[int] | None:
    at = _SIZE_OPERANDS[layer.op] - 1
    sizes: list[int] | None = rest[at] if at < len(rest) else layer.get("shape")
    return sizes


def _batch_axis(read: list[int], axis: int, given: list[int], batch: int) -> int | None:
    """The axis of `given` that has as many elements before it as `axis` has in `read`."""
    fitting = [i for i in range(len(given)) if prod(given[:i]) == prod(read[:axis])]
    return ([i for i in fitting if given[i] == batch] or fitting or [-1])[0]
