"""The cost model: what a network would take on GPUs that are not at hand, from their published rates.

Each predicted kernel takes the longer of its arithmetic and its memory traffic, plus a launch. One that moves 10 MB
on a GPU with 1 TB/s takes 12.5 µs for that at 80% of the bandwidth, and 5.3 µs to launch. The shares of the peak rates
that real kernels reach are fitted to measurements. Layers whose work is unknown are left out, with a note.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.explain.estimates import Estimate, Estimates
from workbench.explain.gpus import RATED, Gpu
from workbench.explain.kernel_fusion import FusedKernel, fused_kernels, most_live
from workbench.explain.phrases import some_of
from workbench.explain.results import Limit
from workbench.explain.workload import Work, Workload, value_bytes
from workbench.precision.formats import FORMATS


@dataclass(frozen=True)
class KernelEfficiency:
    """How real kernels fall short of the rates. `tests.benchmarks.estimate_error --fit` finds these."""

    arithmetic_share: float = 0.51
    launch_ms: float = 0.0053
    # On compute capability 9.0, each of the workbench's 16-bit and 8-bit kernels starts before the last has ended.
    overlapped_launch_ms: float = 0.0014
    # The results that a multiprocessor works on at a time. A kernel with too few leaves some of them idle.
    tile: float = 2100


FITTED = KernelEfficiency()
_BANDWIDTH_SHARE = 0.8
# A kernel with fewer results than this share of the GPU splits its sums.
_LEAST_FILL = 1 / 16
# Tensor cores take no product that is narrower, as that of a depthwise convolution is.
_LEAST_WIDTH = 4
# For an entry that does not give its multiprocessors.
_FP32_OF_A_MULTIPROCESSOR = 0.45
# Of the CUDA context and the libraries.
_RESERVED_BYTES = 600e6
_PORT_BYTES = 4


def estimate(workload: Workload, batch: int, gpus: Sequence[Gpu], efficiency: KernelEfficiency = FITTED) -> Estimates:
    """For each GPU, in each precision that it has."""
    plans = {fuses: fused_kernels(workload, fuses_attention=fuses) for fuses in (False, True)}
    live = {fuses: most_live(workload, kernels) for fuses, kernels in plans.items()}
    found = []
    for gpu in gpus:
        for precision in (each for each in RATED if each in gpu.operations_per_s):
            fuses = value_bytes(precision) <= 2
            found.append(_Run(workload, batch, gpu, precision, efficiency).estimate(plans[fuses], live[fuses]))
    notes = []
    if workload.uncounted:
        notes.append(
            f"The work of {some_of(workload.uncounted)} is not known before a run and is left out, so the times are "
            "too short. If the network has blockers, repair them first."
        )
    if workload.is_batch_fixed and batch != workload.batch:
        notes.append(f"The network fixes its batch at {workload.batch}. Its work is scaled as if it took {batch:,}.")
    operations = sum(node.operations for node in workload.nodes) * batch // workload.batch
    return Estimates(batch=batch, operations=operations, gpus=gpus, estimates=found, notes=notes)


@dataclass(frozen=True)
class _Run:
    workload: Workload
    batch: int
    gpu: Gpu
    precision: str
    efficiency: KernelEfficiency

    @property
    def scale(self) -> float:
        return self.batch / self.workload.batch

    def estimate(self, kernels: list[FusedKernel], live: int) -> Estimate:
        workload, size = self.workload, value_bytes(self.precision)
        overlaps = self.gpu.capability == "9.0" and size <= 2
        launch_ms = self.efficiency.overlapped_launch_ms if overlaps else self.efficiency.launch_ms
        spent: dict[Limit, float] = {"arithmetic": 0, "memory": 0, "launches": 0}
        for kernel in kernels:
            time_steps = max((product.time_steps for product in kernel.products), default=1)
            plain_ms = 1000 * kernel.other_operations * self.scale / self._plain_rate
            arithmetic_ms = (plain_ms + sum(map(self._product_ms, kernel.products))) / self.efficiency.arithmetic_share
            moved = kernel.weights * size + self.scale * sum(map(self._bytes, (*kernel.reads, *kernel.writes)))
            memory_ms = 1000 * moved / (self.gpu.bandwidth_gb_s * 1e9 * _BANDWIDTH_SHARE)
            spent["arithmetic" if arithmetic_ms > memory_ms else "memory"] += max(arithmetic_ms, memory_ms)
            spent["launches"] += time_steps * launch_ms
        sample = (live * size + sum(map(self._bytes, workload.inputs | workload.outputs))) / workload.batch
        room = self.gpu.memory_gb * 2**30 - _RESERVED_BYTES - workload.weights * size
        return Estimate(
            gpu=self.gpu.name,
            precision=self.precision,
            ms=sum(spent.values()),
            spent_ms=spent,
            memory_bytes=round(workload.weights * size + self.batch * sample),
            largest_batch=max(0, int(room // max(sample, 1))),
        )

    @property
    def _plain_rate(self) -> float:
        return self.gpu.operations_per_s[self.precision if FORMATS[self.precision].is_full else "fp32"]

    def _bytes(self, tensor: int) -> int:
        is_port = tensor in self.workload.inputs or tensor in self.workload.outputs
        return self.workload.sizes[tensor] * (_PORT_BYTES if is_port else value_bytes(self.precision))

    def _product_ms(self, product: Work) -> float:
        rate = self.gpu.operations_per_s[self.precision] if product.width >= _LEAST_WIDTH else self._plain_rate
        results = product.operations * self.scale / (2 * max(product.depth, 1) * max(product.time_steps, 1))
        multiprocessors = self.gpu.multiprocessors or self.gpu.fp32 / _FP32_OF_A_MULTIPROCESSOR
        idle = min(multiprocessors * self.efficiency.tile, results * (1 / _LEAST_FILL - 1))
        return 1000 * 2 * product.depth * product.time_steps * (results + idle) / rate
