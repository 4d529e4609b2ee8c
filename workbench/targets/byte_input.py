"""Putting the normalization and the layout of pictures inside an engine, for every target alike.

    image: float32 [N, 3, H, W]    ->    image: uint8 [N, H, W, 3], Cast, Transpose, Slice (for BGR), Mul, Add

It is done after the precision is written, so the new layers stay in float32, and the calibration and the rounding are
those of the engine that takes floats. The compiler inlines them all into the first change of layout or quantization.
The Cast comes first because TensorRT takes uint8 nowhere else, and the Transpose next because ONNX Runtime is slow to
broadcast along a last axis of 3.

A CPU's vectors cannot run along such an axis either. So `by_rows` normalizes before the Transpose, with constants that
are repeated for a whole row of pixels. That makes quantizing a picture several times as fast on `c`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from workbench.data.byte_input import ByteInput
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    MIXES_ROWS,
    is_pinned,
    note_trial_shapes,
    pin_shape,
    signature_of,
    source_layers,
    tensor_info,
)
from workbench.network.tensors import Array
from workbench.precision.retype import derived_node

# In the folder of an engine that takes bytes.
BYTE_INPUT_FILE = "byte_input.json"


def take_bytes(model: ir.Model, byte_input: ByteInput, *, by_rows: bool = False) -> None:
    """The input keeps its name. The new layers count as work of the first layer that reads it."""
    graph, editor, name = model.graph, GraphEditor(model.graph), byte_input.name
    place, opset = [value.name for value in graph.inputs].index(name), graph.opset_imports[""]
    own = graph.inputs[place]
    assert own.shape is not None and own.dtype is not None
    if not signature_of(model).is_batched:  # The new first axis could have the size of an output's.
        model.metadata_props[MIXES_ROWS] = "1"
    reader = next((node for node in graph if own in node.inputs), None)
    layers, rank, nodes = source_layers(reader) if reader else (), len(own.shape), list[ir.Node]()
    pixels = ir.val(name, ir.DataType.UINT8, ir.Shape(byte_input.axes_of_bytes(list(own.shape), 1)))
    taken = byte_input.engine_input(tensor_info(own))
    note_trial_shapes(pixels, taken.trials, taken.limits)
    if is_pinned(own):
        pin_shape(pixels, taken.shape or ())

    def add(op: str, *constants: Array, dtype: ir.DataType = ir.DataType.FLOAT, **attributes: Any) -> None:
        source = nodes[-1].outputs[0] if nodes else pixels
        operands = [source, *(editor.weight(f"{name}.{op}", x) for x in constants)]
        shape = own.shape if op in ("Squeeze", "Transpose") else source.shape
        nodes.append(derived_node(editor, op, f"{name}.{op}", operands, layers, shape, dtype, **attributes))

    def normalize(shaped: Callable[[Array], Array]) -> None:
        for op, numbers, neutral in (("Mul", byte_input.scales, 1), ("Add", byte_input.offsets, 0)):
            if (numbers != neutral).any():
                add(op, np.asarray(shaped(numbers) if len(set(numbers)) > 1 else numbers[0], np.float32))

    add("Cast", to=ir.DataType.FLOAT)
    width = byte_input.axes_of_bytes(list(own.shape), 1)[-2]
    row = (width, 1) if by_rows and isinstance(width, int) and not byte_input.is_reversed else ()
    if row:
        normalize(lambda numbers: np.tile(numbers, row))
    if not byte_input.has_channel_axis:
        add("Squeeze", *[np.array([rank])] * (opset >= 13), axes=None if opset >= 13 else [rank])
    elif byte_input.channels_first:
        add("Transpose", perm=[*range(rank - 3), rank - 1, rank - 3, rank - 2])
    is_first = byte_input.has_channel_axis and byte_input.channels_first
    if byte_input.is_reversed:
        axis = rank - 3 if is_first else rank - 1
        if opset >= 10:  # The first in which a Slice can step backwards.
            add("Slice", *np.array([[-1], [-4], [axis], [-1]]))
        else:
            add("Gather", np.array([2, 1, 0]), axis=axis)
    if not row:
        normalize(lambda numbers: numbers[:, None, None] if is_first else numbers)
    if own.dtype != ir.DataType.FLOAT:
        add("Cast", to=own.dtype, dtype=own.dtype)

    ir.convenience.replace_all_uses_with(own, nodes[-1].outputs[0], replace_graph_outputs=True)
    graph.inputs[place] = pixels
    if len(graph):
        graph.insert_before(graph[0], nodes)
    else:
        graph.extend(nodes)


def write_byte_input(folder: Path, byte_input: ByteInput) -> None:
    (folder / BYTE_INPUT_FILE).write_text(byte_input.model_dump_json(), encoding="utf-8")


def read_byte_input(folder: Path) -> ByteInput | None:
    """None for an engine that takes the network's own input."""
    path = folder / BYTE_INPUT_FILE
    return ByteInput.model_validate_json(path.read_bytes()) if path.is_file() else None
