"""Symbolic shape inference: the shape of every tensor as extents, for a network whose inputs have ranges.

    x: [1, 3, height=224:1024, 64]  ->  Conv, stride 2  ->  [1, 8, (height + 1) // 2, 32]

It also finds the sizes that the network takes at all. Where a layer needs two extents to be equal, or one to be large
enough, the `SizeSpace` is narrowed to the sizes at which that holds, and the walk starts again in the narrower space.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from workbench.network.graph import (
    constant_of,
    name_of,
    outer_operands,
    shape_of,
    static_shape,
    subgraphs_of,
    tensor_info,
)
from workbench.network.ranges import SizeRange, range_of
from workbench.network.shapes.extents import Extent, OpenSize, is_open
from workbench.network.shapes.open_layer import Narrowed, OpenLayer, Shape, UnknownShape, require_at_most
from workbench.network.shapes.size_rules import RULES
from workbench.network.shapes.size_space import Condition, NoSizes, SizeSpace
from workbench.network.shapes.size_values import MOST_VALUES, is_constant, objects, values_of
from workbench.network.tensors import Array

# For each input, a size or a range for each axis.
InputShapes = Mapping[ir.Value, Sequence[int | SizeRange]]
_MOST_CONDITIONS = 200
_ONNX_ERRORS = onnx.shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError


@dataclass
class SymbolicShapes:
    space: SizeSpace
    shapes: dict[ir.Value, Shape] = field(default_factory=dict)
    # The elements of the small tensors that follow from sizes and constants.
    values: dict[ir.Value, Array] = field(default_factory=dict)
    # The layers whose shapes cannot be followed over the ranges, each with the reason.
    refusals: dict[ir.Node, str] = field(default_factory=dict)


def ranged_inputs(model: ir.Model) -> InputShapes | None:
    """None unless some input has a range, and every other size is fixed."""
    declared = {value: shape_of(value) for value in model.graph.inputs}
    shapes = {
        value: [range_of(size) or size for size in shape] for value, shape in declared.items() if shape is not None
    }
    sizes = [size for shape in shapes.values() for size in shape]
    if len(shapes) < len(declared) or {type(size) for size in sizes} - {int} != {SizeRange}:
        return None
    return {value: [size for size in shape if isinstance(size, int | SizeRange)] for value, shape in shapes.items()}


def infer_extents(
    model: ir.Model, inputs: InputShapes, conditions: Sequence[Condition] = (), *, allows_one_size: bool = False
) -> SymbolicShapes:
    """`conditions` are known already. A layer that would narrow a range to one size is refused, unless allowed."""
    ranges = {size.name: size for shape in inputs.values() for size in shape if isinstance(size, SizeRange)}
    space, refusals = SizeSpace(list(ranges.values()), conditions), dict[ir.Node, str]()
    while True:
        found, sizes = SymbolicShapes(space, refusals=dict(refusals)), dict(zip(ranges, space.sizes, strict=True))
        for value, shape in inputs.items():
            found.shapes[value] = tuple(sizes[size.name] if isinstance(size, SizeRange) else size for size in shape)
        for node in model.graph:
            try:
                _visit(found, node, model.opset_imports.get("", 1))
            except Narrowed as narrowing:
                try:
                    space = _narrowed(space, narrowing.condition, allows_one_size)
                    break
                except OpenSize as error:
                    refusals[node] = found.refusals[node] = str(error)
        else:
            return found


def at_usual_sizes(model: ir.Model) -> ir.Model | None:
    """A copy with the same layers, whose tensors have the shapes of one sample at that size. None if no size varies."""
    tensors = list(map(tensor_info, model.graph.inputs))
    if not any(each.varying_axes for each in tensors) or not all(each.trials for each in tensors):
        return None
    copy = model.clone()
    found = infer_extents(copy, {value: x.sized() for value, x in zip(copy.graph.inputs, tensors, strict=True)})
    for value, shape in found.shapes.items():
        value.shape = ir.Shape(shape)
    return copy


def _narrowed(space: SizeSpace, condition: Condition, allows_one_size: bool) -> SizeSpace:
    if len(space.conditions) >= _MOST_CONDITIONS:
        raise OpenSize(f"The layers up to it put over {_MOST_CONDITIONS} conditions on the sizes.")
    try:
        narrower = space.narrowed(condition)
    except NoSizes as error:
        raise OpenSize("Its inputs do not fit together at any size of the ranges.") from error
    for each, size in zip(space.ranges, narrower.sizes, strict=True):
        if not is_open(size) and not allows_one_size:
            raise OpenSize(
                f"It fits only where {each.name} is {size}. Fix that size, or export it with that axis open."
            )
    return narrower


def _visit(found: SymbolicShapes, node: ir.Node, opset: int) -> None:
    operands = outer_operands(node)
    for value in (value for value in operands if value not in found.shapes):
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            found.shapes[value] = tuple(tensor.shape.numpy())
            if tensor.size <= MOST_VALUES and (array := tensor.numpy()).dtype.kind in "biuf":
                found.values[value] = objects(array.ravel().tolist(), array.shape)
    if node in found.refusals or node.op_type == "Constant" or not all(value in found.shapes for value in operands):
        return
    layer, declared = OpenLayer(node, opset, found.shapes, found.values), list(map(static_shape, node.outputs))
    is_ranged = any(
        is_open(*found.shapes[value]) or (value in found.values and not is_constant(found.values[value]))
        for value in operands
    )
    try:
        if None not in declared and not is_ranged:
            shapes = declared
        elif node.domain or subgraphs_of(node):
            raise OpenSize(f"{node.op_type} takes only tensors of fixed sizes.") if is_ranged else UnknownShape
        else:
            shapes = list(RULES.get(node.op_type, lambda _: None)(layer) or _handed_on(layer))
        for size in (size for shape in shapes for size in shape or ()):
            require_at_most(0, size)
    except UnknownShape:
        return
    except (OpenSize, ValueError, IndexError, ZeroDivisionError, TypeError) as error:
        if is_ranged:
            found.refusals[node] = (
                str(error) if isinstance(error, OpenSize) else "Its inputs' sizes do not fit together."
            )
        return
    found.shapes |= {value: shape for value, shape in zip(node.outputs, shapes, strict=False) if shape is not None}
    with suppress(UnknownShape, ValueError, IndexError):
        if not node.domain and shapes[0] is not None and (values := values_of(layer, shapes[0])) is not None:
            found.values[node.outputs[0]] = values


def _handed_on(layer: OpenLayer) -> list[Shape | None]:
    """By ONNX's inference, which is given a name for each extent."""
    node, names, types, data = layer.node, dict[int, str](), {}, {}
    for value in filter(None, node.inputs):
        if value.dtype is None:
            raise UnknownShape
        sizes = [
            names.setdefault(n, f"extent{len(names)}") if isinstance(n, Extent) else n for n in layer.shapes[value]
        ]
        types[name_of(value)] = onnx.helper.make_tensor_type_proto(value.dtype, sizes)
        if (known := layer.known.get(value)) is not None and is_constant(known):
            array = constant_of(value)
            array = np.array(known.tolist(), value.dtype.numpy()).reshape(known.shape) if array is None else array
            data[name_of(value)] = ir.serde.serialize_tensor(ir.tensor(array))
    try:
        schema, opsets = onnx.defs.get_schema(node.op_type, layer.opset), [onnx.helper.make_opsetid("", layer.opset)]
        kinds = onnx.shape_inference.infer_node_outputs(
            schema, ir.serde.serialize_node(node), types, data, None, opsets
        )
    except _ONNX_ERRORS as error:
        raise UnknownShape from error
    extents, shapes = {name: extent for extent, name in names.items()}, list[Shape | None]()
    for value in node.outputs:
        kind = kinds.get(name_of(value))
        axes = kind.tensor_type.shape.dim if kind is not None and kind.tensor_type.HasField("shape") else None
        found = [each.dim_value if each.HasField("dim_value") else extents.get(each.dim_param) for each in axes or ()]
        shapes.append(None if axes is None or None in found else tuple(each for each in found if each is not None))
    return shapes
