"""A network run in pieces, so that what one piece gives can be changed and only the rest run again."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime as ort

from workbench.network.graph import name_of, outer_operands, subgraphs_of
from workbench.network.reference.evaluator import CannotEvaluate, cpu_session, plain_reason
from workbench.network.tensors import Array


class Stage:
    """Some consecutive nodes, on one thread. `weights` stand in for those of the same names."""

    def __init__(self, model: ir.Model, nodes: Sequence[ir.Node], weights: Mapping[str, Array] | None = None) -> None:
        members = {*nodes, *(inner for node in nodes for graph in subgraphs_of(node) for inner in graph.all_nodes())}
        made = dict.fromkeys(value for node in nodes for value in node.outputs if value.name)
        read = dict.fromkeys(value for node in nodes for value in outer_operands(node) if value not in made)
        inputs = [value for value in read if not value.is_initializer()]
        outputs = [value for value in made if value.is_graph_output() or not members.issuperset(value.consumers())]
        self.inputs, self.outputs = list(map(name_of, inputs)), list(map(name_of, outputs))
        stored = [value for value in read if value.is_initializer() and value.name not in (weights or {})]
        view: Any = ir.GraphView(inputs, outputs, nodes=nodes, initializers=stored, name="stage")
        graph = ir.serde.serialize_graph(view)
        graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
        del graph.value_info[:]
        imports = [onnx.helper.make_opsetid(*item) for item in model.opset_imports.items()]
        proto = onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=imports)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        try:
            self._session = cpu_session(proto.SerializeToString(), options)
        except Exception as error:  # The runtime's errors have no base class of their own.
            raise CannotEvaluate(f"ONNX Runtime refuses the layer '{nodes[0].name}': {plain_reason(error)}") from error

    def run(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        try:
            results = self._session.run(self.outputs, {name: tensors[name] for name in self.inputs})
        except Exception as error:
            raise CannotEvaluate(f"The network fails on its inputs: {plain_reason(error)}") from error
        return dict(zip(self.outputs, results, strict=True))
