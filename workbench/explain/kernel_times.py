"""How long one kernel's arithmetic and memory traffic take on a GPU, from its published rates."""

from dataclasses import dataclass

from workbench.explain.gpus import Gpu
from workbench.explain.workload import Work
from workbench.precision.formats import FORMATS


@dataclass(frozen=True)
class KernelEfficiency:
    """How real kernels fall short of the rates. `tests.benchmarks.estimate_error --fit` finds these."""

    arithmetic_share: float = 0.57
    launch_ms: float = 0.0028
    # From compute capability 9.0 on, each of the workbench's 16-bit and 8-bit kernels starts before the last has ended.
    overlapped_launch_ms: float = 0.00078
    # The results that a multiprocessor works on at a time. A kernel with too few leaves some of them idle.
    tile: float = 3650
    # The sums of int8 are twice as fast as those of fp16, but rescaling and rounding each result is not.
    quantized_share: float = 0.38


FITTED = KernelEfficiency()
# Of the CUDA context and the libraries.
RESERVED_BYTES = 600e6
_BANDWIDTH_SHARE = 0.8
# A kernel with fewer results than this share of the GPU splits its sums.
_LEAST_FILL = 1 / 16
# Tensor cores take no product that is narrower, as that of a depthwise convolution is.
_LEAST_WIDTH = 4
# For an entry that does not give its multiprocessors.
_FP32_OF_A_MULTIPROCESSOR = 0.45


@dataclass(frozen=True)
class KernelTimes:
    gpu: Gpu
    precision: str
    efficiency: KernelEfficiency
    # The batch over the workload's own.
    scale: float

    def memory_ms(self, moved_bytes: float) -> float:
        return 1000 * moved_bytes / (self.gpu.bandwidth_gb_s * 1e9 * _BANDWIDTH_SHARE)

    def plain_ms(self, operations: int) -> float:
        """For arithmetic that tensor cores cannot do."""
        return 1000 * operations * self.scale / self._plain_rate

    def product_ms(self, product: Work) -> float:
        efficiency = self.efficiency
        share = efficiency.quantized_share if FORMATS[self.precision].is_quantized else efficiency.arithmetic_share
        rate = self.gpu.operations_per_s[self.precision] * share if product.width >= _LEAST_WIDTH else self._plain_rate
        results = product.operations * self.scale / (2 * max(product.depth, 1) * max(product.time_steps, 1))
        multiprocessors = self.gpu.multiprocessors or self.gpu.fp32 / _FP32_OF_A_MULTIPROCESSOR
        idle = min(multiprocessors * efficiency.tile, results * (1 / _LEAST_FILL - 1))
        return 1000 * 2 * product.depth * product.time_steps * (results + idle) / rate

    @property
    def _plain_rate(self) -> float:
        rated = self.gpu.operations_per_s[self.precision if FORMATS[self.precision].is_full else "fp32"]
        return rated * self.efficiency.arithmetic_share
