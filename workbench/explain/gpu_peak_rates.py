"""A GPU's peak rates: from the table, or else from the multiprocessors and clocks that its driver reports."""

from workbench.explain.gpus import Gpu
from workbench.explain.kernel_times import FITTED
from workbench.explain.results import Roofs
from workbench.precision.formats import FORMATS
from workbench.targets.cuda_driver import Attributes

# By compute capability, the multiplications that one multiprocessor does in a cycle, at the full rate: in fp64, fp32,
# tf32, fp16 and int8. They are the published rates of each generation, over its multiprocessors and its clock.
_PER_CYCLE = {
    (7, 0): (32, 64, 0, 512, 0),
    (7, 5): (2, 64, 0, 512, 1024),
    (8, 0): (32, 64, 512, 1024, 2048),
    (8, 6): (2, 128, 256, 512, 1024),
    (8, 7): (2, 128, 512, 1024, 2048),
    (8, 9): (2, 128, 256, 512, 1024),
    (9, 0): (64, 128, 1024, 2048, 4096),
    (10, 0): (64, 128, 2048, 4096, 8192),
    (12, 0): (2, 128, 256, 512, 1024),
}


def published_roofs(gpu: Gpu, device: str) -> Roofs:
    return Roofs(
        device=device,
        origin="published",
        operations_per_s=gpu.operations_per_s,
        bytes_per_s=gpu.bandwidth_gb_s * 1e9,
        launch_ms=FITTED.launch_ms,
    )


def derived_roofs(gpu: Attributes) -> Roofs | None:
    """None for a generation that is not known, or a driver that does not give the clocks."""
    per_cycle = next((rates for capability, rates in _PER_CYCLE.items() if capability == gpu.capability), None)
    if per_cycle is None or min(gpu.multiprocessors, gpu.clock_khz, gpu.memory_clock_khz, gpu.bus_bits) <= 0:
        return None
    fp64, fp32, tf32, fp16, int8 = (2e3 * each * gpu.multiprocessors * gpu.clock_khz for each in per_cycle)
    if "GeForce" in gpu.name:  # Its tensor cores sum in fp32 at half their rate.
        tf32, fp16 = tf32 / 2, fp16 / 2
    rates = {"fp64": fp64, "fp32": fp32, "tf32": tf32, "fp16": fp16, "bf16": fp16 if tf32 else 0, "int8": int8}
    rates["fp8"] = 2 * fp16 if gpu.capability >= FORMATS["fp8"].min_capability else 0
    return Roofs(
        device=gpu.name,
        origin="derived",
        operations_per_s={precision: rate for precision, rate in rates.items() if rate},
        bytes_per_s=2e3 * gpu.memory_clock_khz * gpu.bus_bits / 8,  # Two transfers in each cycle.
        launch_ms=FITTED.launch_ms,
    )
