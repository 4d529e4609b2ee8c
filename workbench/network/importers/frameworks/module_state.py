"""What a PyTorch module holds beside its weights, and so can carry from one call to the next."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch


def own_tensors(module: Any) -> dict[str, torch.Tensor]:
    """Its buffers, and the tensors that are plain attributes."""
    attributes = {name: value for name, value in _attributes(module) if isinstance(value, torch.Tensor)}
    return dict(module.named_buffers()) | attributes


def own_numbers(module: Any) -> dict[str, float]:
    return {name: value for name, value in _attributes(module) if isinstance(value, int | float) and value == value}


def changed_tensors(module: Any, before: Mapping[str, torch.Tensor]) -> set[str]:
    now = own_tensors(module)
    return {name for name, tensor in before.items() if name in now and not _is_same(tensor, now[name])}


def _attributes(module: Any) -> Iterator[tuple[str, object]]:
    """TorchScript has no list of a module's attributes, so those are taken that its code names."""
    graph: Any = module.inlined_graph if isinstance(module, torch.jit.ScriptModule) else None
    kinds = ("prim::GetAttr", "prim::SetAttr") if graph else ()
    named = [node.s("name") for kind in kinds for node in graph.findAllNodes(kind)]
    for place, inner in module.named_modules():
        weights = dict(inner.named_parameters(recurse=False))
        for name in dict.fromkeys(named or vars(inner)):
            if name not in weights:
                yield f"{place}.{name}".lstrip("."), getattr(inner, name, None)


def _is_same(before: torch.Tensor, after: torch.Tensor) -> bool:
    return before.shape == after.shape and bool(((before == after) | ((before != before) & (after != after))).all())
