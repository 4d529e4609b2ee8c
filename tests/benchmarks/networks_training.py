"""ResNet-50 and AlexNet as they are trained, with batch normalization and dropout, in plain PyTorch."""

import io
import warnings

import onnx
import onnx_ir as ir
import torch
from torch import nn


class Bottleneck(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.main = nn.Sequential(
            *_normalized(channels, width, 1),
            nn.ReLU(inplace=True),
            *_normalized(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *_normalized(width, 4 * width, 1),
        )
        changes = stride > 1 or channels != 4 * width
        self.shortcut = nn.Sequential(*_normalized(channels, 4 * width, 1, stride)) if changes else nn.Identity()

    def forward(self, x):
        y = self.main(x)
        y += self.shortcut(x)
        return y.relu_()


def _normalized(channels, filters, size, stride=1):
    normalization = nn.BatchNorm2d(filters)
    for tensor in (*normalization.parameters(), normalization.running_mean, normalization.running_var):
        tensor.data += 0.01 * torch.rand(filters)  # The exporter would merge tensors that are equal.
    return nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), normalization


def resnet50(classes=1000):
    layers, channels = [*_normalized(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, (width, depth) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3))):
        for index in range(depth):
            layers.append(Bottleneck(channels, width, 2 if stage and not index else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def alexnet(classes=1000, size=224):
    """As torchvision has it, without the pooling to 6×6 that does nothing at 224×224."""

    def convolution(*arguments):
        return nn.Conv2d(*arguments), nn.ReLU(inplace=True)

    features = nn.Sequential(
        *convolution(3, 64, 11, 4, 2),
        nn.MaxPool2d(3, 2),
        *convolution(64, 192, 5, 1, 2),
        nn.MaxPool2d(3, 2),
        *convolution(192, 384, 3, 1, 1),
        *convolution(384, 256, 3, 1, 1),
        *convolution(256, 256, 3, 1, 1),
        nn.MaxPool2d(3, 2),
        nn.Flatten(),
    )
    width = features(torch.zeros(1, 3, size, size)).shape[1]
    hidden = [(nn.Dropout(), nn.Linear(inputs, 4096), nn.ReLU(inplace=True)) for inputs in (width, 4096)]
    return nn.Sequential(features, *hidden[0], *hidden[1], nn.Linear(4096, classes))


def network_named(name, size, classes=1000):
    torch.manual_seed(0)
    return resnet50(classes) if name == "resnet50" else alexnet(classes, size)


def exported(module, size):
    """With nothing folded away, so that the graph has the same layers to train as the module.

    An exporter drops dropout from a module that is not training, so those layers alone are left in training mode.
    """
    module.eval()
    for layer in module.modules():
        layer.training = isinstance(layer, nn.Dropout)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(2, 3, size, size),),
            content,
            dynamo=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            opset_version=17,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}},
        )
    module.train()
    model = ir.from_proto(onnx.load_from_string(content.getvalue()))
    for node in model.graph:
        if node.op_type == "Dropout":  # As files for inference have it.
            node.resize_inputs(2)
    return model
