"""Questions about an `onnx_ir` graph, and the metadata that the workbench keeps in one."""

import json
from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import Any

import onnx_ir as ir

from workbench.network.signature import Signature
from workbench.network.state import State
from workbench.network.tensors import Array, AxisLimits, Dimension, TensorInfo
from workbench.network.traversal import reachable

# Of the local functions that replacements add.
OWN_DOMAIN = "workbench"
# Keys of the metadata that the workbench keeps in a model. Engines' files hold them, so they never change.
MIXES_ROWS = "workbench.mixes_rows"
SETTINGS = "workbench.settings"
STATE = "workbench.state"
INITIAL_STATE = "workbench.initial_state"
_PINNED = "workbench.shape"
_ONCE_OPEN = "workbench.once_open"
_TRIALS = "workbench.trial_shapes"
_LIMITS = "workbench.size_limits"
SOURCES = "workbench.sources"
_NOTES = "workbench.notes"


def source_layers(node: ir.Node) -> tuple[str, ...]:
    """The user's layers that this node does the work of."""
    stored = node.metadata_props.get(SOURCES)
    return tuple(json.loads(stored)) if stored else (node.name or node.op_type,)


def has_source_layers(node: ir.Node) -> bool:
    return SOURCES in node.metadata_props


def set_source_layers(node: ir.Node, layers: Iterable[str]) -> None:
    node.metadata_props[SOURCES] = json.dumps(list(dict.fromkeys(layers)))


def check_metadata(item: ir.Node | ir.Value) -> None:
    """Raise a ValueError unless what the workbench notes in a file's metadata is as it writes it."""
    for key, kinds in (
        (SOURCES, (str,)),
        (_PINNED, (int, str)),
        (_ONCE_OPEN, (int,)),
        (_TRIALS, (int,)),
        (_LIMITS, (int,)),
        (INITIAL_STATE, (float,)),
    ):
        if key in item.metadata_props:
            stored = json.loads(item.metadata_props[key])
            if not isinstance(stored, list) or not all(type(each) in kinds for each in stored):
                raise ValueError(f"'{item.name}' has a faulty {key}")


def notes_of(model: ir.Model) -> tuple[str, ...]:
    """What its reader wants the user to know about a network."""
    return tuple(model.graph.meta.get(_NOTES, ()))


def add_notes(model: ir.Model, notes: Iterable[str]) -> None:
    model.graph.meta[_NOTES] = (*notes_of(model), *notes)


def name_of(item: ir.Value | ir.Node) -> str:
    """Every node and tensor is named at load, which the IR's types cannot know."""
    return item.name or ""


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def subgraphs_of(node: ir.Node) -> list[ir.Graph]:
    return [attribute.value for attribute in node.attributes.values() if attribute.type == ir.AttributeType.GRAPH]


def outer_operands(node: ir.Node) -> list[ir.Value]:
    """Every tensor that a node reads, with those that its subgraphs take from outside."""
    values = [value for value in node.inputs if value is not None]
    for graph in subgraphs_of(node):
        read = (*(value for inner in graph for value in outer_operands(inner)), *graph.outputs)
        made = {*graph.inputs, *graph.initializers.values(), *(value for inner in graph for value in inner.outputs)}
        values += [value for value in read if value not in made]
    return list(dict.fromkeys(values))


def upstream_nodes(ends: Iterable[ir.Value], starts: Container[ir.Value] = ()) -> set[ir.Node]:
    """The nodes that it takes to compute `ends`, if `starts` are given."""
    values = reachable(ends, lambda v: outer_operands(node) if v not in starts and (node := v.producer()) else ())
    return {node for value in values if value not in starts and (node := value.producer())}


def downstream_values(graph: ir.Graph, starts: Iterable[ir.Value]) -> set[ir.Value]:
    """`starts`, and every tensor that is computed from one of them."""
    found = set(starts)
    for node in graph if found else ():
        if not found.isdisjoint(outer_operands(node)):
            found.update(node.outputs)
    return found


def nodes_with_functions(model: ir.Model) -> list[ir.Node]:
    return [*model.graph.all_nodes(), *(node for function in model.functions.values() for node in function.all_nodes())]


def is_random(node: ir.Node) -> bool:
    """Whether it, or a layer in its subgraphs, draws random numbers."""
    if node.op_type == "Dropout" and (training := operand(node, 2)) is not None:
        return (flag := constant_of(training)) is None or bool(flag.any())
    draws = node.op_type.startswith("Random") or node.op_type in ("Bernoulli", "Multinomial")
    return draws or any(is_random(inner) for graph in subgraphs_of(node) for inner in graph)


def fingerprint(model: ir.Model, *, with_sizes: bool = True) -> tuple[object, ...]:
    """Equal for a network and a copy of it, until a layer, a weight or the shape of an input changes in either."""

    def operand_of(value: ir.Value | None) -> object:
        return None if value is None else (value.name, value.const_value)

    def layer_of(node: ir.Node) -> object:
        plain = [
            (each.name, repr(each.value)) for each in node.attributes.values() if each.type != ir.AttributeType.GRAPH
        ]
        return node.op_identifier(), plain, list(map(operand_of, node.inputs)), list(map(name_of, node.outputs))

    inputs = [shape_of(value) for value in model.graph.inputs] if with_sizes else None
    outputs = list(map(operand_of, model.graph.outputs))
    return model.opset_imports.get(""), inputs, outputs, *map(layer_of, model.graph.all_nodes())


