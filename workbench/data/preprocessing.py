"""How an image becomes a network's input. It is stored once, for calibration, validation and the bundle."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from workbench.base.errors import unknown_name
from workbench.base.records import Record, parse_settings


def _one_or_three(given: object) -> object:
    numbers = re.split(r"[\s,;]+", given.strip(" []()")) if isinstance(given, str) else given
    numbers = [numbers] if isinstance(numbers, int | float) else numbers
    if isinstance(numbers, list | tuple) and len(numbers) not in (1, 3):
        raise ValueError("it needs one number, or three")
    return numbers


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# Who chose the preprocessing.
Origin = Literal["user", "network", "labels"]
ORIGINS: dict[Origin | None, str] = {
    "network": "It comes from the network or its publisher.",
    "labels": "This preset fits the labels.",
}
# These say how the files hold their pictures, and not what the network takes, so they are no part of a preset.
DECODING = ("black_level", "white_level", "transparency")
_NORMALIZING = ("order", "layout", "divisor", "mean", "deviation")
_FLATTENING = {"on-white": "Put on white", "on-black": "Put on black", "as-picture": "Take the opacity as the picture"}


class Preprocessing(Record):
    """Resize, order the channels, then `(pixel / divisor - mean) / deviation`. The input's shape gives the size."""

    resize: Literal["stretch", "crop", "letterbox"] = Field(
        default="stretch",
        title="Resize",
        description="stretch changes the proportions; crop keeps the centre; letterbox keeps all, between bars.",
    )
    crop_fraction: float = Field(
        default=1.0, ge=0.1, le=1, title="Crop keeps", description="The share of the short side that crop keeps."
    )
    padding: int = Field(default=114, ge=0, le=255, title="Bars", description="The grey level of letterbox's bars.")
    interpolation: Literal["bilinear", "bicubic", "nearest"] = Field(
        default="bilinear", title="Interpolation", description="Use the one that the network was trained with."
    )
    order: Literal["rgb", "bgr"] = Field(
        default="rgb", title="Channel order", description="Networks from Caffe and OpenCV mostly take bgr."
    )
    layout: Literal["auto", "chw", "hwc"] = Field(
        default="auto", title="Layout", description="Channels first or last. auto reads it from the input's shape."
    )
    divisor: Positive = Field(default=1.0, title="Divide by", description="255 brings pixels to between 0 and 1.")
    mean: Annotated[tuple[FiniteFloat, ...], BeforeValidator(_one_or_three)] = Field(
        default=(0.0,), title="Mean", description="Subtracted next: one number, or three in the channels' order."
    )
    deviation: Annotated[tuple[Positive, ...], BeforeValidator(_one_or_three)] = Field(
        default=(1.0,), title="Deviation", description="Divided by last: one number, or three in the channels' order."
    )
    black_level: FiniteFloat = Field(
        default=0.0, title="Black is", description="The value of black in 16-bit and float images."
    )
    white_level: Annotated[FiniteFloat | None, BeforeValidator(lambda given: None if given == "" else given)] = Field(
        default=None, title="White is", description="The value of white in 16-bit and float images, such as 4095."
    )
    transparency: Literal["auto", "drop", "on-white", "on-black", "as-picture"] = Field(
        default="auto",
        title="Transparency",
        description="Drop it, put the picture on a background, or take the opacity itself as the picture. "
        "auto drops it, and asks where that would lose the picture.",
    )

    @model_validator(mode="after")
    def _white_is_above_black(self) -> Self:
        if self.black_level if self.white_level is None else self.white_level <= self.black_level:
            raise ValueError("white_level must be given, and above black_level")
        return self

    @property
    def preset(self) -> str:
        return next((name for name in PRESETS if self.with_preset(name) == self), "custom")

    @property
    def normalization(self) -> "Preprocessing":
        """Only the steps that follow the resizing, which an engine can do itself."""
        return Preprocessing().changed(**{field: getattr(self, field) for field in _NORMALIZING})

    @property
    def for_bytes(self) -> "Preprocessing":
        """The steps that are left to the caller of such an engine."""
        return self.changed(**{field: getattr(Preprocessing(layout="hwc"), field) for field in _NORMALIZING})

    def with_preset(self, name: str) -> "Preprocessing":
        return preset_named(name).changed(**{field: getattr(self, field) for field in DECODING})

    def edited(self, settings: Mapping[str, object]) -> "Preprocessing":
        return parse_settings(Preprocessing, dict(self) | dict(settings), "preprocessing")

    def in_words(self) -> str:
        fitting = {
            "stretch": "Resize to fit",
            "crop": f"Resize and keep the centre {self.crop_fraction:.1%}",
            "letterbox": f"Resize to fit between bars of level {self.padding}",
        }
        phrases = [f"{fitting[self.resize]} ({self.interpolation})"]
        if self.white_level is not None:
            phrases.insert(0, f"Read {self.black_level:g} as black and {self.white_level:g} as white")
        if self.transparency in _FLATTENING:
            phrases.insert(0, _FLATTENING[self.transparency])
        if self.order == "bgr":
            phrases.append("order as BGR")
        if self.divisor != 1:
            phrases.append(f"divide by {self.divisor:g}")
        if any(self.mean):
            phrases.append(f"subtract {', '.join(f'{value:g}' for value in self.mean)}")
        if set(self.deviation) != {1}:
            phrases.append(f"divide by {', '.join(f'{value:g}' for value in self.deviation)}")
        return "; ".join([phrases[0], *(phrase[0].lower() + phrase[1:] for phrase in phrases[1:])]) + "."


PRESETS = {
    "imagenet": Preprocessing(
        resize="crop", crop_fraction=0.875, divisor=255, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)
    ),
    "unit": Preprocessing(divisor=255),
    "signed": Preprocessing(divisor=255, mean=(0.5,), deviation=(0.5,)),
    "caffe": Preprocessing(resize="crop", crop_fraction=0.875, order="bgr", mean=(104, 117, 123)),
    "yolo": Preprocessing(resize="letterbox", divisor=255),
    "none": Preprocessing(),
}


def preset_named(name: str) -> Preprocessing:
    if name not in PRESETS:
        raise unknown_name("preprocessing preset", name, PRESETS)
    return PRESETS[name]
