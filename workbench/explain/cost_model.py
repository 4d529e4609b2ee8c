"""The cost model: what a network would take on GPUs that are not at hand, from their published rates.

Each predicted kernel takes the longer of its arithmetic and its memory traffic, plus a launch. One that moves 10 MB
on a GPU with 1 TB/s takes 12.5 µs for that at 80% of the bandwidth, and a few µs to launch. The shares of the peak
rates that real kernels reach are fitted to measurements. Layers whose work is unknown are left out, with a note.

In an int8 engine, only products with weights run in int8. Attention, normalization and the other layers run in fp16,
and a tensor takes one byte only if no such layer reads it.
"""

from collections.abc import Sequence
from dataclasses import replace

from workbench.explain.estimates import Estimate, Estimates, precisions_for
from workbench.explain.gpus import Gpu
from workbench.explain.kernel_fusion import FusedKernel, fused_kernels, most_live
from workbench.explain.kernel_times import FITTED, RESERVED_BYTES, KernelEfficiency, KernelTimes
from workbench.explain.phrases import some_of
from workbench.explain.results import Limit
from workbench.explain.training_cost import training_operations, training_step
from workbench.explain.workload import Workload, value_bytes
from workbench.precision.formats import FORMATS

_PORT_BYTES = 4
_OVERLAPS_FROM = 9.0


def estimate(
    workload: Workload,
    batch: int,
    gpus: Sequence[Gpu],
    efficiency: KernelEfficiency = FITTED,
    *,
    training: bool = False,
) -> Estimates:
    """For each GPU, in each precision that it has. With `training`, of a training step."""
    plans = {fuses: fused_kernels(workload, fuses_attention=fuses) for fuses in (False, True)}
    live = {fuses: most_live(workload, kernels) for fuses, kernels in plans.items()}
    found = []
    for gpu in gpus:
        for precision in (each for each in precisions_for(training) if each in gpu.operations_per_s):
            times, fuses = KernelTimes(gpu, precision, efficiency, batch / workload.batch), value_bytes(precision) <= 2
            if training:
                found.append(training_step(workload, batch, times))
            else:
                found.append(_inference(workload, batch, times, plans[fuses], live[fuses]))
    notes = []
    if workload.uncounted:
        notes.append(
            f"The work of {some_of(workload.uncounted)} is not known before a run and is left out, so the times are "
            "too short. If the network has blockers, repair them first."
        )
    if workload.is_batch_fixed and batch != workload.batch and not training:
        notes.append(f"The network fixes its batch at {workload.batch}. Its work is scaled as if it took {batch:,}.")
    operations = training_operations(workload) if training else sum(node.operations for node in workload.nodes)
    return Estimates(
        batch=batch,
        operations=operations * batch // workload.batch,
        gpus=gpus,
        estimates=found,
        notes=notes,
        is_training=training,
    )


def _inference(workload: Workload, batch: int, times: KernelTimes, kernels: list[FusedKernel], live: int) -> Estimate:
    gpu, size, is_quantized = times.gpu, value_bytes(times.precision), FORMATS[times.precision].is_quantized
    rest = replace(times, precision="fp16" if gpu.fp16 else "fp32") if is_quantized else times
    wide = {tensor for kernel in kernels if not kernel.can_be_quantized for tensor in kernel.reads}
    ports = workload.inputs | workload.outputs

    def bytes_of(tensor: int) -> int:
        precision = (rest if tensor in wide else times).precision
        return workload.sizes[tensor] * (_PORT_BYTES if tensor in ports else value_bytes(precision))

    overlaps = float(gpu.capability or 0) >= _OVERLAPS_FROM and size <= 2
    launch_ms = times.efficiency.overlapped_launch_ms if overlaps else times.efficiency.launch_ms
    spent: dict[Limit, float] = {"arithmetic": 0, "memory": 0, "launches": 0}
    for kernel in kernels:
        own = times if kernel.can_be_quantized else rest
        arithmetic_ms = own.plain_ms(kernel.other_operations) + sum(map(own.product_ms, kernel.products))
        tensors = times.scale * sum(map(bytes_of, (*kernel.reads, *kernel.writes)))
        memory_ms = own.memory_ms(kernel.weights * value_bytes(own.precision) + tensors)
        spent["arithmetic" if arithmetic_ms > memory_ms else "memory"] += max(arithmetic_ms, memory_ms)
        spent["launches"] += max((product.time_steps for product in kernel.products), default=1) * launch_ms
    if is_quantized:  # Rounding would hide a NaN, so a kernel of its own reads the inputs to look for one.
        spent["memory"] += times.memory_ms(times.scale * sum(map(bytes_of, workload.inputs)))
        spent["launches"] += launch_ms
    sample = (live * size + sum(map(bytes_of, ports))) / workload.batch
    room = gpu.memory_gb * 2**30 - RESERVED_BYTES - workload.weights * size
    return Estimate(
        gpu=gpu.name,
        precision=times.precision,
        ms=sum(spent.values()),
        spent_ms=spent,
        memory_bytes=round(workload.weights * size + batch * sample),
        largest_batch=max(0, int(room // max(sample, 1))),
    )
