"""Compiling the forward and backward passes with `torch.compile`, once the run is seen to be long enough to repay it.

Compiling fuses the small operations between convolutions, and takes the Python out of a step. It also takes about a
minute, and needs Triton and a C compiler. So a run starts eagerly, and its first steps are timed. If enough is left,
the compiled passes are tried on one batch and compared with the eager ones. Any failure or difference leaves the run
eager. Only training steps with that batch's shapes use the compiled passes.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from workbench.jobs.reporter import Reporter
from workbench.training.devices.transfers import map_tensors, tensors_in

# The first steps include cuDNN's search for kernels.
_FIRST_TIMED_STEP, DECIDING_STEP = 3, 6
# At a gain of a tenth, this much training repays a minute of compiling.
WORTHWHILE_S = 600.0
# Fused kernels round differently, and a deep network amplifies that. So the gradients may differ by this share, or by
# a few times what a change of the inputs in their last bit does to them.
_ALLOWED_DIFFERENCE, _TIMES_THE_NOISE = 0.05, 3


class CompiledWhenRepaid:
    def __init__(
        self,
        eager: Callable[..., Any],
        module: torch.nn.Module,
        steps: int,
        reporter: Reporter,
        epsilon: float,
        backend: str = "inductor",
    ) -> None:
        self._eager, self._module, self._steps, self._reporter, self._backend = eager, module, steps, reporter, backend
        self._epsilon, self._taken, self._began = epsilon, 0, 0.0
        self._compiled: Callable[..., Any] | None = None
        self._shapes: list[torch.Size] = []
        self._is_decided = False

    def __call__(self, *inputs: Any) -> Any:
        if not (self._module.training and torch.is_grad_enabled()):
            return self._eager(*inputs)
        shapes = [tensor.shape for tensor in tensors_in(inputs)]
        self._taken += 1
        if self._taken == 1:
            self._shapes = shapes
        elif self._taken == _FIRST_TIMED_STEP:
            self._began = self._now()
        elif not self._is_decided and self._taken >= DECIDING_STEP and shapes == self._shapes:
            self._is_decided = True
            step_s = (self._now() - self._began) / (self._taken - _FIRST_TIMED_STEP)
            if step_s * (self._steps - self._taken) >= WORTHWHILE_S:
                self._compiled = self._try_compiling(inputs)
        if self._compiled and shapes == self._shapes:
            try:
                return self._compiled(*inputs)
            except torch._dynamo.exc.TorchDynamoException as error:  # A change in the module has it compiled again.
                self._compiled = None
                self._give_up(f"{type(error).__name__}: {error}")
        return self._eager(*inputs)

    def _now(self) -> float:
        if (weight := next(self._module.parameters())).is_cuda:
            torch.cuda.synchronize(weight.device)
        return time.monotonic()

    def _give_up(self, reason: str) -> None:
        self._reporter.log(f"Training goes on without compiling: {reason[:300]}")

    def _try_compiling(self, inputs: tuple[Any, ...]) -> Callable[..., Any] | None:
        self._reporter.progress("Compiling the network, which this long run will repay")
        try:
            # With PyTorch's own random numbers, dropout drops the same values in both.
            options: dict[str, Any] | None = {"fallback_random": True} if self._backend == "inductor" else None
            compiled = torch.compile(self._eager, dynamic=False, backend=self._backend, options=options)
            nudged = map_tensors(inputs, lambda x: x * (1 + self._epsilon) if x.is_floating_point() else x)
            expected = self._gradients(self._eager, inputs)
            noise, difference = (
                float((self._gradients(*trial) - expected).norm() / expected.norm())
                for trial in ((self._eager, nudged), (compiled, inputs))
            )
        except Exception as error:
            self._give_up(f"{type(error).__name__}: {error}")
            return None
        if not difference <= max(_ALLOWED_DIFFERENCE, _TIMES_THE_NOISE * noise):
            self._give_up(f"the gradients differed by {difference:.2g}.")
            return None
        self._reporter.log(
            f"Compiled the network. Its gradients differ from the eager ones by {difference:.2g}, "
            f"where the inputs' last bit makes {noise:.2g}."
        )
        return compiled

    def _gradients(self, forward: Callable[..., Any], inputs: tuple[Any, ...]) -> torch.Tensor:
        parameters = [each for each in self._module.parameters() if each.requires_grad]
        with state_kept(self._module):
            outputs = [each for each in tensors_in(forward(*inputs)) if each.requires_grad]
            # About the size of a scaled loss's gradients, which neither underflow nor overflow in fp16.
            directions = [torch.randn(x.shape, dtype=x.dtype, device=x.device) / x.numel() ** 0.25 for x in outputs]
            gradients = torch.autograd.grad(outputs, parameters, directions, materialize_grads=True)
        return torch.cat([each.reshape(-1) for each in gradients])


@contextmanager
def state_kept(module: torch.nn.Module) -> Iterator[None]:
    """For a trial pass, which must change neither the running statistics nor the random numbers that follow."""
    saved = [(buffer, buffer.clone()) for buffer in module.buffers()]
    gpus = {each.device.index for each in module.parameters() if each.is_cuda}
    try:
        with torch.random.fork_rng(sorted(gpus)):
            yield
    finally:
        with torch.no_grad():
            for buffer, value in saved:
                buffer.copy_(value)
