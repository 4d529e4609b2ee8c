"""PyTorch's `.pt2`, which `torch.export.save` writes."""

import logging
from collections.abc import Sequence
from typing import Any, BinaryIO

import torch
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from workbench.network.importers.frameworks.exporting import Exported, explained
from workbench.network.importers.frameworks.requests import ConversionRequest
from workbench.network.importers.frameworks.torch_modules import (
    PYTORCH,
    FlatModule,
    check_is_for_inference,
    export_one_call,
    export_program,
)

_SAVE_AGAIN = (
    "Save it again with torch.export.save, from a model on the CPU, and in this version of PyTorch if you can. "
    "A package that AOTInductor has compiled holds no graph."
)


def convert_program(request: ConversionRequest) -> Exported:
    path = request.path
    with explained(path, f"{PYTORCH} cannot load {path}", _SAVE_AGAIN), path.open("rb") as file:
        program = move_to_device_pass(_load(file), "cpu")
    placeholders = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
    specs = [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    # An argument that is no tensor has the one value that the program was exported for.
    leaves = [getattr(spec, "value", placeholders[spec.name]) for spec in specs]
    names = [spec.name for spec, leaf in zip(specs, leaves, strict=True) if isinstance(leaf, torch.Tensor)]
    stored = [leaf for leaf in pytree.tree_leaves(program.example_inputs) if isinstance(leaf, torch.Tensor)]
    examples = {name: _example(placeholders[name]) for name in names}
    examples |= {name: tensor.detach().cpu() for name, tensor in zip(names, stored, strict=False)}

    def arguments(tensors: Sequence[torch.Tensor]) -> Any:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return pytree.tree_unflatten(filled, program.call_spec.in_spec)

    with explained(path, f"{PYTORCH} cannot run {path}", _SAVE_AGAIN):
        flat = FlatModule(program.module(), path, examples, arguments)
    model = export_one_call(flat, path) if flat.state else export_program(program, flat, path)
    check_is_for_inference(model, path)
    return flat.exported(model, {}, is_traced=False)


def _load(file: BinaryIO) -> Any:
    """PyTorch logs why it failed, and raises an error that only points to its log."""
    causes: list[BaseException | None] = [None]

    def keep(record: logging.LogRecord) -> bool:
        causes.extend(record.exc_info[1:2] if record.exc_info else ())
        return True

    (log := logging.getLogger("torch.export")).addFilter(keep)
    try:
        return torch.export.load(file)
    except RuntimeError as error:
        raise error from causes[-1] or error.__cause__
    finally:
        log.removeFilter(keep)


def _example(like: torch.Tensor) -> torch.Tensor:
    """For a file that was saved without its examples."""
    sizes = [size if isinstance(size, int) else size.node.hint or 2 for size in like.shape]
    return torch.ones(sizes, dtype=like.dtype)
