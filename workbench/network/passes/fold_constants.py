"""Constant folding: computing in advance what does not depend on the inputs' values, shape arithmetic included.

onnxscript's optimizer walks the graph and follows shapes. It would compute each layer with ONNX's NumPy evaluator,
which differs from what runtimes compute for some operators. So only layers that move or add values are left to that.
Any other is computed by the kernel that would have run it, and the constant is then just what the network gave.
"""

import logging
from math import prod

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from workbench.base import limits
from workbench.network.editor import GraphEditor
from workbench.network.graph import (
    attributes_of,
    constant_of,
    is_random,
    name_of,
    operand,
    set_source_layers,
    source_layers,
    static_shape,
)
from workbench.network.isolate import isolate
from workbench.network.operators import is_ceil_pooling
from workbench.network.opsets import normalize_versions, schema_of
from workbench.network.passes.lower_sequences import lower_sequence, splits_or_stacks
from workbench.network.passes.normalize_ceil_pooling import normalize_ceil_pooling
from workbench.network.reference.evaluator import CannotEvaluate, Reference, unoptimized
from workbench.network.shapes.ceil_pooling import correct_pooled_size
from workbench.network.shapes.corrections import corrected
from workbench.network.shapes.inference import infer_shapes
from workbench.network.shapes.resize_sizes import awaits_sizes, correct_resize_size
from workbench.network.splice import Splice
from workbench.network.tensors import Array

logging.getLogger("onnxscript").setLevel(logging.ERROR)

_FOLD_LIMIT = 2**28  # Elements. Exporters transpose and cast whole weight matrices inside the graph.
_LARGEST_RESULT = 2**22
_MOST_SHAPE_VALUES = 64
_PLAIN = {"Identity", "Concat", "Gather", "Unsqueeze", "Squeeze", "Reshape", "Transpose", "Expand", "Where", "Equal"}
_PLAIN |= {"Add", "Sub", "Mul"}


def fold_constants(model: ir.Model) -> None:
    """Fold in place. `simplify` and `fold_at_batch` also compare the result with the network before."""
    old = set(model.graph)
    layers = {output.name: source_layers(node) for node in model.graph for output in node.outputs}
    folder = _Folder(model)
    # Sizes that folding finds let more layers be rewritten, and those let more be folded.
    for _ in range(len(model.graph) + 1):
        _rewrite_sized_layers(model)
        nodes = list(model.graph.all_nodes())
        resizes, poolings, sequences = (
            list(filter(kind, nodes)) for kind in (awaits_sizes, is_ceil_pooling, splits_or_stacks)
        )
        with (  # These are hidden from the optimizer, which would get them wrong.
            corrected(model, resizes, correct_resize_size),
            corrected(model, poolings, correct_pooled_size),
            corrected(model, sequences, lambda _: None),
        ):
            has_changed = folder.fold()
        if not (has_changed and (resizes or poolings or sequences)):
            break
        infer_shapes(model)
    for node in model.graph:
        if node not in old and node.outputs and node.outputs[0].name in layers:
            set_source_layers(node, layers[node.outputs[0].name])
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    infer_shapes(model)
    # A branch that is never taken can have shapes that contradict its neighbours', and runtimes refuse those.
    for value in (value for graph in model.graph.subgraphs() for node in graph for value in node.outputs):
        value.shape = None


def _rewrite_sized_layers(model: ir.Model) -> None:
    if nodes := [node for node in model.graph.all_nodes() if is_ceil_pooling(node) or splits_or_stacks(node)]:
        editor = GraphEditor(model.graph)
        for node in nodes:
            (normalize_ceil_pooling if is_ceil_pooling(node) else lower_sequence)(Splice(editor, node))


