"""How much memory a training step takes, and the largest batch that fits.

The weights, their gradients and the optimizer's state follow from the module. The activations that the forward pass
saves for the backward pass are counted by running it on two tiny batches, which gives their growth with each sample.
"""

from collections.abc import Sequence

import torch

from workbench.base.errors import InputError
from workbench.base.formatting import count, scaled
from workbench.training.devices.accelerator import Accelerator
from workbench.training.devices.compiling import state_kept
from workbench.training.devices.hardware import free_bytes
from workbench.training.devices.results import MemoryPlan
from workbench.training.devices.transfers import map_tensors

# Adam keeps two averages of each gradient.
_OPTIMIZER_STATES = 2
# The backward pass also holds the gradients of activations, and kernels need workspace.
_ACTIVATION_HEADROOM = 1.5
_USABLE_SHARE = 0.9
# A run keeps its best weights, and those that it is saving, in the memory of the CPU.
_HOST_COPIES = 2


def fit_batch_size(
    accelerator: Accelerator,
    module: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    wanted: int,
    is_fixed: bool = False,
) -> MemoryPlan:
    """Halve a batch of `wanted` samples until each device's share fits. One that `is_fixed` has to fit as it is.

    The module is placed, and its frozen weights are marked. `inputs` are its arguments for any number of samples.
    Every process of the group has to call this, and they all get the same plan.
    """
    group = accelerator.group
    weights = sum(each.nbytes for each in (*module.parameters(), *module.buffers()))
    gradients = sum(each.nbytes for each in module.parameters() if each.requires_grad)
    # Batch normalization cannot train on one sample.
    for_two, for_three = (_saved_bytes(accelerator, module, inputs, samples) for samples in (2, 3))
    free = free_bytes(accelerator.device, accelerator.processes_here)
    copies = _HOST_COPIES * gradients if accelerator.device.type == "cpu" else 0
    available = group.least(max(0, free + weights - copies))

    def plan_for(batch_size: int) -> MemoryPlan:
        share = -(-batch_size // group.size)
        return MemoryPlan(
            batch_size=batch_size,
            wanted_batch_size=wanted,
            device_count=group.size,
            weights=weights,
            gradients=gradients,
            optimizer=_OPTIMIZER_STATES * gradients,
            activations=max(0, for_two + (share - 2) * (for_three - for_two)),
            available=available,
        )

    plan, smallest = plan_for(wanted), min(wanted, max(2, group.size))
    while _needed(plan) > available and plan.batch_size > smallest:
        plan = plan_for(max(smallest, plan.batch_size // 2))
    # Processes count different activations if their samples differ in length.
    plan = plan_for(group.least(plan.batch_size))
    if _needed(plan) > available:
        raise _too_little(accelerator, plan, "Close other programs, train only the head, or use a smaller input size.")
    if is_fixed and plan.batch_size < wanted:
        fix = f"A batch size of {plan.batch_size} fits. Choose that, or leave the batch size unset."
        raise _too_little(accelerator, plan_for(wanted), fix)
    return plan


def _needed(plan: MemoryPlan) -> float:
    # Several devices sum their gradients in a copy.
    message = plan.gradients if plan.device_count > 1 else 0
    return (plan.total + message + (_ACTIVATION_HEADROOM - 1) * plan.activations) / _USABLE_SHARE


def _too_little(accelerator: Accelerator, plan: MemoryPlan, fix: str) -> InputError:
    parts = ", ".join(f"{name.lower()} {scaled(size, 'B')}" for name, size in plan.parts.items())
    return InputError(
        f"A step of {count(plan.batch_size, 'sample')} needs about {scaled(_needed(plan), 'B')} of memory ({parts}, "
        f"and room to work), and {accelerator.device} has {scaled(plan.available, 'B')} free.",
        fix,
    )


def _saved_bytes(
    accelerator: Accelerator, module: torch.nn.Module, inputs: Sequence[torch.Tensor], samples: int
) -> int:
    """Tensors that share their storage count once, and the module's own do not count."""
    batch = map_tensors(tuple(inputs), lambda each: accelerator.tensor(each[[0] * samples]))
    own = {each.untyped_storage().data_ptr() for each in (*module.parameters(), *module.buffers())}
    saved: dict[int, torch.UntypedStorage] = {}

    def note(tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        saved[storage.data_ptr()] = storage

    modes = {each: each.training for each in module.modules()}
    if not module.training:
        module.train()
    hooks = torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0))
    with state_kept(module), torch.enable_grad(), hooks, accelerator.autocast():
        module(*batch)
    for each, mode in modes.items():
        each.training = mode
    return sum(storage.nbytes() for address, storage in saved.items() if address not in own)
