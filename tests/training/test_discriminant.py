import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from tests.support import network
from workbench.training.discriminant import start_as_discriminant
from workbench.training.module.network import TrainableNetwork


class Held:
    """Features in memory. The first tells the classes apart, once the second is taken off it."""

    def __init__(self, shape):
        random, self.count = torch.Generator().manual_seed(0), 600
        self.labels, rows = torch.arange(600) % 2, 0.05 * torch.randn(600, 16, generator=random)
        rows[:, :2] += 3 * torch.randn(600, 1, generator=random)
        rows[:, 0] += self.labels
        self.rows = rows.reshape(-1, *shape) + 5

    def read(self, indices):
        return [self.rows[list(indices)], self.labels[list(indices)]]


@pytest.mark.parametrize(
    ("layers", "weight", "shape", "is_dense"),
    [
        ("y = Gemm(x, w, b)", (16, 2), (16,), True),
        ("y = Gemm<transB=1>(x, w, b)", (2, 16), (16,), True),
        ("a = Conv(x, w, b) y = Flatten(a)", (2, 4, 2, 2), (4, 2, 2), True),
        ("a = Gemm(x, w, b) y = Tanh(a)", (16, 2), (16,), False),
    ],
)
def test_a_dense_head_discounts_what_varies_within_a_class_and_any_other_is_left(
    tmp_path, layers, weight, shape, is_dense
):
    text = f"head (float[N, {', '.join(map(str, shape))}] x) => (float[N, 2] y) {{ {layers} }}"
    weights = {"w": np.random.default_rng(0).normal(0, 0.01, weight), "b": np.zeros(2)}
    head, features = TrainableNetwork(network(tmp_path, text, weights)), Held(shape)
    (before,) = head(features.rows)
    assert start_as_discriminant(head, features, 2) == is_dense
    (after,) = head(features.rows)
    if is_dense:
        assert (after.argmax(1) == features.labels).float().mean() > 0.9  # The nearer mean alone gets 57%.
    else:
        assert torch.equal(after, before)


def test_a_feature_that_differs_between_the_views_of_a_sample_counts_for_less(tmp_path):
    """Both features tell the classes apart alike. The first varies between views, and the second between samples."""
    features, random = Held((16,)), torch.Generator().manual_seed(0)
    features.rows = torch.zeros(600, 16)
    noise = torch.randn(300, generator=random)
    features.rows[:, 0] = features.labels + torch.cat([noise, -noise])
    features.rows[:, 1] = features.labels + torch.cat([noise, noise])
    text = "head (float[N, 16] x) => (float[N, 2] y) { y = Gemm(x, w, b) }"
    head = TrainableNetwork(network(tmp_path, text, {"w": np.ones((16, 2)), "b": np.zeros(2)}))
    assert start_as_discriminant(head, features, 2, views=2)
    first, second = head.weights["w"][:2, 1].tolist()
    assert first / second == pytest.approx((1 + 1 / 8) / (3 + 1 / 8), rel=0.02)
