"""Inferring the shape of every tensor, and changing those of the inputs.

ONNX's inference keeps any shape that a graph already declares, even a wrong one, and stops at an operator that it does
not know. So the functions here differ in how far they trust what was declared: `infer_shapes` fills in gaps,
`reinfer_shapes` starts again after an edit, and `infer_from_file` checks a file's shapes against its own.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from workbench.base import limits
from workbench.base.errors import InputError, unknown_name
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    constant_of,
    is_pinned,
    name_of,
    note_open_axes,
    note_trial_shapes,
    operand,
    pin_shape,
    shape_of,
    static_shape,
    tensor_info,
)
from workbench.network.operators import MATLAB_AFFINE_LAYERS, is_runtime_operator
from workbench.network.opsets import schema_of
from workbench.network.ranges import range_of
from workbench.network.shapes.onnx_inference import run_inference
from workbench.network.shapes.size_limits import check_size_limits
from workbench.network.tensors import Dimension, TensorInfo, shape_text

# It would warn of each weight that inference is not sent.
logging.getLogger("onnx_ir").setLevel(logging.ERROR)

_STAND_INS = {
    ("com.microsoft", "FusedConv"): "Conv",
    ("com.microsoft", "FusedGemm"): "Gemm",
    **dict.fromkeys(MATLAB_AFFINE_LAYERS, "Clip"),
    **{("", op): "Clip" for op in ("Affine", "Scale", "ImageScaler", "ScaledTanh", "ParametricSoftplus")},
}
_DATA_DEPENDENT = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}


def infer_shapes(model: ir.Model) -> None:
    """Fill in the shapes and types that follow from the inputs. Others are left as they are.

    Raises an InputError if that shows a tensor or a loop to be past its limit.
    """
    # ONNX stops at a layer that it does not know, so those that we know pose as one of the same shape.
    posing = {node: kind for node in model.graph.all_nodes() if (kind := (node.domain, node.op_type)) in _STAND_INS}
    for node, kind in posing.items():
        node.domain, node.op_type = "", _STAND_INS[kind]
    try:
        run_inference(model)
    finally:
        for node, kind in posing.items():
            node.domain, node.op_type = kind
    check_size_limits(model.graph)


def reinfer_shapes(model: ir.Model, *, keep_declared: bool) -> None:
    """Infer again after an edit, which what was known before may contradict.

    With `keep_declared`, a size that inference cannot find stays as it was.
    """
    before = {value: shape_of(value) for node in model.graph.all_nodes() for value in node.outputs}
    for value in before:
        producer = value.producer()
        # What the file declares of an unknown layer's result is all that can be known of it.
        is_known = producer is None or not producer.domain or producer.op_identifier() in model.functions
        if not keep_declared or is_known or (producer is not None and is_runtime_operator(producer)):
            value.shape = None
    infer_shapes(model)
    for value, old in before.items():
        new = shape_of(value)
        if keep_declared and old is not None and (new is None or len(new) == len(old)):
            value.shape = ir.Shape([_better(*pair) for pair in zip(new or old, old, strict=True)])
    # A new layer may follow such a size.
    if keep_declared and any(old is None and static_shape(value) is None for value, old in before.items()):
        infer_shapes(model)


def infer_from_file(model: ir.Model) -> None:
    """Infer for a network that has just been read, whose file may declare shapes that no longer hold.

    That happens when an input is changed by hand. If inference contradicts any declared shape, none is trusted.
    """
    results = (value for node in model.graph.all_nodes() for value in node.outputs)
    declared = {value: shape for value in results if (shape := shape_of(value)) is not None}
    forget_declared_shapes(model)
    infer_shapes(model)
    names = {size for value in model.graph.inputs for size in shape_of(value) or () if isinstance(size, str)}
    inner = {value for graph in model.graph.subgraphs() for node in graph for value in node.outputs}
    is_stale = any(_contradicts(shape_of(value), old, names) for value, old in declared.items() if value not in inner)
    has_more = False
    for value, old in declared.items():
        new = shape_of(value)
        if is_stale:
            if new == old or not value.is_graph_output() or (new is not None and len(new) != len(old)):
                continue
            old = tuple(size if isinstance(size, str) else None for size in old)
        sizes = old if new is None or len(new) != len(old) else tuple(map(_as_declared, new, old))
        value.shape = ir.Shape(sizes)
        has_more |= sizes != new and bool(value.uses())
    if has_more:
        infer_shapes(model)


def forget_declared_shapes(model: ir.Model) -> None:
    """Keep only the shapes of the inputs, and those that nothing could infer."""
    for node in model.graph.all_nodes():
        for value in node.outputs if schema_of(node, model) or node.op_identifier() in model.functions else ():
            value.shape = None


def _contradicts(inferred: Sequence[Dimension] | None, declared: Sequence[Dimension], open_names: set[str]) -> bool:
    if inferred is None:
        return False
    return len(inferred) != len(declared) or any(
        isinstance(old, int) and new != old and (isinstance(new, int) or new in open_names)
        for new, old in zip(inferred, declared, strict=True)
    )


def _as_declared(inferred: Dimension, declared: Dimension) -> Dimension:
    return inferred if isinstance(inferred, int) or declared is None else declared


def fix_batch(model: ir.Model, batch: int, *, keeps_ranges: bool = False) -> None:
    """Set the first dimension of each input that leaves it open, and any other open one to its usual size.

    With `keeps_ranges`, ranges and the other open dimensions stay as they are.
    """
    tensors = {value: tensor_info(value) for value in model.graph.inputs}
    _fix_open_sizes(
        model, {value: x.at_batch(batch) if keeps_ranges else x.sized(batch) for value, x in tensors.items()}
    )


def sized_outputs(declared: Sequence[TensorInfo], folded: ir.Model) -> tuple[TensorInfo, ...]:
    """With the sizes that show once the batch is fixed and shape arithmetic is folded.

    An open first axis is declared as the batch. After a layer that picks values, it may count those instead.
    """
    picks = any(node.op_type in _DATA_DEPENDENT for node in folded.graph.all_nodes())
    outputs = []
    for tensor, value in zip(declared, folded.graph.outputs, strict=False):  # Those of the state come last.
        found = shape_of(value)
        if found is not None and tensor.shape is not None and len(found) == len(tensor.shape):
            sizes = [new if isinstance(new, int) else old for new, old in zip(found, tensor.shape, strict=True)]
            found = (*found[:1], *sizes[1:]) if picks else tuple(sizes)
        outputs.append(tensor if found is None else tensor.changed(shape=found))
    return tuple(outputs)


def set_input_shape(model: ir.Model, name: str, shape: Sequence[int | str]) -> bool:
    """Fix, free or change an input's dimensions. Returns whether that overrode a size that the network had fixed."""
    inputs = {name_of(value): value for value in model.graph.inputs}
    if name not in inputs:
        raise unknown_name("input", name, inputs)
    note_open_axes(inputs[name])
    own = tensor_info(inputs[name]).shape
    if own is not None and len(own) != len(shape):
        raise InputError(
            f"The shape {shape_text(shape)} does not fit input '{name}', which is {shape_text(own)}.",
            "Give as many dimensions.",
        )
    shape = _with_named_ranges(model, inputs[name], shape)
    for value in inputs.values():
        note_trial_shapes(value, ())
    if own is None or all(old == new for old, new in zip(own, shape, strict=True) if isinstance(old, int)):
        _fix_open_sizes(model, {inputs[name]: shape})
        if any(map(range_of, (*shape, *(own or ())))):  # So that the tensors that have a range show it.
            reinfer_shapes(model, keep_declared=True)
        return False
    if isinstance(own[0], int) and own[0] != shape[0]:
        _free_batch_in_reshapes(model, own[0])
    inputs[name].shape = ir.Shape(shape)
    reinfer_shapes(model, keep_declared=False)
    return True


