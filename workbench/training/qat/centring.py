"""Moving the weights of a convolution or a dense layer about the mean of its input.

    y = W x + b    is trained as    y = W x + b - (W - W0) m

W0 is the weight that training began with, and m has the mean of each input channel. A trained layer often cancels a
large mean against its bias, and there the smallest change of W would shift the whole channel. This form takes that
shift back, as a build's bias correction does for the rounding of W. The last term joins the bias in the end.
"""

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn

from workbench.network.editor import GraphEditor
from workbench.network.graph import constant_of, operand
from workbench.training.module.weights import set_constant


class Centring(nn.Module):
    """For one layer. Its filters are outputs × inputs of one group × kernel."""

    means: Tensor
    first_sums: Tensor

    def __init__(self, filters: Tensor, inputs: Tensor) -> None:
        super().__init__()
        means = inputs.mean([axis for axis in range(inputs.ndim) if axis != 1])
        self.register_buffer("means", by_filter(means, filters).detach())
        self.register_buffer("first_sums", self._sums(filters).detach())

    def shift(self, filters: Tensor) -> Tensor:
        return self._sums(filters) - self.first_sums

    def write_into(self, editor: GraphEditor, node: ir.Node, filters: Tensor) -> None:
        shift = self.shift(filters).detach().cpu().numpy()
        if not shift.any():
            return
        bias = operand(node, 2)
        values = np.asarray((0 if bias is None else constant_of(bias)) - shift, np.float32)
        if bias is not None and len(bias.uses()) == 1:
            set_constant(bias, values)
        else:
            node.resize_inputs(3)
            node.replace_input_with(2, editor.weight(f"{node.name}.bias", values))

    def _sums(self, filters: Tensor) -> Tensor:
        return torch.sum(filters * self.means, list(range(1, filters.ndim)))


def by_filter(by_input: Tensor, filters: Tensor) -> Tensor:
    """A number for each input channel, shaped to multiply the filters."""
    groups = by_input.reshape(-1, filters.shape[1])
    spread = groups if len(groups) == 1 else groups.repeat_interleave(len(filters) // len(groups), dim=0)
    return spread.reshape(*spread.shape, *[1] * (filters.ndim - 2))