class _Folder:
    """Says what to fold, and computes it. The optimizer would compute a result before it found it too large to keep."""

    def __init__(self, model: ir.Model) -> None:
        self._model, self._added = model, 0
        self._computed: list[ir.Node] = []
        self._known: dict[object, list[Array] | None] = {}

    def fold(self) -> bool:
        """Returns whether anything changed."""
        result = optimizer.fold_constants(
            self._model,
            onnx_shape_inference=True,
            input_size_limit=_FOLD_LIMIT,
            output_size_limit=_LARGEST_RESULT,
            should_fold=self._should_fold,
        )
        computed, self._computed = self._computed, []
        for node in computed:
            _replace_with_constants(node)
        return result.modified or bool(computed)

    def _should_fold(self, node: ir.Node) -> bool | None:
        """For a layer whose operands are all constant. None leaves it to the optimizer's own rules."""
        if node.op_type.endswith(("QuantizeLinear", "DequantizeLinear")):
            return False  # That would undo the precision of a network that is already quantized.
        if is_random(node) or (node.domain and schema_of(node, self._model) is None):
            return False
        if node.op_type == "ConstantOfShape":
            # PyTorch computes the shapes for `expand` and `pad` through these, which the optimizer never folds.
            sizes = constant_of(operand(node, 0))
            return sizes is not None and prod(sizes.ravel().tolist()) <= _MOST_SHAPE_VALUES
        made, given = (sum(map(_values_in, side)) for side in (node.outputs, set(node.inputs)))
        if made > max(_LARGEST_RESULT, given) or given > _FOLD_LIMIT or node.domain.startswith("workbench."):
            return False
        self._added += max(made - given, 0)
        limits.FOLDED.check(self._added, f"Up to the layer '{node.name}', the network's constant arithmetic makes")
        # Before opset 7, `axis` changed how operands broadcast, which the evaluator does not know.
        if node.op_type in _PLAIN:
            return False if "broadcast" in node.attributes else None
        if not all(isinstance(value.type, ir.TensorType | None) for value in node.outputs):
            return False
        results = self._results_of(node, is_small=given <= _MOST_SHAPE_VALUES)
        if results is None:
            # The runtime lacks some types or forms of these.
            return None if node.op_type in ("Cast", "Slice", "Range", "OptionalHasElement") else False
        if sum(array.size for array in results) <= max(_LARGEST_RESULT, given):
            for value, array in zip((value for value in node.outputs if value.name), results, strict=True):
                value.const_value = tensor = ir.tensor(array, name=value.name)
                value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(array.shape)
            self._computed.append(node)
        return False

    def _results_of(self, node: ir.Node, *, is_small: bool) -> list[Array] | None:
        """Each block of a transformer repeats the same arithmetic on shapes, so small results are remembered."""
        if not is_small or any(each.type == ir.AttributeType.TENSOR for each in node.attributes.values()):
            return self._run(node)
        arrays = [None if a is None else (a.dtype, a.shape, a.tobytes()) for a in map(constant_of, node.inputs)]
        key = node.op_identifier(), repr(attributes_of(node)), tuple(bool(v.name) for v in node.outputs), *arrays
        if key not in self._known:
            self._known[key] = self._run(node)
        return self._known[key]

    def _run(self, node: ir.Node) -> list[Array] | None:
        if (alone := isolate(self._model, node)) is None:
            return None
        normalize_versions(alone)  # Another layer may need a newer operator set than the runtime reads.
        try:
            results = list(Reference(alone, unoptimized()).run({}).values())
        except CannotEvaluate:
            return None
        declared = [value.dtype for value in node.outputs if value.name]
        is_plain = all(
            array.dtype.kind in "biuf" and (dtype is None or dtype.numpy() == array.dtype)
            for array, dtype in zip(results, declared, strict=True)
        )
        return results if is_plain else None


def _values_in(value: ir.Value | None) -> int:
    shape = None if value is None else static_shape(value)
    return 0 if shape is None else prod(shape)


def _replace_with_constants(node: ir.Node) -> None:
    """Its outputs hold their values already."""
    old = [value for value in node.outputs if value.const_value is not None]
    new = [ir.node("Constant", [], {"value": value.const_value}, name=f"{name_of(value)}.folded") for value in old]
    for constant in new:
        set_source_layers(constant, source_layers(node))
    if node.graph is not None:
        ir.convenience.replace_nodes_and_values(node.graph, node, [node], new, old, [each.outputs[0] for each in new])