def computed_operands(node: ir.Node) -> list[ir.Value]:
    """A node's inputs without its weights."""
    return [value for value in node.inputs if value is not None and ir.convenience.get_const_tensor(value) is None]


def rank_of(value: ir.Value | None) -> int | None:
    return None if value is None or value.shape is None else value.shape.rank()


def constant_of(value: ir.Value | None) -> Array | None:
    """The numbers in a weight or a Constant's output; None for a tensor that is computed."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def static_shape(value: ir.Value) -> tuple[int, ...] | None:
    return value.shape.numpy() if value.shape is not None and value.shape.is_static() else None


def pin_shape(value: ir.Value, shape: Sequence[Dimension]) -> None:
    """Have an input described and fed at this shape, while the graph goes on declaring its own."""
    value.metadata_props[_PINNED] = json.dumps(list(shape))


def unpin_shape(value: ir.Value) -> None:
    """Have the graph declare the shape that an input is fed at."""
    if is_pinned(value):
        value.shape = ir.Shape(json.loads(value.metadata_props.pop(_PINNED)))


def note_open_axes(value: ir.Value) -> None:
    """Before an input is given a shape: samples of other sizes along these axes are still the network's."""
    axes = [axis for axis, size in enumerate(shape_of(value) or ()) if axis and not isinstance(size, int)]
    if axes and _ONCE_OPEN not in value.metadata_props:
        value.metadata_props[_ONCE_OPEN] = json.dumps(axes)


def note_trial_shapes(value: ir.Value, shapes: Sequence[Sequence[int]], limits: Sequence[AxisLimits] = ()) -> None:
    """The `trials` and the `limits` of an input's TensorInfo."""
    for key, rows in ((_TRIALS, shapes), (_LIMITS, limits)):
        value.metadata_props.pop(key, None)
        if shapes and rows:
            value.metadata_props[key] = json.dumps([size for row in rows for size in row])


def trial_shapes(value: ir.Value) -> tuple[tuple[int, ...], ...]:
    shape = shape_of(value) or ()
    return () if all(isinstance(size, int) for size in shape) else _noted_rows(value, _TRIALS, len(shape))


def _noted_rows(value: ir.Value, key: str, length: int) -> tuple[tuple[int, ...], ...]:
    sizes = json.loads(value.metadata_props.get(key, "[]"))
    return () if len(sizes) % length else tuple(tuple(sizes[at : at + length]) for at in range(0, len(sizes), length))


def is_pinned(value: ir.Value) -> bool:
    return _PINNED in value.metadata_props


def shape_of(value: ir.Value) -> tuple[Dimension, ...] | None:
    if value.is_graph_input() and is_pinned(value):
        return tuple(json.loads(value.metadata_props[_PINNED]))
    return None if value.shape is None else tuple(size if isinstance(size, int) else size.value for size in value.shape)


def tensor_info(value: ir.Value) -> TensorInfo:
    shape = shape_of(value)
    if not isinstance(value.type, ir.TensorType) or value.dtype in (None, ir.DataType.UNDEFINED):
        return TensorInfo(name=name_of(value), dtype="object", shape=shape)
    tensor = TensorInfo(name=name_of(value), dtype=_numpy_name(value.type.dtype), shape=shape)
    if _TRIALS not in value.metadata_props or not (trials := trial_shapes(value)):
        return tensor
    limits = tuple(AxisLimits(*row) for row in _noted_rows(value, _LIMITS, len(AxisLimits._fields)))
    return tensor.changed(trials=trials, limits=limits if len(limits) == len(trials[0]) else ())


@cache
def _numpy_name(dtype: ir.DataType) -> str:
    return str(dtype.numpy().name)


def inputs_of(model: ir.Model) -> tuple[TensorInfo, ...]:
    return tuple(tensor_info(value) for value in model.graph.inputs)


def outputs_of(model: ir.Model) -> tuple[TensorInfo, ...]:
    return tuple(tensor_info(value) for value in model.graph.outputs)


def scores_of(graph: ir.Graph) -> ir.Value:
    """The output that gives a network's classes: the first that is a softmax, or else the first."""
    shares = (value for value in graph.outputs if (node := value.producer()) and node.op_type.endswith("Softmax"))
    return next(shares, graph.outputs[0])


def state_of(model: ir.Model) -> State | None:
    return State.model_validate_json(model.metadata_props[STATE]) if STATE in model.metadata_props else None


def sized_state(model: ir.Model) -> State | None:
    """For a network whose batch has been fixed, as its engine describes it."""
    if (state := state_of(model)) is None:
        return None
    shapes = {name_of(value): shape_of(value) or () for value in model.graph.inputs}
    first = next((shapes[each.input][0] for each in state.tensors if state.has_rows or None in each.shape), 1)
    is_batched = state.has_rows and MIXES_ROWS not in model.metadata_props
    return state.at_batch(first if isinstance(first, int) else 1, is_batched=is_batched)


def signature_of(model: ir.Model) -> Signature:
    hidden = state.names if (state := state_of(model)) else set()
    noted = (value for value in model.graph.inputs if _ONCE_OPEN in value.metadata_props)
    return Signature(
        inputs=tuple(tensor for tensor in inputs_of(model) if tensor.name not in hidden),
        outputs=tuple(tensor for tensor in outputs_of(model) if tensor.name not in hidden),
        state=state,
        mixes_rows=MIXES_ROWS in model.metadata_props,
        settings=json.loads(model.metadata_props.get(SETTINGS, "{}")),
        once_open={name_of(value): json.loads(value.metadata_props[_ONCE_OPEN]) for value in noted},
    )


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}
