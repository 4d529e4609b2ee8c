"""Weight packing for a microcontroller: the layouts that the cores' headers in kernels/ describe."""

import numpy as np

from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.passes.plan_memory import round_up
from workbench.network.tensors import Array
from workbench.targets.c.cortex_m.cores import Core


def product_weights(core: Core, g: Geometry, weights: Array) -> Array:
    rows = _in_padded_groups(core, g, weights.reshape(g.filters, -1))
    rows = np.pad(rows, ((0, 0), (0, -g.depth % core.depth_multiple)))
    return rows.reshape(len(rows) // 2, 2, -1, core.depth_multiple).swapaxes(1, 2) if core.has_helium else rows


def product_numbers(core: Core, g: Geometry, starts: Array, multipliers: Array) -> Array:
    pairs = _in_padded_groups(core, g, _words(starts, multipliers))
    return pairs.reshape(-1, core.filter_multiple, 2).swapaxes(1, 2)


def float_numbers(core: Core, g: Geometry, starts: Array, scales: Array, biases: Array) -> Array:
    """The floats lie among the integers as their bits."""
    return _in_padded_groups(core, g, _words(starts, *(x.astype(np.float32).view(np.int32) for x in (scales, biases))))


def depthwise_weights(core: Core, g: Geometry, weights: Array) -> Array:
    return _in_vectors(core, weights.reshape(g.filters, -1)).swapaxes(1, 2)


def depthwise_numbers(core: Core, starts: Array, multipliers: Array) -> Array:
    pairs = _in_vectors(core, _words(starts, multipliers))
    return pairs.reshape(-1, 4, 2, 2).transpose(0, 2, 3, 1) if core.has_helium else pairs


def float_weights(weights: Array, biases: Array, groups: int, panel: int) -> Array:
    """For each group, its whole panels as [bias, then inputs][filter], and its other filters one by one."""
    rows = np.column_stack([biases, weights.reshape(len(weights), -1)]).astype(np.float32)
    rows = rows.reshape(groups, -1, rows.shape[1])
    whole = rows.shape[1] // panel * panel
    panels = rows[:, :whole].reshape(groups, whole // panel, panel, rows.shape[2]).swapaxes(2, 3)
    return np.concatenate([x.reshape(groups, x.size // groups) for x in (panels, rows[:, whole:])], axis=1)


def _words(*columns: Array) -> Array:
    """Sums wrap around, so only the low 32 bits of a start count."""
    return np.column_stack(columns).astype(np.int64).astype(np.int32)


def _in_padded_groups(core: Core, g: Geometry, rows: Array) -> Array:
    groups = rows.reshape(g.groups, -1, rows.shape[1])
    missing = round_up(groups.shape[1], core.filter_multiple) - groups.shape[1]
    return np.pad(groups, ((0, 0), (0, missing), (0, 0))).reshape(-1, rows.shape[1])


def _in_vectors(core: Core, rows: Array) -> Array:
    padded = np.pad(rows, ((0, -len(rows) % core.depthwise_channels), (0, 0)))
    return padded.reshape(-1, core.depthwise_channels, rows.shape[1])
