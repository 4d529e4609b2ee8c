"""Moving batches to a device. On a GPU, the copy of the next batch overlaps the work on this one."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch

Batch = TypeVar("Batch")


def map_tensors(value: Any, change: Callable[[torch.Tensor], object]) -> Any:
    """The same tuples, lists, dictionaries and dataclasses, with each tensor in them changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: map_tensors(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_tensors(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: map_tensors(getattr(value, each.name), change) for each in dataclasses.fields(value)}
        return dataclasses.replace(value, **fields)
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    map_tensors(value, found.append)
    return found


def overlapped(batches: Iterable[Batch], device: torch.device) -> Iterator[Batch]:
    """Make each batch on a stream of its own. The loop runs ahead of the GPU, so its copy overlaps the step before.

    The batches must come from the CPU's memory, since that stream does not wait for the one that computes.
    """
    copying, remaining = torch.cuda.Stream(device), iter(batches)  # type: ignore[no-untyped-call]
    while True:
        with torch.cuda.stream(copying):
            batch = next(remaining, None)
        if batch is None:
            return
        computing = torch.cuda.current_stream(device)
        computing.wait_stream(copying)
        for tensor in tensors_in(batch):
            if tensor.is_cuda:  # Its memory must not be given to the next copy while a kernel still reads it.
                tensor.record_stream(computing)
        yield batch
