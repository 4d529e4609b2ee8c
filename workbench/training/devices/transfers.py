"""Moving batches to a device. On a GPU, the copy of the next batch overlaps the work on this one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch


def map_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same tuples, lists, dictionaries and dataclasses, with each array or tensor in them changed."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: map_arrays(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_arrays(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: map_arrays(getattr(value, each.name), change) for each in dataclasses.fields(value)}
        return dataclasses.replace(value, **fields)
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    map_arrays(value, lambda tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
    return found


def prefetched(batches: Iterable[Any], to_device: Callable[[Any], torch.Tensor], device: torch.device) -> Iterator[Any]:
    """The loop runs ahead of the GPU, so a copy on a stream of its own overlaps the kernels of the step before."""
    if device.type != "cuda":
        yield from (map_arrays(batch, to_device) for batch in batches)
        return
    copying = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    for batch in batches:
        computing = torch.cuda.current_stream(device)
        if any(isinstance(each, torch.Tensor) and each.is_cuda for each in tensors_in(batch)):
            copying.wait_stream(computing)
        with torch.cuda.stream(copying):
            moved = map_arrays(batch, to_device)
        computing.wait_stream(copying)
        for tensor in tensors_in(moved):
            tensor.record_stream(computing)  # Its memory must not be given to the next copy while a kernel reads it.
        yield moved
