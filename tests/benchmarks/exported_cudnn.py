"""The networks of the GPU benchmark that come from PyTorch's own modules, by its default exporter."""

import copy
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tests.benchmarks.networks_cudnn import example_of
from tests.benchmarks.yolo_cudnn import YoloV8s
from workbench.network.importers.onnx_file import read_onnx


class Sequence(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind(256, 256, num_layers=2, batch_first=True)

    def forward(self, x):
        return self.layers(x)[0]


class Bert(nn.Module):
    """BERT-base. Token 0 is padding, which the attention masks."""

    def __init__(self):
        from transformers import BertConfig, BertModel

        super().__init__()
        self.layers = BertModel(BertConfig(), add_pooling_layer=False)

    def forward(self, x):
        return self.layers(x, attention_mask=(x > 0).long()).last_hidden_state


class Vit(nn.Module):
    def __init__(self):
        from transformers import ViTConfig, ViTForImageClassification

        super().__init__()
        self.layers = ViTForImageClassification(ViTConfig(num_labels=1000))

    def forward(self, x):
        return self.layers(x).logits


def tokens(batch, seed=0):
    """Sentences of 64 to 128 tokens, padded to 128."""
    draw = np.random.default_rng(seed).integers
    return draw(1, 30_000, (batch, 128)) * (np.arange(128) < draw(64, 129, (batch, 1)))


def from_torchvision(name):
    import torchvision

    return torchvision.models.get_model(name)


_TORCHVISION = ("efficientnet_b0", "convnext_tiny", "mobilenet_v3_large", "swin_t", "resnext50_32x4d")
# How to make each, and its inputs for a batch size and a seed.
NETWORKS = {
    "lstm": (partial(Sequence, nn.LSTM), partial(example_of, (200, 256))),
    "gru": (partial(Sequence, nn.GRU), partial(example_of, (200, 256))),
    "bert_base": (Bert, tokens),
    "vit_exported": (Vit, partial(example_of, (3, 224, 224))),
    "yolov8s": (YoloV8s, partial(example_of, (3, 640, 640))),
    **{name: (partial(from_torchvision, name), partial(example_of, (3, 224, 224))) for name in _TORCHVISION},
}


class Exported:
    """A seeded module and its ONNX file, at one batch size."""

    def __init__(self, name, batch):
        make, self.example = NETWORKS[name]
        torch.manual_seed(0)
        self.module = as_if_trained(make(), torch.from_numpy(self.example(8, seed=1)))
        self.is_recurrent = isinstance(self.module, Sequence)
        with tempfile.TemporaryDirectory() as folder:
            path, example = Path(folder, "network.onnx"), (torch.from_numpy(self.example(batch)),)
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
    if any(layer.training for layer in module.modules()):
        with torch.no_grad():
            module(samples)
    module.eval()
    for block in [each for each in module.modules() if isinstance(each, nn.Sequential)]:
        for (at, first), (after, second) in pairwise(enumerate(list(block))):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                block[at], block[after] = fuse_conv_bn_eval(first, second), nn.Identity()
    return module
