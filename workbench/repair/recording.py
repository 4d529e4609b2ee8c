"""Inputs and outputs that the user recorded where the network was trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.data.arrays import read_numpy_or_mat
from workbench.network.graph import name_of, signature_of, upstream_nodes
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.reference.interpreter import NodeInterpreter
from workbench.network.reference.stepping import Stepper
from workbench.network.signature import Signature, as_type_of
from workbench.network.tensors import Array, Arrays, TensorInfo, shape_text
from workbench.repair.comparison import compare, unverified
from workbench.repair.edits import RECORDED, Cut, Edit, Evidence, Rename

# Another framework rounds in another order, and MATLAB computes some layers in double.
_TOLERANCE = 1e-4
_HOW = "Save an array named after each input and output, or just `input` and `output`, with a row for each sample."


@dataclass(frozen=True)
class Recording:
    """Each array has a row for each sample."""

    inputs: Arrays
    outputs: Arrays

    @property
    def count(self) -> int:
        return len(next(iter(self.outputs.values())))


def read_recording(path: Path, signature: Signature, edits: Sequence[Edit]) -> Recording:
    """Some of the outputs are enough. Arrays may carry the names from before a Rename."""
    stored = read_numpy_or_mat(path, "")
    for edit in edits:
        if isinstance(edit, Rename) and edit.old in stored:
            stored.setdefault(edit.new, stored.pop(edit.old))
    cuts = [edit for edit in edits if isinstance(edit, Cut)]
    # After a cut, `input` or `output` may well mean an end that the network no longer has.
    for word, tensors, is_cut in (
        ("input", signature.inputs, any(cut.inputs for cut in cuts)),
        ("output", signature.outputs, any(cut.outputs for cut in cuts)),
    ):
        if word in stored and tensors and not is_cut and not any(tensor.name in stored for tensor in tensors):
            stored[tensors[0].name] = stored[word]
    missing = [tensor.name for tensor in signature.inputs if tensor.name not in stored]
    outputs = [tensor for tensor in signature.outputs if tensor.name in stored]
    if missing or not outputs:
        lacking = missing[0] if missing else signature.outputs[0].name
        raise InputError(f"{path} has no array for '{lacking}'. It holds {', '.join(stored) or 'nothing'}.", _HOW)

    inputs = {tensor.name: _rows(path, signature, tensor, stored[tensor.name]) for tensor in signature.inputs}
    count = min(map(len, inputs.values()), default=1)
    if any(len(array) != count for array in inputs.values()) or any(stored[t.name].size % count for t in outputs):
        raise InputError(f"The arrays in {path} hold different numbers of samples.", _HOW)
    return Recording(inputs, {tensor.name: _with_rows(stored[tensor.name], count) for tensor in outputs})


def check_recording(model: ir.Model, recording: Recording) -> Evidence:
    signature = signature_of(model)
    try:
        run = Stepper(signature, NodeInterpreter(model).run).run
        actual = signature.run_samples(run, recording.inputs, signature.fixed_batch or 1)
    except CannotEvaluate as error:
        return unverified(f"{error.problem} So the recorded outputs cannot be checked yet.")
    pairs = ((expected.squeeze(), actual[name].squeeze()) for name, expected in recording.outputs.items())
    return compare(pairs, RECORDED, recording.count, _TOLERANCE).changed(layers=_unreached(model.graph, recording))


def _unreached(graph: ir.Graph, recording: Recording) -> tuple[str, ...]:
    """The layers that lead to no recorded output, and those in subgraphs, which the samples may not have entered."""
    reached = upstream_nodes(value for value in graph.outputs if value.name in recording.outputs)
    return tuple(name_of(node) for node in graph.all_nodes() if node not in reached)


def _rows(path: Path, signature: Signature, tensor: TensorInfo, array: Array) -> Array:
    """Axes of size 1 may differ, since MATLAB adds and drops them freely."""
    wanted = signature.sample_shape(tensor)
    sizes, significant = [n for n in array.shape if n != 1], [n for n in wanted if n != 1]
    if not array.size or significant not in (sizes, sizes[1:]):
        raise InputError(
            f"In {path}, '{tensor.name}' has shape {shape_text(array.shape)}, but the network needs "
            f"{shape_text(('samples', *wanted))}.",
            "Put the samples first. In MATLAB, permute images to batch, channel, height, width.",
        )
    return as_type_of(tensor, array.reshape(-1, *wanted))


def _with_rows(array: Array, count: int) -> Array:
    return array if array.shape[:1] == (count,) else array[None] if count == 1 else array.reshape(count, -1)
