"""The architecture of YOLOv8s in PyTorch, with its decoding of boxes, for the GPU benchmark."""

import torch
from torch import nn
from torch.nn import functional

CLASSES, BINS, STRIDES = 80, 16, (8, 16, 32)


def conv(channels, filters, size=1, stride=1):
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.SiLU())


class C2f(nn.Module):
    def __init__(self, channels, filters, count=1, residual=False):
        super().__init__()
        half, self.residual = filters // 2, residual
        self.first, self.last = conv(channels, filters), conv((2 + count) * half, filters)
        self.blocks = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(count))

    def forward(self, x):
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Sppf(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first, self.last = conv(channels, channels // 2), conv(2 * channels, channels)

    def forward(self, x):
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class Detect(nn.Module):
    """Gives [batch, 4 + classes, anchors]. Boxes are in pixels."""

    def __init__(self, widths, size):
        super().__init__()

        def branches(hidden, outputs):
            return nn.ModuleList(
                nn.Sequential(conv(width, hidden, 3), conv(hidden, hidden, 3), nn.Conv2d(hidden, outputs, 1))
                for width in widths
            )

        self.boxes, self.classes = branches(64, 4 * BINS), branches(128, CLASSES)
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(BINS).float().view(1, BINS, 1, 1)
        for branch in self.boxes:  # Or every side of every box would be near the middle bin.
            nn.init.normal_(branch[-1].weight, std=0.5)
        grids = [torch.cartesian_prod(*[torch.arange(size // stride) + 0.5] * 2).flip(1) for stride in STRIDES]
        self.register_buffer("anchors", torch.cat(grids).T.contiguous())
        self.register_buffer(
            "strides", torch.cat([torch.full((len(g),), 1.0 * s) for g, s in zip(grids, STRIDES, strict=True)])
        )

    def forward(self, levels):
        branches = zip(levels, self.boxes, self.classes, strict=True)
        x = torch.cat([torch.cat((box(x), classes(x)), 1).flatten(2) for x, box, classes in branches], 2)
        bins, scores = x.split((4 * BINS, CLASSES), 1)
        bins = bins.unflatten(1, (4, BINS)).transpose(1, 2).softmax(1)
        before, after = self.expectation(bins).flatten(1, 2).chunk(2, 1)
        low, high = self.anchors - before, self.anchors + after
        return torch.cat((torch.cat(((low + high) / 2, high - low), 1) * self.strides, scores.sigmoid()), 1)


class YoloV8s(nn.Module):
    def __init__(self, size=640):
        super().__init__()
        self.p3 = nn.Sequential(
            conv(3, 32, 3, 2), conv(32, 64, 3, 2), C2f(64, 64, 1, True), conv(64, 128, 3, 2), C2f(128, 128, 2, True)
        )
        self.p4 = nn.Sequential(conv(128, 256, 3, 2), C2f(256, 256, 2, True))
        self.p5 = nn.Sequential(conv(256, 512, 3, 2), C2f(512, 512, 1, True), Sppf(512))
        self.up4, self.up3, self.down4, self.down5 = C2f(768, 256), C2f(384, 128), C2f(384, 256), C2f(768, 512)
        self.reduce3, self.reduce4 = conv(128, 128, 3, 2), conv(256, 256, 3, 2)
        self.detect = Detect((128, 256, 512), size)

    def forward(self, x):
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        p4 = self.up4(torch.cat((functional.interpolate(p5, scale_factor=2.0), p4), 1))
        p3 = self.up3(torch.cat((functional.interpolate(p4, scale_factor=2.0), p3), 1))
        p4 = self.down4(torch.cat((self.reduce3(p3), p4), 1))
        return self.detect((p3, p4, self.down5(torch.cat((self.reduce4(p4), p5), 1))))
