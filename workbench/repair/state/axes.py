"""What the axes of a tied tensor mean: which one counts the streams, and along which one a cache grows."""

import re

import onnx_ir as ir

from workbench.base.errors import InputError, unknown_name
from workbench.network.graph import constant_of, name_of, shape_of, tensor_info
from workbench.network.state import Tie
from workbench.network.tensors import Dimension, shape_text

# These take a past and give the present themselves, as batch × heads × positions × features.
_ATTENTION, _POSITIONS = ("Attention", "GroupQueryAttention", "MultiHeadAttention"), 2
_RECURRENT = "LSTM", "GRU", "RNN"
_SELECTING = "Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"


def ends_of(graph: ir.Graph, tie: Tie) -> tuple[ir.Value, ir.Value]:
    """The output and the input. Raises an InputError unless the one can feed the other."""
    inputs, outputs = ({name_of(value): value for value in side} for side in (graph.inputs, graph.outputs))
    if tie.output not in outputs and tie.output in inputs and tie.input in outputs:
        raise InputError(f"'{tie.output}' is an input.", f"Give the output first, as in {tie.input}={tie.output}.")
    for kind, name, known in (("output", tie.output, outputs), ("input", tie.input, inputs)):
        if name not in known:
            raise unknown_name(kind, name, known)
    if inputs[tie.input].is_graph_output() or outputs[tie.output].is_graph_input():
        name = tie.input if inputs[tie.input].is_graph_output() else tie.output
        raise InputError(f"'{name}' is both an input and an output.", "Cut the network to its other outputs first.")
    if reason := misfit(outputs[tie.output], inputs[tie.input]):
        raise InputError(f"'{tie.output}' cannot feed '{tie.input}'. {reason}", "Tie tensors of one type and shape.")
    return outputs[tie.output], inputs[tie.input]


def misfit(output: ir.Value, given: ir.Value) -> str:
    """Why the one cannot feed the other, as far as their declarations show. Empty if it may."""
    new, old = tensor_info(output), tensor_info(given)
    if "object" in (new.dtype, old.dtype):
        return "State has to be a tensor of numbers."
    if new.dtype != old.dtype:
        return f"The output is {new.dtype}, and the input {old.dtype}."
    if new.shape is None or old.shape is None:
        return ""
    sizes = zip(new.shape, old.shape, strict=False)
    if len(new.shape) != len(old.shape) or any(type(a) is type(b) is int and a != b for a, b in sizes):
        hint = " A cache that grows needs its length left open." * (appending(output, given) is not None)
        return f"The output is {shape_text(new.shape)}, and the input {shape_text(old.shape)}.{hint}"
    return ""


def source_of(value: ir.Value) -> ir.Value:
    """What it is a plain copy of. Exporters also join the past to a cache's empty beginning."""
    while (node := value.producer()) is not None and node.op_type in ("Identity", "Concat") and not node.domain:
        if len(parts := _filled_operands(node)) != 1:
            break
        value = parts[0]
    return value


def appending(output: ir.Value, given: ir.Value) -> tuple[int, ir.Value] | None:
    """If the output is the input with something joined to its end: the axis, and what is joined."""
    node = source_of(output).producer()
    if node is None or node.op_type != "Concat" or not (shape := shape_of(given)):
        return None
    first, *rest = _filled_operands(node)
    is_appended = source_of(first) is given and len(rest) == 1
    return ((node.attributes.get_int("axis") or 0) % len(shape), rest[0]) if is_appended else None


def growing_axis(output: ir.Value, given: ir.Value) -> int | None:
    """None for state of a fixed size."""
    axes, node = _open_axes(shape_of(given) or ()), source_of(output).producer()
    if found := appending(output, given):
        return found[0] if found[0] in axes else None
    if node is not None and node.op_type in _ATTENTION and given in node.inputs:
        return _POSITIONS if _POSITIONS in axes else None
    later = [axis for axis in axes if axis]
    return later[0] if len(later) == 1 and re.search("(?i)past_key|past_value", name_of(given)) else None


def stream_axes(given: ir.Value, growing: int | None, batch: int | None) -> list[int]:
    """The open axis that does not grow, or else those of the batch's size. `batch` is None if that is open."""
    shape = shape_of(given)
    axes = [axis for axis in _open_axes(shape or ()) if axis != growing]
    if shape is None or len(axes) > 1:
        raise InputError(
            f"The state '{given.name}' has no fixed size: its shape is {shape_text(shape)}.",
            f"Set its shape on the Network page, or with `workbench shape PROJECT {given.name}=SIZExSIZE...`.",
        )
    return axes or [axis for axis, size in enumerate(shape) if batch is not None and size == batch]


def recurrent_rows(given: ir.Value) -> Dimension:
    """The batch of the recurrent layer that starts from this state, where that is known."""
    values = [given]
    for value in values:
        for node, operand in value.uses():
            if node.op_type in _RECURRENT and operand > 4 and node.inputs[0] is not None:
                shape = shape_of(node.inputs[0]) or (None, None)
                return shape[0 if node.attributes.get_int("layout") else 1]
            values += node.outputs if node.op_type in _SELECTING and not operand else ()
    return None


def _open_axes(shape: tuple[Dimension, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if not isinstance(size, int)]


def _filled_operands(node: ir.Node) -> list[ir.Value]:
    return [each for each in node.inputs if each is not None and ((x := constant_of(each)) is None or x.size)]
