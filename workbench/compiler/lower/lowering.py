"""From a graph with fixed shapes to a program, with a finding for each layer that cannot be taken."""

from collections.abc import Mapping
from itertools import zip_longest
from math import prod

import onnx_ir as ir

from workbench.compiler.ir.expressions import Buffer, Load, size_of
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.ir.tensor import Tensor, constant_tensor
from workbench.compiler.ir.window import Window
from workbench.compiler.lower.expansion import expand_functions, settle_shapes
from workbench.compiler.lower.layer import ALL_TYPES, Layer, Lowered, Rule, Unsupported, dtype_of
from workbench.compiler.lower.operators import (
    elementwise,
    indexing,
    linear,
    movement,
    normalization,
    ordering,
    pooling,
    quantized,
    recurrent,
    reductions,
    resampling,
    unpooling,
)
from workbench.compiler.passes.fuse_loops import LARGEST_EXPRESSION, fuse_loops
from workbench.network.findings import Finding
from workbench.network.graph import constant_of, name_of, source_layers, static_shape
from workbench.network.versions import schema_of

RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **indexing.RULES,
    **linear.RULES,
    **movement.RULES,
    **normalization.RULES,
    **ordering.RULES,
    **pooling.RULES,
    **quantized.RULES,
    **recurrent.RULES,
    **reductions.RULES,
    **resampling.RULES,
    **unpooling.RULES,
}
# Indices are 32-bit, and threads are counted in them too.
MOST_ELEMENTS = 2**31 - 2**16


