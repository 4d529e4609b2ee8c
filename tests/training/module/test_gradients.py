"""Gradients and batch statistics against those of the PyTorch module that a network was exported from."""

import pytest

pytest.importorskip("torch")

import torch

from tests.training.module.torch_models import AlexNet, Lstm, ResNet, SegNet, ViT, exported, made
from workbench.training.module.checks import check_network
from workbench.training.module.network import TrainableNetwork

OPEN_BATCH = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}


def assert_same_gradients(original, model, batching):
    network = TrainableNetwork(model)
    assert network.batching == batching
    assert check_network(network) == ()
    x = torch.randn(5, *original.shape)
    expected, (actual,) = original.train()(x), network.train()(x)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    direction = torch.randn_like(expected)
    (expected * direction).sum().backward()
    (actual * direction).sum().backward()

    ours = {name.replace(".", "_"): weight.grad for name, weight in network.weights.items()}
    theirs = {name.replace(".", "_"): weight.grad for name, weight in original.named_parameters()}
    assert ours.keys() == theirs.keys()
    for name, gradient in theirs.items():
        assert gradient.abs().max() > 0
        assert (ours[name] - gradient).abs().max() <= 1e-4 * gradient.abs().max(), name

    saved = {name.replace(".", "_"): v.const_value for name, v in network.to_onnx().graph.initializers.items()}
    for name, statistic in original.named_buffers():
        if statistic.ndim:
            torch.testing.assert_close(torch.tensor(saved[name.replace(".", "_")].numpy()), statistic)


@pytest.mark.parametrize(
    ("kind", "batching"),
    [(ResNet, "as written"), (AlexNet, "freed"), (ViT, "mapped"), (Lstm, "as written"), (SegNet, "as written")],
)
def test_gradients_match_pytorch_s_own(tmp_path, kind, batching):
    original = made(kind)
    assert_same_gradients(original, exported(original, tmp_path), batching)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", [ResNet, AlexNet, ViT, Lstm, SegNet])
def test_every_tensor_follows_the_module_to_another_device(tmp_path, kind):
    """PyTorch's meta device stands in for a GPU. It too refuses a tensor that has stayed on the host."""
    network = TrainableNetwork(exported(made(kind), tmp_path)).to("meta").train()
    network(torch.zeros(5, *kind.shape, device="meta"))[0].sum().backward()
    assert {weight.grad.device.type for weight in network.parameters()} == {"meta"}


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    ("kind", "options", "batching"),
    [
        (ViT, OPEN_BATCH, "as written"),
        (ViT, {"opset_version": 14, "batch": 2}, "mapped"),
        (Lstm, OPEN_BATCH | {"opset_version": 9}, "as written"),
        (AlexNet, {"batch": 4, "opset_version": 11}, "freed"),
        (ResNet, {"opset_version": 7}, "as written"),
    ],
)
def test_they_match_however_the_network_was_exported(tmp_path, kind, options, batching):
    original = made(kind)
    assert_same_gradients(original, exported(original, tmp_path, **options), batching)
