"""The networks of the GPU benchmark that come from PyTorch's own modules, by its default exporter."""

import copy
import tempfile
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tests.benchmarks.networks_cudnn import example_of, vit_base
from tests.benchmarks.peers_cudnn import HandFused, Plain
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
        self.layers = ViTForImageClassification(ViTConfig(num_labels=1000, layer_norm_eps=1e-6))

    def forward(self, x):
        return self.layers(x).logits

    def weights(self):
        """Under the names of `vit_base`, which is the same network."""
        state = {name.removeprefix("vit."): tensor.numpy() for name, tensor in self.layers.state_dict().items()}
        layers = {"patches": ["embeddings.patch_embeddings.projection"], "norm": ["layernorm"], "head": ["classifier"]}
        parts = {"norm1": ["layernorm_before"], "norm2": ["layernorm_after"], "fc1": ["mlp.fc1"], "fc2": ["mlp.fc2"]}
        parts |= {"qkv": [f"attention.{each}_proj" for each in "qkv"], "projection": ["attention.o_proj"]}
        for index, (part, names) in product(range(self.layers.config.num_hidden_layers), parts.items()):
            layers[f"block{index}_{part}"] = [f"layers.{index}.{name}" for name in names]
        return {"token": state["embeddings.cls_token"], "positions": state["embeddings.position_embeddings"]} | {
            layer + suffix: np.concatenate([state[f"{name}.{kind}"] for name in names])
            for layer, names in layers.items()
            for suffix, kind in (("", "weight"), ("_bias", "bias"))
        }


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
        """Only ViT has such a form. The others run eagerly, and a recurrent layer is one call to cuDNN already."""
        is_vit = isinstance(self.module, Vit)
        return HandFused(vit_base, self.module.weights(), dtype) if is_vit else self.plain(dtype)

    def compiled(self, dtype):
        """PyTorch's compiler leaves recurrent layers to cuDNN, outside its graph."""
        # The library's own ViT is a much slower peer than the plain form of the same network.
        is_vit, options = isinstance(self.module, Vit), {"freezing": True}
        module = Plain(vit_base, self.module.weights(), dtype).eval() if is_vit else self.plain(dtype)
        return torch.compile(module, fullgraph=not self.is_recurrent, dynamic=False, options=options)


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
