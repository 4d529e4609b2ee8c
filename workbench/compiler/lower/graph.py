"""From a graph with known shapes to the IR, with a finding for each layer that cannot be taken.

A layer that computes becomes an operation of its own, and one that only moves data becomes a view in whatever reads it.
Nothing is fused here, and the target only says in which types it holds tensors, and what it can do that no loop can.

    Conv, Relu, Transpose, Softmax  ->  Conv, Loop (the bias), Loop (the Relu), Norm (which reads through the transpose)
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from math import prod

import onnx_ir as ir

from workbench.compiler.ir.builder import MOST_ELEMENTS, Builder, Scope, Unsupported
from workbench.compiler.ir.expressions import FLOAT32, Buffer, DType, Load, loads_in
from workbench.compiler.ir.operations import Contraction
from workbench.compiler.ir.program import Loop, Port, Program
from workbench.compiler.ir.tensor import Tensor, constant_tensor, view_of
from workbench.compiler.kernels import KernelTable
from workbench.compiler.lower import sequences
from workbench.compiler.lower.caches import Caches
from workbench.compiler.lower.counts.table import OWN_OPERATORS, concerns, lower_counted, packed_output
from workbench.compiler.lower.layer import ALL_TYPES, Count, Layer, LayersInsideRefused, Rule, Size, dtype_of
from workbench.compiler.lower.node_inference import infer_outputs
from workbench.compiler.lower.operators import (
    control_flow,
    determinant,
    elementwise,
    fourier,
    indexing,
    linear,
    movement,
    normalization,
    ordering,
    pooling,
    quantized,
    recurrent,
    reductions,
    regions,
    resampling,
    suppression,
    unpooling,
)
from workbench.compiler.lower.preparation import Preparer
from workbench.compiler.lower.ranges import known_shape, settle_extents, size_values, sizes_of, tensor_of_sizes
from workbench.compiler.lower.subgraphs import Closed
from workbench.network.findings import Finding, SlowLayer
from workbench.network.graph import constant_of, name_of, outer_operands, source_layers
from workbench.network.opsets import schema_of
from workbench.network.shapes.extents import OpenSize, largest

RULES: dict[str, Rule] = {
    **control_flow.RULES,
    **determinant.RULES,
    **elementwise.RULES,
    **fourier.RULES,
    **indexing.RULES,
    **linear.RULES,
    **movement.RULES,
    **normalization.RULES,
    **ordering.RULES,
    **pooling.RULES,
    **quantized.RULES,
    **recurrent.RULES,
    **reductions.RULES,
    **regions.RULES,
    **resampling.RULES,
    **suppression.RULES,
    **unpooling.RULES,
}
_KNOWN = {*RULES, *OWN_OPERATORS, *sequences.OPERATORS}
# NumPy raises the last two when the file's own shapes contradict each other.
REFUSALS = (Unsupported, OpenSize, ValueError, IndexError)


@dataclass
class Compilation:
    """A program, which is complete only if there are no blockers."""

    program: Program
    findings: list[Finding] = field(default_factory=list)
    # Layers that were passed over because they are outside the standard or an input's shape is open.
    skipped: list[ir.Node] = field(default_factory=list)
    # The ONNX operator of each layer.
    operators: dict[str, str] = field(default_factory=dict)

    def blockers(self) -> list[Finding]:
        reason = "It is outside ONNX's standard, or the shape of one of its tensors is unknown."
        skipped = [Finding(layer=source_layers(node)[0], op=node.op_type, reason=reason) for node in self.skipped]
        return [finding for finding in self.findings if not isinstance(finding, SlowLayer)] or skipped

    def refuse(self, layer: str, error: Exception) -> None:
        prefix = "" if isinstance(error, Unsupported | OpenSize) else "Its inputs and attributes do not fit together: "
        self.findings.append(Finding(layer=layer, op=self.operators.get(layer, ""), reason=f"{prefix}{error}"))


def lower_graph(model: ir.Model, table: KernelTable | None = None) -> Compilation:
    """It may change the model."""
    table = table or KernelTable()
    result = Compilation(Program(held_as=dict(table.held_as)))
    preparer = Preparer(_KNOWN, keeps_loops=table.has_control_flow)
    if symbolic := settle_extents(model, preparer.prepare):
        result.program.sizes = sizes_of(model, symbolic)
        preparer.refusals |= {node: Unsupported(reason) for node, reason in symbolic.refusals.items()}
    suppression.fuse_suppressions(model)
    _Lowering(model, Builder(result.program), result, table, preparer).walk()
    return result


class _Lowering:
    def __init__(
        self, model: ir.Model, builder: Builder, result: Compilation, table: KernelTable, preparer: Preparer
    ) -> None:
        self.model, self._opset = model, model.opset_imports.get("", 1)
        self._builder, self._result, self._table, self._preparer = builder, result, table, preparer
        self._tensors: dict[ir.Value, Tensor] = {}
        self.counts: dict[ir.Value, Count] = {}
        self.sizes: dict[ir.Value, list[int | Size]] = {}
        # The results of contractions and of the loops that follow them element by element, each with its place.
        self._sums: dict[Buffer, int] = {}
        # Whether it has passed a layer whose shapes only lowering can tell.
        self._infers_shapes = False
        self._caches = Caches(model, builder)

    def walk(self) -> None:
        for value in self.model.graph.inputs:
            self._add_input(value)
        self._visit_all()
        for value in self.model.graph.outputs:
            if value not in self._caches.appended_outputs:
                self._add_output(value)

    def subgraphs(self, node: ir.Node) -> list[Closed]:
        return self._preparer.subgraphs(self.model, node)

    def inline(self, model: ir.Model, builder: Builder, inputs: Sequence[Tensor]) -> list[Tensor]:
        inner = _Lowering(model, builder, self._result, self._table, self._preparer)
        inner._tensors = dict(zip(model.graph.inputs, inputs, strict=True))
        if not inner._visit_all():
            raise LayersInsideRefused
        if any(value in inner.counts for value in model.graph.outputs):
            raise Unsupported("A graph inside it gives a tensor whose size depends on the data.")
        results = [inner._result_of(value) for value in model.graph.outputs]
        if any(x is None or not x.count or x.dtype not in ALL_TYPES for x in results):
            raise Unsupported("A graph inside it gives an empty tensor, or one of a type that generated code lacks.")
        return [x for x in results if x]

    def _visit_all(self) -> bool:
        """Returns whether every layer was lowered."""
        is_whole = True
        for node in self.model.graph:
            if node.op_type != "Constant" and not self._visit(node):
                self._pass_over(node)
                is_whole = False
        return is_whole

    def _visit(self, node: ir.Node) -> bool:
        names = source_layers(node)
        self._result.operators[names[0]] = node.op_type
        try:
            self._check_operator(node)
            if node.domain != "" or not all(map(self._is_known, outer_operands(node))):
                self._result.skipped.append(node)
                return False
            layer = Layer(self._builder, names, _dtype_of(node), node, self._opset, self._tensors, self._table, self)
            self._lower_node(layer)
        except LayersInsideRefused:
            return False
        except REFUSALS as error:
            self._result.refuse(names[0], error)
            return False
        return True

    def _check_operator(self, node: ir.Node) -> None:
        if node in self._preparer.refusals:
            raise self._preparer.refusals[node]
        if not node.domain and node.op_type in sequences.OPERATORS:
            raise Unsupported(
                "Generated code takes a sequence only inside the network, where its length and the positions in it "
                "are known before the network runs."
            )
        if schema_of(node, self.model) if node.domain else node.op_type not in _KNOWN:
            raise Unsupported(f"Generated code has no {node.op_type} operator.")

    def _pass_over(self, node: ir.Node) -> None:
        """Its operands become outputs and its results stand-ins, so the layers on both sides are still checked."""
        for tensor in (self._tensors[value] for value in node.inputs if value in self._tensors and value):
            self._builder.program.outputs += [Port("", tensor.shape, load.buffer) for load in loads_in(tensor.element)]
        for value in node.outputs:
            if value not in self.counts and not any(each in self.counts for each in node.inputs):
                self._stand_in(value)

    def _is_known(self, value: ir.Value | None) -> bool:
        return value is None or value in self._tensors or constant_of(value) is not None

    def _lower_node(self, layer: Layer) -> None:
        if (sizes := size_values(layer.node.outputs[0])) is not None:
            self._tensors[layer.node.outputs[0]] = tensor_of_sizes(sizes, layer.dtype)
            return
        node, is_counted = layer.node, concerns(layer)
        tells_shapes = is_counted or node.op_type in control_flow.RULES
        self._infers_shapes |= tells_shapes
        results = (
            lower_counted(layer, partial(self._apply_rule, is_padded=True)) if is_counted else self._apply_rule(layer)
        )
        for index, (value, tensor) in enumerate(zip_longest(node.outputs, results[: len(node.outputs)])):
            if not layer.wants(index) or not results:
                continue
            if tensor is None:
                raise Unsupported(f"Its extra output '{name_of(value)}' is used, and is not computed.")
            if not tells_shapes and tensor.shape != known_shape(value):
                raise Unsupported("The shape that the file gives for its output does not follow from its inputs.")
            self._tensors[value] = self._as_view(tensor)
            if tells_shapes:
                if tensor.has_symbols:
                    raise OpenSize
                value.type, value.shape = ir.TensorType(ir.DataType.from_numpy(tensor.dtype)), ir.Shape(tensor.shape)

    def _apply_rule(self, layer: Layer, *, is_padded: bool = False) -> list[Tensor]:
        node = layer.node
        if node.op_type not in control_flow.RULES:
            if is_padded or (self._infers_shapes and known_shape(node.outputs[0]) is None):
                infer_outputs(layer)
                layer = replace(layer, dtype=_dtype_of(node))
            _check_outputs(layer)
        lowered = self._caches.appended(layer) or RULES[node.op_type](layer)
        return [lowered] if isinstance(lowered, Tensor) else lowered

    def _as_view(self, tensor: Tensor) -> Tensor:
        """A layer's result. If it takes arithmetic, a loop computes it."""
        loads, place = loads_in(tensor.element), len(self._builder.program.operations)
        for load in loads:
            if isinstance(self._builder.producers.get(load.buffer), Contraction):
                self._sums.setdefault(load.buffer, place)
        if tensor.is_view:
            producer = self._builder.producers.get(loads[0].buffer) if loads else None
            done = producer.layers if producer else ()
            return replace(tensor, layers=tuple(name for name in tensor.layers if name not in done))
        # It keeps the order of the latest sums that it reads, so that it can become their epilogue.
        sums = [load for load in loads if load.buffer in self._sums and load.buffer.count == tensor.count]
        latest = max(sums, key=lambda load: self._sums[load.buffer], default=None)
        order = (replace(tensor, element=latest) if latest else tensor).natural_order()
        result, moved = (
            self._builder.allocate(tensor.layers, tensor.shape, tensor.dtype, order),
            tensor.transposed(order),
        )
        self._builder.add(Loop(tensor.layers, moved.shape, result.buffer, moved.element, is_inlinable=True))
        if latest:
            self._sums[result.buffer] = place
        return result

    def _stand_in(self, value: ir.Value) -> Buffer | None:
        """Give `value` a buffer that nothing writes, if its shape and type are known."""
        shape, dtype = known_shape(value), dtype_of(value)
        if shape is None or dtype is None:
            return None
        buffer = Buffer(name_of(value), dtype, prod(shape))
        self._tensors[value] = view_of(buffer, shape)
        return buffer

    def _add_input(self, value: ir.Value) -> None:
        buffer = self._stand_in(value)
        if buffer is None:
            if value.type is not None and dtype_of(value) is None:
                self._refuse(value, "Input", "It is not a tensor.")
            return
        if past := self._caches.past(value):
            self._tensors[value], buffer = past, past.buffer
        self._result.program.inputs.append(Port(name_of(value), self._tensors[value].shape, buffer))
        if buffer.dtype not in ALL_TYPES:
            self._refuse(value, "Input", f"Generated code cannot read {buffer.dtype.name}.")
        elif not 0 < (count := largest(buffer.count)) <= MOST_ELEMENTS:
            self._refuse(value, "Input", f"It has {count:,} elements; it needs 1 to {MOST_ELEMENTS:,}.")

    def _add_output(self, value: ir.Value) -> None:
        array = constant_of(value)
        if array is not None and (array.dtype not in ALL_TYPES or not array.size):
            what = array.dtype.name if array.size else "an empty tensor"
            self._refuse(value, "Output", f"Generated code cannot write {what}.")
            return
        if (tensor := self._result_of(value)) is None:
            return
        producer = self._builder.producers.get(tensor.buffer) if isinstance(tensor.element, Load) else None
        tensor = replace(tensor, layers=tensor.layers or (producer.layers[-1:] if producer else ()))
        axis = elements = None
        if count := self.counts.get(value):
            tensor, number = packed_output(Scope(self._builder, tensor.layers, tensor.dtype), tensor, count)
            axis, elements = count.axis, self._builder.write(number, "elements")
        buffer = self._builder.write(tensor, name_of(value))
        self._result.program.outputs.append(Port(name_of(value), tensor.shape, buffer, axis, elements))

    def _result_of(self, value: ir.Value) -> Tensor | None:
        array = constant_of(value)
        return self._tensors.get(value) if array is None else constant_tensor(name_of(value), array)

    def _refuse(self, value: ir.Value, kind: str, reason: str) -> None:
        self._result.findings.append(Finding(layer=name_of(value), op=kind, reason=reason))


def _dtype_of(node: ir.Node) -> DType:
    return next((each for each in map(dtype_of, node.outputs) if each is not None), FLOAT32)


def _check_outputs(layer: Layer) -> None:
    node = layer.node
    for index, value in enumerate(node.outputs):
        if not layer.wants(index) and (index or node.op_type in recurrent.RULES) and node.op_type != "Split":
            continue
        shape, dtype = known_shape(value), dtype_of(value)
        if shape is None or dtype is None:
            raise Unsupported("The shape of its output cannot be worked out from its inputs before it runs.")
        if dtype not in ALL_TYPES and not quantized.gives_fp8(layer):
            raise Unsupported(f"It gives {dtype.name}, which generated code does not have.")
        if not 0 < (count := largest(prod(shape))) <= MOST_ELEMENTS and (layer.wants(index) or not index):
            raise Unsupported(f"Its output has {count:,} elements; it needs 1 to {MOST_ELEMENTS:,}.")