def _with_named_ranges(model: ir.Model, value: ir.Value, shape: Sequence[int | str]) -> Sequence[int | str]:
    """A range takes the name that the network gives its axis. Other inputs' axes of that name take the range too."""
    own, named = shape_of(value) or (None,) * len(shape), list(shape)
    for axis, (old, new) in enumerate(zip(own, shape, strict=True)):
        if (wanted := range_of(new)) is None:
            continue
        is_shared = isinstance(old, str) and not is_anonymous(old) and own.count(old) == 1
        name = known.name if (known := range_of(old)) else str(old) if is_shared else f"{name_of(value)}_{axis}"
        wanted = replace(wanted, name=wanted.name or re.sub(r"^(?=\d)|^$|\W+", "_", name, flags=re.ASCII))
        named[axis] = str(wanted)
        for other in (each for each in model.graph.inputs if each is not value and not is_pinned(each)):
            sizes = shape_of(other) or ()
            follows = [
                (is_shared and size == old) or getattr(range_of(size), "name", "") == wanted.name for size in sizes
            ]
            if any(follows):
                note_open_axes(other)
                other.shape = ir.Shape(
                    [named[axis] if does else size for size, does in zip(sizes, follows, strict=True)]
                )
    # So do the sizes that are fixed beside a range, or the inputs would no longer agree on their batch.
    fixed = {old: new for old, new in zip(own, named, strict=True) if isinstance(new, int) and own.count(old) == 1}
    for other in (each for each in model.graph.inputs if each is not value and not is_pinned(each)):
        sizes = shape_of(other) or ()
        if set(filter(range_of, sizes)) & set(named):
            other.shape = ir.Shape([fixed.get(size, size) if isinstance(size, str) else size for size in sizes])
    ranges = set(filter(None, map(range_of, named)))
    if len(ranges) > len({each.name for each in ranges}):
        raise InputError(f"The shape {shape_text(named)} has two ranges of one name.", "Give each its own name.")
    others = (size for each in model.graph.inputs if each is not value for size in shape_of(each) or ())
    limits.RANGES.check(len(ranges | set(filter(None, map(range_of, others)))), "The inputs would have")
    return named


