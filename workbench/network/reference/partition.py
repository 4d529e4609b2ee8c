"""Running a network in segments, so that one segment can be changed and only those after it run again.

Measuring each layer's sensitivity needs a run for each layer. With the tensors between segments kept, none of those
runs has to start from the inputs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from workbench.network.graph import name_of, subgraphs_of
from workbench.network.isolate import extract
from workbench.network.reference.evaluator import CannotEvaluate, cpu_session, plain_reason
from workbench.network.tensors import Array


class Segment:
    """Some consecutive nodes, on one thread. `weights` stand in for those of the same names."""

    def __init__(self, model: ir.Model, nodes: Sequence[ir.Node], weights: Mapping[str, Array] | None = None) -> None:
        members = {*nodes, *(inner for node in nodes for graph in subgraphs_of(node) for inner in graph.all_nodes())}
        made = (value for node in nodes for value in node.outputs if value.name)
        outputs = [value for value in made if value.is_graph_output() or not members.issuperset(value.consumers())]
        part = extract(model, nodes, outputs)
        self.inputs, self.outputs = list(map(name_of, part.graph.inputs)), list(map(name_of, outputs))
        for name, value in part.graph.initializers.items():
            if weights and name in weights:
                value.const_value = ir.tensor(weights[name], name=name)
        proto = ir.to_proto(part)
        del proto.graph.value_info[:]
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
