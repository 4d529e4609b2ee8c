"""Having a pruned classifier match the teacher's last feature map, and not only its scores.

A picture gives a handful of scores, which a network can learn by heart from a few hundred pictures while it loses what
it knew of all others. The map before the final pooling has thousands of values for each picture, and holds it to that.
"""

from typing import NamedTuple

import onnx_ir as ir
import torch
from torch import Tensor

from workbench.network.graph import name_of, outer_operands, upstream_nodes
from workbench.network.tensors import Array
from workbench.training.objectives import Answers, Objective
from workbench.training.pruning.trace import Trace

# The map's relative squared error then pulls on the weights about as hard as the scores' loss does.
_WEIGHT = 10.0


class FeatureMap(NamedTuple):
    name: str
    axis: int
    is_kept: Array  # For each of the teacher's channels.


def last_feature_map(graph: ir.Graph, trace: Trace) -> ir.Value | None:
    """The input of the last global pooling, if all that reaches the outputs passes through that."""
    for node in reversed(graph):
        if node.op_type in ("GlobalAveragePool", "ReduceMean") and (value := node.inputs[0]) is not None:
            after = upstream_nodes(graph.outputs, node.outputs)
            is_bypassed = any(
                each.is_graph_input() for later in after if later.op_type != "Shape" for each in outer_operands(later)
            )
            return None if is_bypassed or len(trace.shapes[value]) < 4 or value.is_graph_output() else value
    return None


def with_output(model: ir.Model, name: str) -> ir.Model:
    model = model.clone()
    model.graph.outputs.extend([value for node in model.graph for value in node.outputs if name_of(value) == name])
    return model


class FeatureMatching(Objective):
    """Adds to another objective, for a student and a teacher that give the map as their last output."""

    def __init__(self, features: FeatureMap, usual: Objective) -> None:
        self._axis, self._kept = features.axis, torch.from_numpy(features.is_kept.nonzero()[0])
        self._usual, self.metric = usual, usual.metric

    def losses(self, answers: Answers) -> Tensor:
        own, taught = answers.outputs[-1], answers.taught[-1]
        self._kept = self._kept.to(own.device)
        own, taught = own.flatten(1), taught.index_select(self._axis, self._kept).flatten(1)
        # A map that is all zero in the teacher must not make the loss infinite.
        size = torch.maximum(taught.square().mean(1), own.detach().square().mean(1)).clamp(min=1e-12)
        return self._usual.losses(_without_map(answers)) + _WEIGHT * (own - taught).square().mean(1) / size

    def sums(self, answers: Answers) -> Tensor:
        return self._usual.sums(_without_map(answers))

    def score(self, sums: Tensor) -> float:
        return self._usual.score(sums)

    def classes(self, answers: Answers) -> tuple[Tensor, Tensor] | None:
        return self._usual.classes(_without_map(answers))


def _without_map(answers: Answers) -> Answers:
    return Answers(answers.outputs[:-1], answers.targets, answers.taught[:-1])
