"""Planning a call ahead while `torch.compile` traces it, so that the compiler finds only a loop to follow."""

from typing import Any

import torch


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def rehearse(module: Any, inputs: tuple[tuple[tuple[int, ...], torch.dtype], ...]) -> None:
    """Run a GraphModule on zeros of these shapes and types. Its statistics and the random numbers stay as they are."""
    device = module.store.anchor.device
    with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        weights = [x if isinstance(x, torch.nn.Parameter) else x.clone() for x in module.store.tensors()]
        module.run_with(weights, [torch.zeros(shape, dtype=dtype, device=device) for shape, dtype in inputs])
