"""Evaluating a network one node at a time, when no single runtime can load it.

A network that needs repair has layers that ONNX Runtime refuses, yet each edit has to be compared with the network
before it. So each node is computed by its NumPy definition if it has one, or else by ONNX Runtime, or else by ONNX's
own evaluator. That is slow, and `evaluator.py` serves for any network that loads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator
from onnx_ir.passes.common import InlinePass

from workbench.network.graph import attributes_of, constant_of, name_of, outer_operands
from workbench.network.opsets import ATTRIBUTES_BEFORE_7, OLDEST_RUNNABLE_OPSET, opset_needed
from workbench.network.reference.definitions import CHANNEL_PRELU, FLATTENING_GEMM, Definition, definition_of
from workbench.network.reference.evaluator import CannotEvaluate, cpu_session, plain_reason, unoptimized
from workbench.network.reference.likeliest_draws import LIKELIEST_DRAWS
from workbench.network.reference.workarounds import apply_workarounds
from workbench.network.tensors import Arrays

_Kernel = Callable[[Arrays], list[Any]]


class NoDefinition(CannotEvaluate):
    """Nothing knows what one of the layers does."""


class NodeInterpreter:
    """Declared shapes are not enforced. Layers that two networks share are computed alike in both.

    A layer that draws random numbers gives its mean or its likeliest value.
    """

    def __init__(self, model: ir.Model) -> None:
        self._model = model.clone()
        self._wanted = dict.fromkeys(map(name_of, model.graph.outputs))
        InlinePass()(self._model)
        apply_workarounds(self._model)
        self._kernels: dict[ir.Node, _Kernel] = {}
        self._reads = {node: outer_operands(node) for node in self._model.graph}
        self._last_reader = {value: node for node, values in self._reads.items() for value in values}

    def run(self, inputs: Arrays) -> Arrays:
        tensors = dict(inputs)
        for node, values in self._reads.items():
            operands = {name_of(value): _look_up(value, tensors) for value in values}
            if node not in self._kernels:
                self._kernels[node] = self._kernel_for(node, operands)
            try:
                with np.errstate(all="ignore"):
                    results = self._kernels[node](operands)
            except Exception as error:  # Neither runtime's errors have a base class of their own.
                raise CannotEvaluate(f"The layer '{node.name}' fails: {plain_reason(error)}") from error
            tensors |= zip((name_of(value) for value in node.outputs if value.name), results, strict=False)
            for value in values:
                if self._last_reader[value] is node and value.name not in self._wanted:
                    tensors.pop(name_of(value), None)
        known = self._model.graph.initializers
        return {
            name: np.asarray(_look_up(known[name], tensors) if name in known else tensors[name])
            for name in self._wanted
        }

    def _kernel_for(self, node: ir.Node, operands: Arrays) -> _Kernel:
        if not all(isinstance(array, np.ndarray | list) for array in operands.values()):
            raise NoDefinition(f"The layer '{node.name}' takes something other than tensors.")
        if (node.domain, node.op_type) == ("", "Gemm") and next(iter(operands.values())).ndim > 2:
            return _defined(node, FLATTENING_GEMM)
        if not node.domain and (draw := LIKELIEST_DRAWS.get(node.op_type)):
            return lambda arrays: [np.asarray(draw(*arrays.values(), **attributes_of(node)))]
        if node.op_type == "MatMulNBits":  # This only allows the runtime to round the layer's input.
            node.attributes.pop("accuracy_level", None)
        is_oldest = not node.domain and self._model.opset_imports[""] < OLDEST_RUNNABLE_OPSET
        if is_oldest and node.op_type == "PRelu" and list(operands.values())[-1].ndim == 1:
            return _defined(node, CHANNEL_PRELU)
        if definition := definition_of(node):
            return _defined(node, definition)
        for name in ATTRIBUTES_BEFORE_7 if is_oldest else ():
            node.attributes.pop(name, None)
        alone = self._alone(node, operands)
        try:
            if any(
                value is not None and value.dtype == ir.DataType.BFLOAT16 for value in (*node.inputs, *node.outputs)
            ):
                raise TypeError("ONNX Runtime exchanges no bfloat16 with NumPy")
            runtime = cpu_session(alone.SerializeToString(), unoptimized())
        except Exception:
            try:
                runtime = ReferenceEvaluator(alone)
            except Exception as error:
                raise NoDefinition(f"Nothing can evaluate the layer '{node.name}' ({node.op_type}).") from error
        return lambda arrays: list(runtime.run(None, arrays))

    def _alone(self, node: ir.Node, operands: Arrays) -> onnx.ModelProto:
        helper = onnx.helper
        # Some of the runtime's own kernels check the shapes of their weights when they load.
        weights = (value for value in node.inputs if value is not None and value.const_value is not None)
        shapes = {name_of(value): operands[name_of(value)].shape for value in weights if node.domain}
        values = {name_of(value): value for value in self._reads[node]}
        graph = helper.make_graph(
            [ir.serde.serialize_node(node)],
            "layer",
            [_declared(value, operands[name], shapes.get(name)) for name, value in values.items()],
            [helper.make_empty_tensor_value_info(value.name) for value in node.outputs if value.name],
        )
        versions = dict(self._model.opset_imports)
        # An exporter may have used a form from a later set than it declares, where it has its meaning.
        # What is left of the oldest sets by here means the same in 7, which ONNX Runtime has kernels for.
        if needed := opset_needed(node, self._model):
            versions[""] = needed[0]
        imports = [helper.make_opsetid(*item) for item in versions.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=self._model.ir_version)


def _declared(value: ir.Value, operand: Any, shape: tuple[int, ...] | None) -> onnx.ValueInfoProto:
    """A sequence is a list, which may be empty."""
    helper = onnx.helper
    if isinstance(operand, list):
        dtype = helper.np_dtype_to_tensor_dtype(operand[0].dtype) if operand else value.dtype or ir.DataType.FLOAT
        return helper.make_tensor_sequence_value_info(name_of(value), dtype, None)
    return helper.make_tensor_value_info(name_of(value), helper.np_dtype_to_tensor_dtype(operand.dtype), shape)


def _look_up(value: ir.Value, tensors: Arrays) -> Any:
    if value.name in tensors:
        return tensors[name_of(value)]
    array = constant_of(value)
    if array is None or array.dtype.kind not in "OS":
        return array
    # The runtime would take bytes for the text of their repr.
    words = [word.decode(errors="replace") if isinstance(word, bytes) else word for word in array.flat]
    return np.array(words, object).reshape(array.shape)


def _defined(node: ir.Node, definition: Definition) -> _Kernel:
    attributes, names = attributes_of(node), [name_of(value) for value in node.inputs if value is not None]

    def kernel(arrays: Arrays) -> list[Any]:
        result = definition.evaluate(*(arrays[name] for name in names), **attributes)
        return [np.asarray(result, arrays[names[0]].dtype, order="C")]

    return kernel
