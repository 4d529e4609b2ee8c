"""The step for attention, and finding it in a graph: MatMul, a scale, a mask, Softmax and MatMul."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.expressions import BFLOAT16, FLOAT16, FLOAT32, Apply, Buffer, Load, Number
from workbench.compiler.ir.index import Index, Shape
from workbench.compiler.ir.tensor import Tensor
from workbench.compiler.lower.layer import Layer
from workbench.network.graph import constant_of, source_layers, static_shape
from workbench.targets.cudnn.products import View, view_of

_DEEPEST_HEAD = 128
_PACK = 8


@dataclass(frozen=True)
class Attention:
    """`softmax(scale * q @ transpose(k) + mask) @ v`. The views are of [batch, head, row, column]."""

    layers: tuple[str, ...]
    batch: int
    heads: int
    queries: int
    keys: int
    depth: int
    scale: float
    q: View
    k: View
    v: View
    mask: View | None
    y: View
    may_overwrite: None = None

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return tuple(dict.fromkeys(view.buffer for view in (self.q, self.k, self.v, self.mask) if view))

    @property
    def writes(self) -> Buffer:
        return self.y.buffer

    @property
    def operations(self) -> int:
        return 4 * self.writes.count * self.keys


@dataclass(frozen=True)
class _Scores:
    """The nodes from a MatMul to the weights that it becomes."""

    nodes: tuple[ir.Node, ...]
    scale: float = 1.0
    mask: ir.Value | None = None


def attention(layer: Layer) -> Tensor | None:
    """For a MatMul that ends an attention in 16 bits."""
    scores = _weights(layer.node.inputs[0], layer.opset) if layer.dtype in (FLOAT16, BFLOAT16) else None
    if scores is None or len(layer.shape) not in (3, 4):
        return None
    first = replace(layer, node=scores.nodes[0])
    (q, q_scale), (k, k_scale), v = _unscaled(first.input(0)), _unscaled(first.input(1)), layer.input(1)
    *leading, queries, depth = layer.shape
    keys, scale = first.shape[-1], scores.scale * q_scale * k_scale
    if {q.dtype, k.dtype} != {v.dtype} or min(q.rank, k.rank, v.rank) < 2 or q.shape[-1] != depth:
        return None
    if depth % _PACK or depth > _DEEPEST_HEAD or not 0 < scale < inf or first.shape != (*leading, queries, keys):
        return None

    def heads(x: Tensor) -> View:
        return _rows(layer, _four_axes(x.broadcast((*leading, *x.shape[-2:]))))

    shape = (*(*leading, 1)[:2], queries, depth)
    # With the heads of a query side by side, the Transpose and the Reshape that follow cost nothing.
    index = Index.packed(shape, (0, 2, 1, 3))
    y = View(Buffer(layer.names[-1], v.dtype, int(np.prod(shape))), 0, index.steps)
    mask = None if scores.mask is None else _mask(layer, layer.tensor(scores.mask), first.shape)
    names = (*q.layers, *k.layers, *v.layers, *(name for node in scores.nodes for name in source_layers(node)))
    layers = tuple(dict.fromkeys(names + layer.names))
    views = heads(q), heads(k.moved(-1, -2)), heads(v)
    layer.program.steps.append(Attention(layers, shape[0], shape[1], queries, keys, depth, scale, *views, mask, y))
    return Tensor(shape, v.dtype, Load(y.buffer, index)).reshaped(layer.shape)


def _maker(value: ir.Value | None) -> ir.Node | None:
    """The node that gives a tensor which only one other reads."""
    node = value.producer() if value and len(value.uses()) == 1 and not value.is_graph_output() else None
    return node if node is not None and not node.domain else None


def _weights(value: ir.Value | None, opset: int) -> _Scores | None:
    node = _maker(value)
    if node is None or node.op_type not in ("Cast", "Softmax"):
        return None
    if node.op_type == "Cast":
        dtype = node.outputs[0].dtype
        found = _weights(node.inputs[0], opset) if dtype and dtype.is_floating_point() else None
    else:
        last = len(static_shape(node.outputs[0]) or ()) - 1
        is_last = node.attributes.get_int("axis", -1 if opset >= 13 else 1) in (-1, last)
        found = _scores(node.inputs[0]) if is_last else None
    return found and replace(found, nodes=(*found.nodes, node))


def _scores(value: ir.Value | None) -> _Scores | None:
    node = _maker(value)
    if node is None or node.op_type not in ("MatMul", "Cast", "Add", "Mul", "Div"):
        return None
    if node.op_type == "MatMul":
        return _Scores((node,))
    for own in (0, 1) if node.op_type in ("Add", "Mul") else (0,):
        source, other = node.inputs[own], node.inputs[-1 - own]
        found = _scores(source)
        if found is None or source is None or static_shape(source) != static_shape(node.outputs[0]):
            continue
        found, factor = replace(found, nodes=(*found.nodes, node)), constant_of(other)
        if node.op_type == "Cast":
            return found if node.outputs[0].dtype and node.outputs[0].dtype.is_floating_point() else None
        if found.mask is None and node.op_type == "Add":
            return replace(found, mask=other)
        if found.mask is None and factor is not None and factor.size == 1 and factor.item():
            return replace(found, scale=found.scale * float(factor.item()) ** (-1 if node.op_type == "Div" else 1))
    return None


def _unscaled(x: Tensor) -> tuple[Tensor, float]:
    """Exporters also scale the queries and the keys themselves."""
    element = x.element
    if isinstance(element, Apply) and element.function in ("mul", "div"):
        inner, factor = element.arguments
        if isinstance(factor, Number) and factor.value:
            return replace(x, element=inner), factor.value ** (-1 if element.function == "div" else 1)
    return x, 1.0


def _four_axes(x: Tensor) -> Tensor:
    return x if x.rank == 4 else x.with_axis(1)


def _rows(layer: Layer, x: Tensor) -> View:
    view = view_of(x)
    if view and view.steps[-1] == 1 and all(step % _PACK == 0 for step in view.steps[:-1]):
        return view
    return View(layer.program.packed(layer.claimed(x)), 0, Index.packed(x.shape).steps)


def _mask(layer: Layer, mask: Tensor, shape: Shape) -> View:
    """In float32, with each row once."""
    mask = replace(mask.broadcast(np.broadcast_shapes(mask.shape, (1,) * (len(shape) - 1) + shape[-1:])), dtype=FLOAT32)
    held = Tensor(mask.shape, FLOAT32, Load(buffer := layer.program.packed(mask), Index.packed(mask.shape)))
    load = _four_axes(held.broadcast(shape)).element
    assert isinstance(load, Load)
    return View(buffer, 0, load.index.steps)
