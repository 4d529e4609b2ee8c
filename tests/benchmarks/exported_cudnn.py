"""The networks of the GPU benchmark that come from PyTorch's own modules, by its default exporter."""

import copy
import tempfile
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tests.benchmarks.networks_cudnn import example_of
from workbench.network.importers.onnx_file import read_onnx


class Sequence(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind(256, 256, num_layers=2, batch_first=True)

    def forward(self, x):
        return self.layers(x)[0]


def from_torchvision(name):
    import torchvision

    return lambda: torchvision.models.get_model(name), (3, 224, 224)


NETWORKS = {
    "lstm": (lambda: Sequence(nn.LSTM), (200, 256)),
    "gru": (lambda: Sequence(nn.GRU), (200, 256)),
    **{name: from_torchvision(name) for name in ("efficientnet_b0", "convnext_tiny", "mobilenet_v3_large")},
}


class Exported:
    """A seeded module and its ONNX file, at one batch size."""

    def __init__(self, name, batch):
        make, self.sample_shape = NETWORKS[name]
        torch.manual_seed(0)
        self.module = as_if_trained(make(), torch.from_numpy(example_of(self.sample_shape, 8, seed=1)))
        self.is_recurrent = isinstance(self.module, Sequence)
        with tempfile.TemporaryDirectory() as folder:
            path, example = Path(folder, "network.onnx"), (torch.zeros(batch, *self.sample_shape),)
            names = {"input_names": ["x"], "output_names": ["y"]}
            torch.onnx.export(self.module, example, path, external_data=False, verbose=False, **names)
            self.model = read_onnx(path)

    def plain(self, dtype):
        module = copy.deepcopy(self.module).to("cuda", dtype)
        return module if self.is_recurrent else module.to(memory_format=torch.channels_last)

    def hand_fused(self, dtype):
        """A recurrent layer is one call to cuDNN already."""
        return self.plain(dtype)

    def compiled(self, dtype):
        """PyTorch's compiler leaves recurrent layers to cuDNN, outside its graph."""
        options = {"freezing": True}
        return torch.compile(self.plain(dtype), fullgraph=not self.is_recurrent, dynamic=False, options=options)


def as_if_trained(module, samples):
    """A new network hardly depends on its input. This gives each layer a say, and folds batch normalization."""
    for name, parameter in module.named_parameters():
        if name.endswith("layer_scale"):
            nn.init.constant_(parameter, 0.5)
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.constant_(layer.weight, 0.5)
            nn.init.constant_(layer.bias, 0.5)
            layer.train()
    with torch.no_grad():
        module(samples)
    module.eval()
    for block in [each for each in module.modules() if isinstance(each, nn.Sequential)]:
        for (at, first), (after, second) in pairwise(enumerate(list(block))):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                block[at], block[after] = fuse_conv_bn_eval(first, second), nn.Identity()
    return module
