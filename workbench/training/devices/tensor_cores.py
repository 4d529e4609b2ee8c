"""Finding out whether a training step uses tensor cores, from the names of the kernels that it launches."""

import re
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

from workbench.training.devices.accelerator import Accelerator

# cuDNN, cuBLAS and CUTLASS name a kernel after its matrix instruction, such as s16816, or after its family.
_MATRIX_INSTRUCTION = re.compile(
    r"[hsd](884|1688|16816)|[hgw]mma|tensorop|tensor\d+x\d+x\d+|warpgroupsize|nvjet|flash_(fwd|bwd)|fmha"
)
_PLAIN_INSTRUCTION = re.compile(r"ffma|simt")


def is_tensor_core_kernel(name: str) -> bool:
    return bool(_MATRIX_INSTRUCTION.search(name)) and not _PLAIN_INSTRUCTION.search(name)


def uses_tensor_cores(accelerator: Accelerator, step: Callable[[], None]) -> bool | None:
    """None if the GPU has them for this precision, but the profiler is not allowed to see its kernels."""
    device = accelerator.device
    if device.type != "cuda" or not accelerator.policy.has_tensor_cores(torch.cuda.get_device_capability(device)):
        return False
    try:
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            step()
            accelerator.synchronize()
    except RuntimeError:
        return None
    kernels = {each.name for each in profiler.events() or () if each.device_type.name == "CUDA"}
    return any(map(is_tensor_core_kernel, kernels)) if kernels else None