def is_anonymous(size: Dimension) -> bool:
    """Whether it is unknown, with no name or with one that inference gave it."""
    return size is None or (isinstance(size, str) and size.startswith("unk__"))


def _better(inferred: Dimension, declared: Dimension) -> Dimension:
    return declared if is_anonymous(inferred) and declared is not None else inferred


def _fix_open_sizes(model: ir.Model, shapes: Mapping[ir.Value, Sequence[Dimension]]) -> None:
    sizes: dict[str, Dimension] = {}
    for value, shape in shapes.items():
        own = shape_of(value) or ()
        for old, new in zip(own, shape, strict=False):
            if isinstance(old, str) and (isinstance(new, int) or (range_of(new) and own.count(old) == 1)):
                sizes[old] = new
        if is_pinned(value):
            pin_shape(value, shape)
        else:
            value.shape = ir.Shape(shape)
    infer_shapes(model)
    # Past a layer that inference cannot see through, a dimension's name is all there is to go by.
    for value in (output for node in model.graph for output in node.outputs):
        if (now := shape_of(value)) is not None:
            value.shape = ir.Shape([sizes.get(size, size) if isinstance(size, str) else size for size in now])


def _free_batch_in_reshapes(model: ir.Model, batch: int) -> None:
    """Exporters write the batch size of their example into each Reshape. A 0 there copies the input's instead."""
    editor = GraphEditor(model.graph)
    for node in model.graph:
        data, target = operand(node, 0), constant_of(operand(node, 1)) if node.op_type == "Reshape" else None
        if data is None or target is None or not target.size or constant_of(data) is not None or (target == 0).any():
            continue
        if target[0] == batch and (shape_of(data) or (None,))[0] == batch:
            target = target.copy()
            target[0] = 0
            node.attributes.pop("allowzero", None)
            node.replace_input_with(1, editor.weight(f"{node.name}.shape", target))
