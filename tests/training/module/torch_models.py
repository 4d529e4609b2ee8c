"""Small networks of the well-known kinds, written in PyTorch, and their ONNX forms."""

import warnings

import torch
from torch import nn
from torch.nn import functional

from tests.support import network
from workbench.network.importers.onnx_file import read_onnx


def block(inputs, outputs, kernel=3, stride=1, groups=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)
    )


class ResNet(nn.Module):
    shape = (3, 16, 16)

    def __init__(self):
        super().__init__()
        self.stem, self.a, self.b = block(3, 8, 5, 2), block(8, 8), block(8, 8)
        self.c, self.d, self.shortcut = block(8, 16, stride=2), block(16, 16), block(8, 16, 1, 2)
        self.fc = nn.Linear(16, 4)

    def forward(self, x):
        x = functional.max_pool2d(self.stem(x).relu(), 3, 2, 1)
        x = (x + self.b(self.a(x).relu())).relu()
        x = (self.shortcut(x) + self.d(self.c(x).relu())).relu()
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


class AlexNet(nn.Module):
    shape = (3, 31, 31)

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 5, 2, 1), nn.Conv2d(8, 12, 3, padding=1, groups=2)
        self.dense = nn.Sequential(nn.Linear(108, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, x):
        x = functional.max_pool2d(functional.local_response_norm(self.first(x).relu(), 5, 0.5), 3, 2)
        return self.dense(functional.max_pool2d(self.second(x).relu(), 3, 2).reshape(-1, 108))


class ViT(nn.Module):
    shape = (3, 8, 8)

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 4, 4)
        self.token, self.positions = nn.Parameter(torch.randn(1, 1, 12)), nn.Parameter(torch.randn(1, 5, 12))
        self.norms, self.attention = nn.ModuleList(nn.LayerNorm(12) for _ in range(3)), nn.MultiheadAttention(12, 3)
        self.mlp, self.head = nn.Sequential(nn.Linear(12, 20), nn.GELU(), nn.Linear(20, 12)), nn.Linear(12, 4)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = (torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions).transpose(0, 1)
        y = self.norms[0](x)
        x = x + self.attention(y, y, y, need_weights=False)[0]
        x = x + self.mlp(self.norms[1](x))
        return self.head(self.norms[2](x)[0])


class Lstm(nn.Module):
    shape = (6, 5)

    def __init__(self):
        super().__init__()
        self.lstm, self.fc = nn.LSTM(5, 7, 2, batch_first=True, bidirectional=True), nn.Linear(14, 4)

    def forward(self, x):
        return self.fc(self.lstm(x)[0].mean(1))


class SegNet(nn.Module):
    shape = (3, 8, 8)

    def __init__(self):
        super().__init__()
        self.encoder, self.middle, self.decoder = block(3, 6), block(6, 6), nn.Conv2d(6, 3, 3, padding=1)

    def forward(self, x):
        x, indices = functional.max_pool2d(self.encoder(x).relu(), 2, return_indices=True)
        return self.decoder(functional.max_unpool2d(self.middle(x).relu(), indices, 2))

    def as_onnx(self, folder):
        """As MATLAB exports one. PyTorch's exporters write no MaxUnpool."""
        weights = {name: x.numpy() for name, x in self.state_dict().items() if x.ndim}
        weights = {name.replace(".", "_"): array for name, array in weights.items()}

        def normalized(name, x):
            statistics = f"{name}_1_weight, {name}_1_bias, {name}_1_running_mean, {name}_1_running_var"
            return f"""{name}0 = Conv<pads=[1,1,1,1]>({x}, {name}_0_weight)
                {name}1 = BatchNormalization({name}0, {statistics})
                {name} = Relu({name}1)"""

        text = f"""segnet (float[1,3,8,8] x) => (float[1,3,8,8] y) {{
            {normalized("encoder", "x")}
            pooled, indices = MaxPool<kernel_shape=[2,2], strides=[2,2]>(encoder)
            {normalized("middle", "pooled")}
            unpooled = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(middle, indices)
            y = Conv<pads=[1,1,1,1]>(unpooled, decoder_weight, decoder_bias)
        }}"""
        return network(folder, text, weights)


def made(kind):
    """With no two weights or statistics alike."""
    torch.manual_seed(0)
    module = kind().eval()
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(0.1 * torch.rand_like(tensor))
    return module


def exported(module, folder, batch=1, **options):
    """With its batch norms and its weights as they are, under PyTorch's names for them."""
    if hasattr(module, "as_onnx"):
        return module.as_onnx(folder)
    options = {"dynamo": False, "do_constant_folding": False, "opset_version": 17} | options
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (torch.zeros(batch, *module.shape),), folder / "exported.onnx", **options)
    return read_onnx(folder / "exported.onnx")
