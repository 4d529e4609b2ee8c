"""Cutting channels out of a network's weights, and out of the sizes that are written into it."""

from collections import defaultdict

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from workbench.network.editor import GraphEditor
from workbench.network.graph import operand
from workbench.network.tensors import Array
from workbench.training.module.weights import replace_operand
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.trace import Trace


def cut_channels(model: ir.Model, channels: ChannelGraph, trace: Trace, is_kept: Array) -> None:
    """In place. `is_kept` has an entry for each channel's number."""
    editor = GraphEditor(model.graph)
    changed: dict[ir.Node, dict[int, Array]] = defaultdict(dict)

    def current(node: ir.Node, position: int) -> Array:
        value = node.inputs[position]
        assert value is not None
        return changed[node].get(position, trace.array(value))

    for node, position, (axis, numbers) in channels.weights:
        if not is_kept[numbers].all():
            changed[node][position] = current(node, position).compress(is_kept[numbers], axis)
    for node, position, (place, numbers) in channels.sizes:
        if not is_kept[numbers].all():
            sizes = current(node, position).copy()
            sizes[place] = is_kept[numbers].sum()
            changed[node][position] = sizes

    counts = {value: int(is_kept[each.numbers].sum()) for value, each in channels.tensors.items()}
    counts = {value: count for value, count in counts.items() if count < len(channels.tensors[value].numbers)}
    for node in model.graph:
        if (read := operand(node, 0)) not in counts:
            continue
        assert read is not None
        if node.op_type.startswith("Conv") and node not in channels.readers:
            node.attributes["group"] = ir.AttrInt64("group", counts[read])
        axis, rank = channels.tensors[read].axis, len(trace.shapes[read])
        if node.op_type == "Split" and node.attributes.get_int("axis", 0) % rank == axis:
            _split_into(editor, node, [int(is_kept[channels.tensors[v].numbers].sum()) for v in node.outputs], model)
    for node, operands in changed.items():
        for position, array in operands.items():
            replace_operand(editor, node, position, array)
    for value, count in counts.items():
        if value.shape is not None:
            axis = channels.tensors[value].axis
            value.shape = ir.Shape([count if at == axis else size for at, size in enumerate(value.shape)])
    RemoveUnusedNodesPass()(model)


def _split_into(editor: GraphEditor, node: ir.Node, sizes: list[int], model: ir.Model) -> None:
    if model.opset_imports[""] < 13:
        node.attributes["split"] = ir.AttrInt64s("split", sizes)
        return
    node.attributes.pop("num_outputs", None)
    node.resize_inputs(2)
    node.replace_input_with(1, editor.weight(f"{node.name}.sizes", np.array(sizes, np.int64)))
