"""Ranking the channels of each group by what their loss would cost.

A channel is cheap to lose if the layers that read it can make up for it from the channels that stay, or if the outputs
hardly depend on it. This is Optimal Brain Surgeon for whole channels, with a Kronecker-factored curvature. For each
layer that reads a group, two matrices are measured on samples: the covariance of the channels, and the covariance of
the outputs' gradients with respect to them. With P the inverse of the first and M the second, losing channel j adds
M[j, j] / P[j, j] to the squared error of the outputs. The cheapest channel goes, both matrices are updated for its
work having passed to the others, and so on. So of two channels that say the same, only one is cheap.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from workbench.network.graph import name_of
from workbench.network.tensors import Array
from workbench.training.module.head import final_activation
from workbench.training.module.layer import Layer
from workbench.training.module.operators.table import OPERATORS
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.trace import stretch

_ROWS_FOR_A_CHANNEL, _FEWEST_ROWS = 16, 2048
_DAMPING = 0.01
_MOST_ROUNDS = 128  # A wider group loses several channels in each.


class Ranking(NamedTuple):
    numbers: Array  # The group's channels, the cheapest first.
    losses: Array  # At index n, the error with the first n of them gone.


def rank_channels(
    model: ir.Model, channels: ChannelGraph, runs: Sequence[Sequence[Tensor]], advance: Callable[[], None]
) -> list[Ranking]:
    """One for each group. `advance` is called twice for each run."""
    generator = torch.Generator().manual_seed(0)
    readings = [
        [
            _Reading(node, channels, group, len(runs), generator)
            for node in channels.readers
            if _reads(node, channels, group)
        ]
        for group in channels.groups
    ]
    every, taps = [each for group in readings for each in group], dict[str, Tensor]()

    def tapped(layer: Layer, x: Tensor, *rest: Any) -> Any:
        """The tap has the gradient through this layer alone, whatever else reads the tensor."""
        taps[layer.outputs[0]] = x = (
            x.view_as(x) if x.requires_grad else x.detach().requires_grad_(x.is_floating_point())
        )
        return OPERATORS[layer.op](layer, x, *rest)

    ends = [
        ending.inputs[0] or value if (ending := final_activation(value)) else value for value in model.graph.outputs
    ]
    run = stretch(model, model.graph.inputs, ends, OPERATORS | {node.op_type: tapped for node in channels.readers})
    squares = torch.zeros(len(ends))
    for inputs in runs:
        with torch.no_grad():
            squares += torch.stack([y.float().nan_to_num(0, 0, 0).square().mean() for y in run(*inputs)]) / len(runs)
            for reading in every:
                reading.take_values(taps[reading.name])
        advance()
    for reading in every:
        reading.invert()
    for inputs in runs:
        # The square of a random projection of the outputs' change is, on average, its squared length.
        with torch.enable_grad():
            projections = [
                (y * torch.randn(y.shape, generator=generator)).sum() / (square * y.numel() + 1e-30).sqrt()
                for y, square in zip(run(*inputs), squares, strict=True)
                if y.requires_grad
            ]
            tapped_values = [taps[reading.name] for reading in every]
            gradients = torch.autograd.grad(projections, tapped_values, materialize_grads=True)
        for reading, x, gradient in zip(every, tapped_values, gradients, strict=True):
            reading.take_gradient(x.detach(), gradient)
        advance()
    return [
        _ranked(group, [each.matrices() for each in own]) for group, own in zip(channels.groups, readings, strict=True)
    ]


def _reads(node: ir.Node, channels: ChannelGraph, group: Array) -> bool:
    return node.inputs[0] in channels.tensors and group[0] in channels.tensors[node.inputs[0]].numbers


class _Reading:
    """What one layer sees of one group. Each pixel is a row, and so is each repeat of a channel after a Flatten."""

    def __init__(
        self, node: ir.Node, channels: ChannelGraph, group: Array, runs: int, generator: torch.Generator
    ) -> None:
        assert node.inputs[0] is not None
        self.name, self._generator = name_of(node.outputs[0]), generator
        self._axis, numbers = channels.tensors[node.inputs[0]]
        places = np.flatnonzero(np.isin(numbers, group))
        self._places = torch.from_numpy(places[np.argsort(numbers[places], kind="stable")].reshape(len(group), -1).T)
        self._rows_of_a_run = ceil(max(_ROWS_FOR_A_CHANNEL * len(group), _FEWEST_ROWS) / runs)
        self._values: list[Tensor] = []
        self._gradients: list[Tensor] = []
        self._error = 0.0

    def take_values(self, x: Tensor) -> None:
        self._values.append(self._some(self._rows(x)))

    def invert(self) -> None:
        values = torch.cat(self._values).double()
        self._values, self._mean = [], values.mean(0).float()
        covariance = values.T.cov(correction=0)
        # With few rows, any channel would seem to follow from the others.
        variances = covariance.diagonal()
        variances += (_DAMPING + values.shape[1] / len(values)) * variances + 1e-8 * variances.mean() + 1e-20
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        self._unexplained = (self._inverse / self._inverse.diagonal()).float()

    def take_gradient(self, x: Tensor, gradient: Tensor) -> None:
        rows = self._rows(gradient)
        self._gradients.append(self._some(rows))
        residuals = (self._rows(x) - self._mean) @ self._unexplained
        self._error += float((rows * residuals).sum(0).double().square().sum())

    def matrices(self) -> tuple[Tensor, Tensor]:
        gradients = torch.cat(self._gradients).double()
        metric = gradients.T @ gradients
        # Neighbouring pixels err alike, which the factors leave out. The measured errors of single channels have it.
        estimate = float((metric.diagonal() / self._inverse.diagonal()).sum())
        return self._inverse, metric * (self._error / estimate if estimate else 0)

    def _rows(self, x: Tensor) -> Tensor:
        return x.movedim(self._axis, -1)[..., self._places].reshape(-1, self._places.shape[1]).nan_to_num(0, 0, 0)

    def _some(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self._generator)[: self._rows_of_a_run]]


def _ranked(group: Array, matrices: list[tuple[Tensor, Tensor]]) -> Ranking:
    left, order, losses, count = torch.arange(len(group)), [], [0.0], ceil(len(group) / _MOST_ROUNDS)
    while len(left):
        costs = sum((metric.diagonal() / inverse.diagonal() for inverse, metric in matrices), torch.zeros(len(left)))
        by_cost = costs.argsort(stable=True)
        gone, rest, loss = by_cost[:count], by_cost[count:], 0.0
        for index, (inverse, metric) in enumerate(matrices):
            residual = torch.linalg.inv(inverse[gone][:, gone])
            loss += float((metric[gone][:, gone] * residual).sum())
            passed = -residual @ inverse[gone][:, rest]  # The lost channels, as sums of the others.
            crossed = passed.T @ (metric[gone][:, rest] + metric[gone][:, gone] @ passed / 2)
            matrices[index] = (
                inverse[rest][:, rest] + inverse[rest][:, gone] @ passed,
                metric[rest][:, rest] + crossed + crossed.T,
            )
        order += left[gone].tolist()
        losses += np.linspace(losses[-1], losses[-1] + max(loss, 0), len(gone) + 1)[1:].tolist()
        left = left[rest]
    return Ranking(group[order], np.array(losses))