class Lowering:
    """Walks a graph once, and may change it. To use its own kernels, a target overrides `lower` for whole layers,
    or `product` and `convolve` for those sums wherever they arise.
    """

    def __init__(self, model: ir.Model, rules: Mapping[str, Rule] = RULES) -> None:
        self.program = Program()
        self.findings: list[Finding] = []
        # Layers that were passed over because they are outside the standard or an input's shape is open.
        self.skipped: list[ir.Node] = []
        self.tensors: dict[ir.Value, Tensor] = {}
        self._model = model
        self._graph = model.graph
        self._opset = model.opset_imports.get("", 1)
        self._rules = rules

    def run(self) -> Program:
        """The program is complete only if there are no findings and nothing was skipped."""
        settle_shapes(self._model)
        expand_functions(self._model, self._rules)
        for value in self._graph.inputs:
            self._add_input(value)
        for node in self._graph:
            if node.op_type != "Constant" and not self._visit(node):
                for value in node.outputs:
                    self._stand_in(value)
        for value in self._graph.outputs:
            self._add_output(value)
        fuse_loops(self.program)
        return self.program

    def lower(self, layer: Layer) -> Lowered:
        return self._rules[layer.node.op_type](layer)

    def product(self, layer: Layer, rows: Tensor, columns: Tensor) -> Tensor:
        return linear.plain_product(layer, rows, columns)

    def convolve(self, layer: Layer, x: Tensor, weights: Tensor, window: Window) -> Tensor:
        return linear.plain_convolution(layer, x, weights, window)

    def blockers(self) -> list[Finding]:
        """After `run`, why the program is not complete, if it is not."""
        reason = "It is outside ONNX's standard, or the shape of one of its tensors is unknown."
        skipped = [Finding(layer=source_layers(node)[0], op=node.op_type, reason=reason) for node in self.skipped]
        return self.findings or skipped

    def _visit(self, node: ir.Node) -> bool:
        try:
            if schema_of(node, self._model) if node.domain else node.op_type not in self._rules:
                raise Unsupported(f"Generated code has no {node.op_type} operator.")
            if node.domain != "" or not all(map(self._is_known, node.inputs)):
                self.skipped.append(node)
                return False
            self._lower_node(node)
        except Unsupported as refusal:
            reason = str(refusal)
        except (ValueError, IndexError) as error:  # From NumPy, when the file's own shapes contradict each other.
            reason = f"Its inputs and attributes do not fit together: {error}"
        else:
            return True
        self.findings.append(Finding(layer=source_layers(node)[0], op=node.op_type, reason=reason))
        return False

    def _is_known(self, value: ir.Value | None) -> bool:
        return value is None or value in self.tensors or constant_of(value) is not None

    def _lower_node(self, node: ir.Node) -> None:
        layer = Layer(node, self._opset, self.program, self.tensors, self)
        for index, value in enumerate(node.outputs):
            if not layer.wants(index) and (index or node.op_type in recurrent.RULES) and node.op_type != "Split":
                continue
            shape, dtype = static_shape(value), dtype_of(value)
            if shape is None or dtype is None:
                raise Unsupported("The shape of its output cannot be worked out from its inputs before it runs.")
            if dtype not in ALL_TYPES:
                raise Unsupported(f"It gives {dtype.name}, which generated code does not have.")
            if not 0 < prod(shape) <= MOST_ELEMENTS and (layer.wants(index) or not index):
                raise Unsupported(f"Its output has {prod(shape):,} elements; it needs 1 to {MOST_ELEMENTS:,}.")
        first_step = len(self.program.steps)
        lowered = self.lower(layer)
        if any(step.writes.count > MOST_ELEMENTS for step in self.program.steps[first_step:]):
            raise Unsupported(f"With its padding it needs a tensor of more than {MOST_ELEMENTS:,} elements.")
        results = [lowered] if isinstance(lowered, Tensor) else lowered
        for index, (value, tensor) in enumerate(zip_longest(node.outputs, results[: len(node.outputs)])):
            if not layer.wants(index) or not results:
                continue
            if tensor is None:
                raise Unsupported(f"Its extra output '{name_of(value)}' is used, and is not computed.")
            if tensor.shape != static_shape(value):
                raise Unsupported("The shape that the file gives for its output does not follow from its inputs.")
            shared = len(value.uses()) + value.is_graph_output() > 1
            if shared or size_of(tensor.element) > LARGEST_EXPRESSION // 2:
                tensor = self.program.stored(tensor)
            self.tensors[value] = tensor

    def _stand_in(self, value: ir.Value) -> Buffer | None:
        """Give `value` a buffer that nothing writes, if its shape and type are known."""
        shape, dtype = static_shape(value), dtype_of(value)
        if shape is None or dtype is None:
            return None
        buffer = Buffer(name_of(value), dtype, prod(shape))
        self.tensors[value] = Tensor(shape, dtype, Load(buffer, Index.packed(shape)))
        return buffer

    def _add_input(self, value: ir.Value) -> None:
        buffer = self._stand_in(value)
        if buffer is None:
            if value.type is not None and dtype_of(value) is None:
                self._refuse(value, "Input", "It is not a tensor.")
            return
        self.program.inputs.append(Port(name_of(value), self.tensors[value].shape, buffer))
        if buffer.dtype not in ALL_TYPES:
            self._refuse(value, "Input", f"Generated code cannot read {buffer.dtype.name}.")
        elif not 0 < buffer.count <= MOST_ELEMENTS:
            self._refuse(value, "Input", f"It has {buffer.count:,} elements; it needs 1 to {MOST_ELEMENTS:,}.")

    def _add_output(self, value: ir.Value) -> None:
        array = constant_of(value)
        if array is not None and (array.dtype not in ALL_TYPES or not array.size):
            what = array.dtype.name if array.size else "an empty tensor"
            self._refuse(value, "Output", f"Generated code cannot write {what}.")
            return
        tensor = self.tensors.get(value) if array is None else constant_tensor(name_of(value), array)
        if tensor is None:
            return
        buffer = self.program.write(tensor, name_of(value))
        self.program.outputs.append(Port(name_of(value), tensor.shape, buffer))

    def _refuse(self, value: ir.Value, kind: str, reason: str) -> None:
        self.findings.append(Finding(layer=name_of(value), op=kind, reason=reason))
