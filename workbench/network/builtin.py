"""The networks that are opened by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from workbench.base.errors import unknown_name
from workbench_resources import RESOURCES

SAMPLES = RESOURCES / "samples"


@dataclass(frozen=True)
class Builtin:
    title: str
    summary: str
    # The preset that its images need, if it takes images.
    preprocess: str | None = None
    has_data: bool = False
    # The settings of preprocessing in which its publisher's configuration differs from that preset.
    settings: Mapping[str, object] = field(default_factory=dict)


def _imagenet_classifier(title: str, megabytes: int, crop_fraction: float) -> Builtin:
    summary = f"ImageNet classifier. Downloads {megabytes} MB."
    return Builtin(title, summary, "imagenet", settings={"interpolation": "bicubic", "crop_fraction": crop_fraction})


BUILTINS = {
    "sample:cartpole": Builtin("Cart-pole policy", "Balances a pole. Ends in a MATLAB layer that needs repair."),
    "sample:digits": Builtin(
        "Digit classifier", "A small CNN, with images to calibrate and validate it.", "unit", has_data=True
    ),
    "pretrained:resnet18": _imagenet_classifier("ResNet-18", 47, 0.95),
    "pretrained:resnet50": _imagenet_classifier("ResNet-50", 102, 0.875),
    "pretrained:mobilenetv3-small": _imagenet_classifier("MobileNetV3-small", 10, 0.875),
    "pretrained:efficientnet-b0": _imagenet_classifier("EfficientNet-B0", 21, 0.875),
    "pretrained:vit-base": Builtin("ViT-Base", "ImageNet classifier, a transformer. Downloads 346 MB.", "signed"),
}


def is_builtin(location: str) -> bool:
    """Whether it names no file of the user's. Observations that are made up from ranges need none."""
    return location.startswith(("sample:", "pretrained:", "made-up:"))


def builtin_at(location: str) -> Builtin:
    if location not in BUILTINS:
        raise unknown_name("built-in network", location, BUILTINS)
    return BUILTINS[location]


def path_of(location: str) -> Path:
    """The file or folder at a location: a path, or a place among the samples such as `sample:digits/validation`."""
    return SAMPLES / location.removeprefix("sample:") if location.startswith("sample:") else Path(location)
