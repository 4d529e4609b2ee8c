"""Lowering a network whose inputs have ranges of sizes.

Symbolic inference gives each tensor a shape of extents, and the usual rules lower the layers with those. The network's
own arithmetic on shapes is not lowered: what it gives is a constant, or an expression of the sizes.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from workbench.compiler.ir.dimensions import Shape, Sizes
from workbench.compiler.ir.expressions import DType, Expression, call, kind_for, number
from workbench.compiler.ir.tensor import Tensor, positions
from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, name_of, static_shape
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.ranges import SizeRange
from workbench.network.shapes.extents import is_open
from workbench.network.shapes.inference import infer_shapes
from workbench.network.shapes.size_values import are_whole_numbers, is_constant
from workbench.network.shapes.symbolic import SymbolicShapes, infer_extents, ranged_inputs
from workbench.network.tensors import Array

_SHAPE, _VALUES, _CONDITIONS = "workbench.extents", "workbench.size_values", "workbench.size_conditions"


def known_shape(value: ir.Value) -> Shape | None:
    """With extents where it has ranges."""
    shape: Shape | None = value.meta.get(_SHAPE)
    return static_shape(value) if shape is None else shape


def size_values(value: ir.Value | None) -> Array | None:
    """The elements of a small tensor of whole numbers that follows from the sizes alone."""
    return None if value is None else value.meta.get(_VALUES)


def follows_sizes(node: ir.Node) -> bool:
    """Whether its result has a range, or it reads a size that has one."""
    return is_open(*known_shape(node.outputs[0]) or ()) or any(size_values(each) is not None for each in node.inputs)


def settle_extents(model: ir.Model, prepare: Callable[[ir.Model], None]) -> SymbolicShapes | None:
    """Prepares the network, and notes each tensor's extents on it. None if it has no ranges."""
    while True:
        prepare(model)
        if (inputs := ranged_inputs(model)) is None:
            return None
        found = infer_extents(model, inputs, model.graph.meta.get(_CONDITIONS, ()))
        # What is folded holds only under these, and the layers that called for them may go with it.
        model.graph.meta[_CONDITIONS] = found.space.conditions
        if not _fold_what_is_fixed(model, found):
            break
        infer_shapes(model)
        fold_constants(model)
    for value, shape in found.shapes.items():
        value.meta[_SHAPE] = shape
    for value, elements in found.values.items():
        if are_whole_numbers(elements) and not is_constant(elements):
            value.meta[_VALUES] = elements
    return found


def _fold_what_is_fixed(model: ir.Model, found: SymbolicShapes) -> bool:
    """Such as the depth of a head, from the shape of its queries. Returns whether anything was new."""
    editor, is_new = GraphEditor(model.graph), False
    for node in list(model.graph):
        for value in node.outputs:
            if (shape := found.shapes.get(value)) is not None and not is_open(*shape) and static_shape(value) is None:
                value.shape, is_new = ir.Shape(shape), True
        result = node.outputs[0]
        elements = found.values.get(result)
        if elements is None or not is_constant(elements) or constant_of(result) is not None:
            continue
        if result.dtype is not None and result.uses() and not result.is_graph_output():
            array = np.array(elements.tolist(), result.dtype.numpy()).reshape(elements.shape)
            result.replace_all_uses_with(editor.weight(name_of(result), array))
            model.graph.remove(node, safe=True)
            is_new = True
    return is_new


def sizes_of(model: ir.Model, found: SymbolicShapes) -> Sizes:
    numbers = {each.name: number for number, each in enumerate(found.space.ranges)}
    shapes = (ranged_inputs(model) or {}).values()
    axes = (tuple(numbers[size.name] if isinstance(size, SizeRange) else None for size in shape) for shape in shapes)
    return Sizes(found.space, tuple(axes))


def tensor_of_sizes(elements: Array, dtype: DType) -> Tensor:
    """For a layer that computes with them, as one that divides by a length does."""
    places, (*others, last) = positions(elements.shape).element, [number(x, kind_for(dtype)) for x in elements.flat]
    element: Expression = last
    for place, size in enumerate(others):
        element = call("where", call("equal", places, place), size, element)
    return Tensor(elements.shape, dtype, element)
