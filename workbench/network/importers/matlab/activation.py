"""MATLAB's activations in ONNX's layout: batch, channels, the spatial axes in MATLAB's order, then time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.network.importers.builder import NetworkBuilder
from workbench.network.importers.matlab.layer_graph import Layer
from workbench.network.tensors import Array

Size = tuple[int | None, ...]


def is_vector(size: Size) -> bool:
    return sum(extent != 1 for extent in size) <= 1


def size_text(size: Sequence[int | None]) -> str:
    return "×".join("?" if extent is None else str(extent) for extent in size)


@dataclass(frozen=True)
class Activation:
    value: ir.Value
    # Of one observation at one time, as MATLAB has it: the spatial extents, then the channels.
    size: Size
    # Held as batch × features. Older releases call a vector a 9×1×1 or 1×1×9 image.
    flat: bool
    time: bool = False
    # After a placeholder, the number of axes is only presumed to be what it was before.
    presumed: bool = False

    @property
    def spatial(self) -> Size:
        return self.size[:-1]

    @property
    def channels(self) -> int | None:
        return self.size[-1]

    @property
    def features(self) -> int | None:
        return None if None in self.size else prod(extent for extent in self.size if extent)

    @property
    def extents(self) -> Size:
        """The ONNX shape after the batch."""
        return (*((self.features,) if self.flat else (self.channels, *self.spatial)), *[None] * self.time)

    def holding(self, value: ir.Value) -> "Activation":
        return replace(self, value=value)


class Translation(NetworkBuilder):
    """A network under way, with what the user should be told about it."""

    def __init__(self, name: str, *, stepwise: bool = False) -> None:
        super().__init__(name)
        # An agent's networks see one time step a call, and pass their state in and out.
        self.stepwise = stepwise
        self.states: list[tuple[str, ir.Value]] = []
        self.notes: list[str] = []
        self.has_placeholder = False
        self.batch: str | None = "batch"

    def floats(self, name: str, array: Array | float) -> ir.Value:
        with np.errstate(over="ignore"):
            single = np.asarray(array, np.float32)
        if not np.isfinite(single).all():
            self.notes.append(f"'{name}' holds values that are not finite. Its training may have diverged.")
        return self.weight(name, single)

    def several(
        self, op: str, name: str, inputs: Sequence[ir.Value | None], ports: Sequence[str], **attributes: Any
    ) -> Sequence[ir.Value]:
        """Add a node with one output under its own name, and one more for each port."""
        node = self.node(op, name, inputs, **attributes)
        node.resize_outputs(1 + len(ports))
        for value, port in zip(node.outputs[1:], ports, strict=True):
            value.name = self.tensor_name(f"{name}.{port}")
        self.graph.append(node)
        return node.outputs

    def as_image(self, x: Activation, name: str, rank: int) -> Activation:
        """With its spatial axes, of which a plain vector gets `rank`."""
        if not x.flat:
            return x
        if x.presumed:
            return replace(x, size=(None,) * (rank + 1), flat=False)
        image = replace(x, size=x.size if x.spatial else (*[1] * rank, x.channels), flat=False)
        shape = [0, *(-1 if extent is None else extent for extent in image.extents)]
        return image.holding(self.reshape(f"{name}.as_image", x.value, shape))

    def as_vector(self, x: Activation, name: str) -> Activation:
        """Flattened column by column, as MATLAB does it."""
        if x.flat:
            return x
        value, rank = x.value, len(x.spatial)
        if x.time or not is_vector(x.spatial):
            order = [0, *[rank + 2] * x.time, 1, *range(rank + 1, 1, -1)]
            value = self.append("Transpose", f"{name}.columns", [value], perm=order)
        if x.time:
            value = self.append("Transpose", name, [self.reshape(f"{name}.merge", value, [0, 0, -1])], perm=[0, 2, 1])
        else:
            value = self.append("Flatten", name, [value])
        return Activation(value, x.size if is_vector(x.size) else (x.features,), True, x.time)

    def by_channel(self, x: Activation, name: str) -> Activation:
        """With the channels, and nothing else, along the second axis."""
        return x if all(extent == 1 for extent in x.spatial) else self.as_image(x, name, len(x.spatial))


def check_channels(layer: Layer, x: Activation, channels: int) -> None:
    if x.channels not in (None, channels):
        raise layer.error(f"takes {channels} channels, but its input is {size_text(x.size)}")


def along_channels(vector: Array, x: Activation) -> Array:
    return vector.reshape(-1, *[1] * (len(x.extents) - 1))


def lay_out(array: Array, x: Activation, layer: Layer, field: str) -> Array:
    """An array that MATLAB broadcasts against `x`, shaped so that ONNX does the same."""
    if array.size == 1:
        return array.reshape(1)
    if x.flat and x.features in (None, array.size):
        return along_channels(array.ravel(order="F"), x)
    if not x.flat:
        shape = (*array.shape, *[1] * len(x.size))[: len(x.size)]
        fits = all(extent is None or own in (1, extent) for own, extent in zip(shape, x.size, strict=True))
        if not (fits and prod(shape) == array.size) and x.features == array.size:
            shape, fits = tuple(extent or 1 for extent in x.size), True
        if fits and prod(shape) == array.size:
            moved = np.moveaxis(array.reshape(shape, order="F"), -1, 0)
            return moved[..., None] if x.time else moved
    raise layer.error(f"has a {field} of {size_text(array.shape)} for an input of {size_text(x.size)}")
