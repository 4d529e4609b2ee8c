"""Train `sample:digits`, and draw its calibration and validation images.

The digits are drawn here from jittered pen strokes, so the data is the project's own and each label is
the digit that was asked for. Needs PyTorch, which the workbench itself does not: `python scripts/train_digits.py`.
"""

import numpy as np
import torch
from PIL import Image, ImageDraw

from workbench.network.builtin import SAMPLES
from workbench.network.importers.builder import NetworkBuilder
from workbench.network.serialization import serialize
from workbench.network.shapes.inference import infer_shapes
from workbench.network.tensors import Array

FOLDER = SAMPLES / "digits"
# Each stroke is a row of points, two figures apiece: across, then down, from 0 to 9.
STROKES = [
    ["50 21 14 17 49 78 85 72 50 31"],
    ["32 50", "50 55 59"],
    ["12 30 70 83 56 19", "19 59 89"],
    ["11 40 81 73 44", "44 85 88 49 18"],
    ["60 33 06", "06 56 96", "61 65 69"],
    ["80 50 20", "20 22 14", "14 63 86 69 18"],
    ["70 32 16 39 79 86 54 16"],
    ["10 50 80", "80 55 39"],
    ["50 11 33 65 88 49 18 35 63 81 50"],
    ["82 50 11 24 64 82", "81 76 59"],
]
CHANNELS = (16, 32, 64)


def draw(digit: int, generator: np.random.Generator) -> Array:
    """A 28 × 28 grey image, light on dark."""
    canvas = Image.new("L", (112, 112))
    warp = np.diag([6.0, 8.0]) + generator.normal(0, 0.85, (2, 2))
    centre, width = generator.normal(56, 4, 2), int(generator.integers(6, 14))
    jitter = generator.normal(0, 0.6, (10, 10, 2))
    for stroke in STROKES[digit]:
        points = np.array([divmod(int(point), 10) + jitter[divmod(int(point), 10)] for point in stroke.split()])
        for _ in range(3):  # Cutting each corner rounds the stroke.
            cuts = np.stack([0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], 1)
            points = np.vstack([points[:1], cuts.reshape(-1, 2), points[-1:]])
        line = ((points - 4.5) @ warp + centre).ravel().tolist()
        ImageDraw.Draw(canvas).line(line, int(generator.integers(170, 256)), width, joint="curve")
    return np.asarray(canvas.reduce(4))


def draw_many(count: int, seed: int) -> tuple[Array, Array]:
    generator = np.random.default_rng(seed)
    labels = np.arange(count) % 10
    return np.stack([draw(int(digit), generator) for digit in labels]), labels


def train() -> torch.nn.Sequential:
    torch.manual_seed(0)
    layers = torch.nn
    network = layers.Sequential()
    for before, after in zip((1, *CHANNELS), CHANNELS, strict=False):
        convolution = layers.Conv2d(before, after, 3, padding=1, bias=False)
        network.extend([convolution, layers.BatchNorm2d(after), layers.ReLU(), layers.MaxPool2d(2)])
    network.extend([layers.Flatten(), layers.Linear(CHANNELS[-1] * 9, 10)])
    images, labels = draw_many(20_000, seed=0)
    x, y = torch.tensor(images)[:, None] / 255, torch.tensor(labels)
    epochs, batch = 3, 100
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(x) // batch)
    for epoch in range(epochs):
        for chosen in torch.randperm(len(x)).split(batch):  # type: ignore[no-untyped-call]
            loss = layers.functional.cross_entropy(network(x[chosen]), y[chosen])
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
        print(f"Epoch {epoch + 1}: loss {loss.item():.4f}")
    return network


def write_network(trained: torch.nn.Sequential) -> None:
    weights = iter(tensor.numpy() for tensor in trained.state_dict().values() if tensor.ndim)
    net = NetworkBuilder("digits")
    x = net.input("image", [1, 28, 28])
    for n in range(1, len(CHANNELS) + 1):
        kernel = net.weight(f"conv{n}.weight", next(weights))
        x = net.append("Conv", f"conv{n}", [x, kernel], kernel_shape=[3, 3], pads=[1] * 4)
        statistics = [net.weight(f"bn{n}.{part}", next(weights)) for part in ("scale", "bias", "mean", "variance")]
        x = net.append("Relu", f"relu{n}", [net.append("BatchNormalization", f"bn{n}", [x, *statistics])])
        x = net.append("MaxPool", f"pool{n}", [x], kernel_shape=[2, 2], strides=[2, 2])
    stored = [net.weight(f"fc.{part}", next(weights)) for part in ("weight", "bias")]
    net.output(net.append("Gemm", "fc", [net.append("Flatten", "flatten", [x]), *stored], transB=1), "logits")
    model = net.model()
    infer_shapes(model)
    (FOLDER / "network.onnx").write_bytes(serialize(model))


def write_images(name: str, count: int, seed: int) -> None:
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    rows = ["file,class_index"]
    for number, (image, label) in enumerate(zip(*draw_many(count, seed), strict=True)):
        Image.fromarray(image).save(FOLDER / name / f"{number:03}.png", optimize=True)
        rows.append(f"{number:03}.png,{label}")
    (FOLDER / name / "labels.csv").write_text("\n".join(rows) + "\n")


def main() -> None:
    write_images("calibration", 100, seed=1)
    write_images("validation", 200, seed=2)
    write_network(train())


if __name__ == "__main__":
    main()
