"""Timing a few training steps in each precision, on made-up inputs. Loading the data is not part of the time."""

import copy
import time
from collections.abc import Callable, Sequence
from statistics import median

import torch

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.training.devices.accelerator import Accelerator, is_out_of_memory
from workbench.training.devices.hardware import device_name, missing_support, open_device
from workbench.training.devices.memory import fit_batch_size
from workbench.training.devices.precisions import POLICIES
from workbench.training.devices.results import PrecisionTime, PrecisionTimes
from workbench.training.devices.tensor_cores import uses_tensor_cores
from workbench.training.devices.transfers import tensors_in

_FEWEST_STEPS, _MOST_STEPS, _ENOUGH_S = 3, 30, 1.0
# The first steps of a GPU search for kernels, and fill its allocator's cache.
_WARM_STEPS = {"cpu": 1, "cuda": 3}


def time_precisions(
    module: torch.nn.Module,
    samples: Sequence[torch.Tensor],
    device: str,
    batch_size: int,
    is_fixed: bool,
    reporter: Reporter,
) -> PrecisionTimes:
    """`samples` are the module's inputs for a few samples, which are repeated to fill the batch.

    Unless it `is_fixed`, the batch is reduced until it fits in fp32. Every precision is timed with that batch.
    """
    opened, rows = open_device(device), list[PrecisionTime]()
    for done, policy in enumerate(POLICIES.values()):
        reporter.progress(f"Timing {policy.name}", done, len(POLICIES))
        row = PrecisionTime(precision=policy.name, problem=missing_support(opened, policy))
        if not row.problem:
            try:
                accelerator = Accelerator(opened, policy)
                trial = _Trial(accelerator, accelerator.place(copy.deepcopy(module)).train(), samples)
                row = trial.timed(row, batch_size, is_fixed or bool(rows))
                batch_size = row.memory.batch_size if row.memory else batch_size
            except (InputError, RuntimeError) as error:
                if not rows and not is_fixed:
                    raise
                row = row.changed(problem=_reason(error))
        rows.append(row)
    return PrecisionTimes(device=device, device_name=device_name(opened), batch_size=batch_size, rows=tuple(rows))


class _Trial:
    def __init__(self, accelerator: Accelerator, module: torch.nn.Module, samples: Sequence[torch.Tensor]) -> None:
        self._accelerator, self._module, self._samples = accelerator, module, samples
        self._forward = accelerator.forward(module)
        # At a rate of zero the work is the same, and made-up inputs cannot drive the weights to infinity.
        self._optimizer = accelerator.adamw([each for each in module.parameters() if each.requires_grad], lr=0.0)

    def timed(self, row: PrecisionTime, batch_size: int, is_fixed: bool) -> PrecisionTime:
        accelerator = self._accelerator
        memory = fit_batch_size(accelerator, self._module, self._samples, batch_size, is_fixed)
        step, times = self._step_of(memory.batch_size), list[float]()
        for _ in range(_WARM_STEPS[accelerator.device.type]):
            step()
        while len(times) < _FEWEST_STEPS or (len(times) < _MOST_STEPS and sum(times) < _ENOUGH_S):
            times.append(self._seconds(step))
        return row.changed(
            step_ms=1000 * median(times),
            least_step_ms=1000 * min(times),
            samples_per_second=memory.batch_size / median(times),
            tensor_cores=uses_tensor_cores(accelerator, step),
            memory=memory,
        )

    def _step_of(self, batch_size: int) -> Callable[[], None]:
        inputs = [self._accelerator.tensor(x[[row % len(x) for row in range(batch_size)]]) for x in self._samples]

        def step() -> None:
            outputs = [each for each in tensors_in(self._forward(*inputs)) if each.requires_grad]
            if not outputs:
                raise InputError("No output of the network depends on the layers to train.", "Choose other layers.")
            # This loss has a gradient of at most 1, which loss scaling cannot take far past the range of fp16.
            self._accelerator.step(torch.stack([each.abs().mean() for each in outputs]).sum(), self._optimizer)

        return step

    def _seconds(self, step: Callable[[], None]) -> float:
        self._accelerator.synchronize()
        began = time.perf_counter()
        step()
        self._accelerator.synchronize()
        return time.perf_counter() - began


def _reason(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.problem
    if is_out_of_memory(error):
        return "It ran out of memory."
    return "PyTorch cannot run it: " + str(error).strip().partition("\n")[0][:200]
