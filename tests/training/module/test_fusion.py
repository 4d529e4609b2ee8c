"""Later calls of a network in training follow a fused plan, and have to give what the first call does."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from tests.benchmarks.networks_training import exported
from workbench.training.module import fusion
from workbench.training.module.network import TrainableNetwork


class Forms(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.BatchNorm2d(3) for _ in range(7))
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.data += torch.rand(tensor.shape).to(tensor.dtype)

    def forward(self, x):
        plain, left, right, shared, doubled, unrectified, broadcast = self.norms
        x = plain(x).relu()
        x = (left(x) + right(x.sin())).relu()  # The shortcut comes later, and is the last to read x.
        y = shared(x)
        y = doubled(y.relu() * y)
        x = unrectified((y + y).relu()) + x
        return (x.mean(1, keepdim=True) + broadcast(x)).relu()


def test_a_fused_plan_gives_the_results_and_the_gradients_of_the_layers(monkeypatch):
    forms, real = [], fusion.batch_norm_with_epilogue

    def noted(*operands, has_relu):
        forms.append((operands[-1] is not None, has_relu))
        return real(*operands, has_relu=has_relu)

    monkeypatch.setattr(fusion, "batch_norm_with_epilogue", noted)
    torch.manual_seed(0)
    network, x = TrainableNetwork(exported(Forms(), 4)).train(), torch.randn(5, 3, 4, 4)
    (first,), (later,) = network(x), network(x)
    assert sorted(forms) == [(False, False)] * 4 + [(False, True)] + [(True, True)] * 2
    gradients = (torch.autograd.grad(y, list(network.parameters()), x) for y in (first, later))
    torch.testing.assert_close((first, next(gradients)), (later, next(gradients)))
