"""Sentences on where an engine's memory goes."""

from collections.abc import Iterator

from workbench.base.formatting import scaled
from workbench.explain.phrases import share
from workbench.explain.results import Reason
from workbench.measure.results import BatchCurve, Memory

_CLOSE = 0.1


def memory_reasons(memory: Memory, batch: int, curve: BatchCurve | None) -> Iterator[Reason]:
    yield Reason(topic="memory", text=_division(memory, batch))
    if growth := _growth(memory, batch, curve):
        yield Reason(topic="memory", text=growth)


def _division(memory: Memory, batch: int) -> str:
    whole = memory.predicted_bytes
    weights, activations, workspace = (
        f"{scaled(part, 'B')} ({share(part, whole)})" if part else "none"
        for part in (memory.weights_bytes, memory.activations_bytes, memory.workspace_bytes)
    )
    basis = "plan" if memory.is_planned else "graph"
    text = (
        f"At batch {batch:,} the engine needs {scaled(whole, 'B')} by its {basis}: {weights} for weights, "
        f"{activations} for activations and {workspace} for workspace."
    )
    if memory.measured_bytes is not None:
        text += f" It was measured to hold {scaled(memory.measured_bytes, 'B')}"
        is_apart = abs(memory.measured_bytes - whole) > _CLOSE * whole
        text += ": the runtime lays out memory in its own way." if is_apart and not memory.is_planned else "."
    if memory.runtime_bytes:
        text += f" The runtime takes {scaled(memory.runtime_bytes, 'B')} more, once for all engines."
    return text


def _growth(memory: Memory, batch: int, curve: BatchCurve | None) -> str:
    """Measured where there is a curve over the batch, and otherwise by the plan."""
    held = sorted(
        (p.batch, p.memory.measured_bytes)
        for p in (curve.points if curve else ())
        if p.memory and p.memory.measured_bytes
    )
    largest = curve.largest_batch if curve and curve.largest_batch is not None else memory.largest_batch
    if largest is None:
        return ""
    if len(held) > 1 and held[-1][0] > held[0][0] and held[-1][1] > held[0][1]:
        (first, low), (last, high) = held[0], held[-1]
        each = f"{scaled((high - low) / (last - first), 'B')}, as measured from batch {first:,} to {last:,}"
    else:
        each = f"{scaled(memory.activations_bytes / batch, 'B')} of activations"
    room = f"the device's {scaled(memory.device_bytes, 'B')}" if memory.device_bytes else "the device"
    fits = f"The largest batch that fits {room} is about {largest:,}."
    return f"The weights are shared, and each sample adds {each}. {fits}"
