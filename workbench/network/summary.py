"""A network described without its weights: all that the window and the command line hold of it."""

from collections.abc import Iterator
from typing import Literal

from workbench.base.records import Record
from workbench.network.state import Tie
from workbench.network.tensors import TensorInfo, shape_text

Family = Literal["weighted", "activation", "normalization", "pooling", "arithmetic", "shape", "other"]
Role = Literal["input", "layer", "output"]
Point = tuple[float, float]
Path = tuple[tuple[str, str], ...]  # Each item is a layer, and the name of one of its inner graphs.


class WeightInfo(Record):
    tensor: TensorInfo
    # None for a weight that is empty or not made of numbers.
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    deviation: float | None = None
    values: tuple[float, ...] = ()  # All of them, if they are few.


class LayerInfo(Record):
    name: str
    op: str
    domain: str
    family: Family
    detail: str  # A few words that tell it from others of its kind, such as "3×3, 64 → 128".
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    weights: tuple[WeightInfo, ...]
    attributes: dict[str, str]
    parameters: int
    # The branches of an If, the body of a Loop, or that of a local function, by name.
    inner: dict[str, "GraphSummary"]
    multiply_adds: int  # For one sample, or for the batch that the network fixes, at the usual size.


class Box(Record):
    """Something to draw. A unit of `position` is the room of one box across, and of one row down."""

    role: Role
    name: str
    position: Point


class Arrow(Record):
    source: int  # Indices into the boxes.
    target: int
    label: str  # The shape of the tensor that it carries.
    via: tuple[Point, ...] = ()
    # Too long to lay out: drawn as a stub at each end.
    is_stub: bool = False


class Drawing(Record):
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]


class Layout(Record):
    """Where some things are drawn, and the arrows between them."""

    positions: tuple[Point, ...]
    arrows: tuple[Arrow, ...]


class Block(Record):
    """Layers that are drawn as one box until it is opened."""

    name: str
    boxes: tuple[int, ...]  # Indices into the drawing's. The last gives its result.
    layout: Layout  # Of those, and then of the point above them at which arrows from outside arrive.


class Folding(Record):
    """A graph with each run of like blocks as one box."""

    runs: tuple[tuple[Block, ...], ...]
    boxes: tuple[int, ...]  # Those of the drawing that are in no block.
    layout: Layout  # Of those, and then of the runs.


class GraphSummary(Record):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    layers: tuple[LayerInfo, ...]
    drawing: Drawing
    folding: Folding | None = None  # None if it is small, or repeats nothing.

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "GraphSummary"]]:
        """This graph and all within it, each with the way into it."""
        yield path, self
        for layer in self.layers:
            for name, graph in layer.inner.items():
                yield from graph.walk((*path, (layer.name, name)))

    def layer(self, name: str) -> LayerInfo | None:
        return next((layer for _, graph in self.walk() for layer in graph.layers if layer.name == name), None)


class NetworkSummary(GraphSummary):
    opset: int
    notes: tuple[str, ...]
    # The networks that its file holds, if there are several. The first is the default.
    parts: tuple[str, ...]
    classes: tuple[str, ...]
    # The outputs that are fed back as state, and those whose names, shapes or layers suggest that they could be.
    ties: tuple[Tie, ...] = ()
    suggested_ties: tuple[Tie, ...] = ()
    # The inputs among those that grow with each step, as a key-value cache does.
    caches: tuple[str, ...] = ()

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def multiply_adds(self) -> int:
        return sum(layer.multiply_adds for layer in self.layers)

    @property
    def counted_at(self) -> str:
        """Where sizes vary, the words that follow `multiply_adds`, such as " at 1 × 256"."""
        varying = next((each for each in self.inputs if each.varying_axes and each.trials), None)
        return f" at {shape_text(varying.sized())}" if varying else ""
