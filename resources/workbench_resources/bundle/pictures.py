"""From an image to a network's input. The workbench calibrates and validates through this same code."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
_UNSAID = {"black_level": 0, "white_level": None, "transparency": "auto"}


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in a network's input. Each is a width and a height, or a left and a top."""

    picture: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int]  # Of the resized picture. It is negative where that is cropped.
    input: tuple[int, int]

    def in_picture(self, corners: NDArray[Any]) -> NDArray[Any]:
        """Boxes in the input's pixels, in those of the picture."""
        sides = np.array(self.picture * 2)
        return np.asarray(((corners - self.corner * 2) * sides / (self.resized * 2)).clip(0, sides))

    def over_picture(self, classes: NDArray[Any]) -> NDArray[Any]:
        """A map over the input, at any resolution, at each pixel of the picture. It is -1 outside the input."""
        places = []
        for axis, cells in ((1, classes.shape[0]), (0, classes.shape[1])):
            centres = (np.arange(self.picture[axis]) + 0.5) * self.resized[axis] / self.picture[axis]
            places.append(np.floor((centres + self.corner[axis]) * cells / self.input[axis]).clip(-1, cells) + 1)
        rows, columns = (place.astype(int) for place in places)
        return np.asarray(np.pad(classes, 1, constant_values=-1)[rows[:, None], columns])


def _nearest(size: int, low: int, high: int, first: int, step: int) -> int:
    """The size that the network takes which is closest to a picture's own."""
    steps = max(0, (max(size, low) - first + step // 2) // step)
    return first + step * (min(steps, (high - first) // step) if high else steps)


@dataclass(frozen=True)
class PictureInput:
    """An input that takes pictures. `steps` is the `preprocessing` of a manifest."""

    steps: Mapping[str, Any]
    dtype: str
    channels: int
    channels_first: bool
    # None where the network takes any size.
    height: int | None
    width: int | None
    # For those two: the smallest size, the largest or 0, a size that fits the layers, and the step to the next.
    limits: Sequence[Sequence[int]] = ()

    @classmethod
    def of(
        cls, shape: Sequence[int | None], dtype: str, steps: Mapping[str, Any], limits: Sequence[Sequence[int]] = ()
    ) -> PictureInput | None:
        """None if one sample of this shape is no grey or colour picture in the layout that `steps` allow."""
        sizes = list(shape[1:] if len(shape) == 4 and shape[0] == 1 else shape)
        if len(sizes) == 2 and None not in sizes and steps["layout"] != "auto":
            sizes = [1, *sizes] if steps["layout"] == "chw" else [*sizes, 1]
        if len(sizes) != 3:
            return None
        for layout, channels, sides in (("chw", sizes[0], sizes[1:]), ("hwc", sizes[2], sizes[:2])):
            own = tuple(limits[-2:] if layout == "chw" else limits[-3:-1])
            if steps["layout"] in ("auto", layout) and channels in (1, 3) and 1 not in sides:
                return cls(
                    steps, dtype, channels or 0, layout == "chw", sides[0], sides[1], own if None in sides else ()
                )
        return None

    def placement(self, image: Image.Image) -> Placement:
        width, height = image.size
        if self.width or self.height:
            width = self.width or max(1, round(image.width * (self.height or 0) / image.height))
            height = self.height or max(1, round(image.height * width / image.width))
        if self.limits:
            height, width = (
                self.height or _nearest(height, *self.limits[0]),
                self.width or _nearest(width, *self.limits[1]),
            )
        if self.width is None and self.height is None and (width, height) == image.size:
            return Placement(image.size, image.size, (0, 0), image.size)
        zooms = width / image.width, height / image.height
        if self.steps["resize"] == "stretch":
            return Placement(image.size, (width, height), (0, 0), (width, height))
        if self.steps["resize"] == "letterbox":
            across, down = (max(1, round(side * min(zooms))) for side in image.size)
            corner = (width - across) // 2, (height - down) // 2
        else:
            # As timm and torchvision do: the short side is rounded down first, and the long one follows from that.
            wide, high = (math.floor(side / self.steps["crop_fraction"] + 1e-9) for side in (width, height))
            across = max(wide, high * image.width // image.height)
            down = max(high, wide * image.height // image.width)
            corner = -round((across - width) / 2), -round((down - height) / 2)
        return Placement(image.size, (across, down), corner, (width, height))

    def batch_of(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """Samples × height × width × channels, if the array holds a uint8 picture in each row.

        None for any other array, and for one that has the input's own type and shape. Those go in as they are.
        """
        if array.dtype != np.uint8 or not array.size or self.takes_as_it_is(array):
            return None
        array = array[:, 0] if array.ndim == 5 and array.shape[1] == 1 else array
        if array.ndim != 4:
            return array[..., None] if array.ndim == 3 else None
        both = (array.transpose(0, 2, 3, 1), array)[:: 1 if self.channels_first else -1]
        views, size = [view for view in both if view.shape[3] in (1, 3, 4)], (self.height, self.width)
        return min(views, key=lambda view: (view.shape[1:3] != size, view.shape[3] == 4), default=None)

    def takes_as_it_is(self, batch: NDArray[Any]) -> bool:
        sides = self.height, self.width
        wanted = (self.channels, *sides) if self.channels_first else (*sides, self.channels)
        is_shaped = batch.ndim > 3 and all(
            size in (None, given) for size, given in zip(wanted, batch.shape[-3:], strict=True)
        )
        return is_shaped and batch.dtype == self.dtype

    def is_one(self, array: NDArray[Any]) -> bool:
        """Whether an array of pictures is a single one, with no first axis of samples."""
        if array.ndim != 3:
            return array.ndim == 2
        return array.shape[2] in (1, 3, 4) or (self.channels_first and len(array) == self.channels)

    def prepared(self, picture: str | Path | Image.Image | NDArray[Any]) -> tuple[NDArray[Any], Placement]:
        """The input's values for a file, a Pillow image or a row of `batch_of`, and where the picture lies in them."""
        image = decoded(picture, self.steps)
        return self.values(self.fitted(image)), self.placement(image)

    def fitted(self, image: Image.Image) -> Image.Image:
        """In the input's size and number of channels."""
        image, place = image.convert("L" if self.channels == 1 else "RGB"), self.placement(image)
        canvas = Image.new(image.mode, place.input, (self.steps["padding"],) * self.channels)
        canvas.paste(image.resize(place.resized, Image.Resampling[self.steps["interpolation"].upper()]), place.corner)
        return canvas

    def values(self, image: Image.Image) -> NDArray[Any]:
        """Of a fitted image. An integer input takes the pixels themselves."""
        pixels = np.atleast_3d(np.asarray(image))
        pixels = pixels[..., ::-1] if self.steps["order"] == "bgr" else pixels
        if np.dtype(self.dtype).kind == "f":
            mean, deviation = (np.asarray(self.steps[name], np.float32) for name in ("mean", "deviation"))
            pixels = (pixels.astype(np.float32) / self.steps["divisor"] - mean) / deviation
        return np.ascontiguousarray(pixels.transpose(2, 0, 1) if self.channels_first else pixels, self.dtype)


def opened(path: str | Path) -> Image.Image:
    """Pillow goes by a file's content and not its name, and would have Ghostscript run one that holds PostScript."""
    Image.init()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def image_of(pixels: NDArray[Any]) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def decoded(
    path: str | Path | Image.Image | NDArray[Any], steps: Mapping[str, Any] = _UNSAID, *, is_surveyed: bool = False
) -> Image.Image:
    """Upright, in 8 bits, and without transparency. Raises OSError for a file that is no whole image.

    So it does for a picture whose range or background `steps` leave in doubt, unless its whole dataset `is_surveyed`.
    """
    try:
        path = image_of(path) if isinstance(path, np.ndarray) else path
        with nullcontext(path) if isinstance(path, Image.Image) else opened(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if is_deep(image):
                return _in_8_bits(image, steps, is_surveyed).convert("RGB")
            if not image.has_transparency_data:
                return image.convert("RGB")
            if steps["transparency"] == "auto" and not is_surveyed and hangs_on_transparency(image):
                raise ValueError("its transparency is part of the picture. Put it on a background first")
            return flattened(image, steps["transparency"])
    except (ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise OSError(f"{path} cannot be read as an image: {error}") from error


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits a pixel, so that its type does not say which value is white."""
    return image.mode.startswith(("I", "F"))


def evident_white(low: float, high: float, *, is_float: bool) -> float | None:
    """The value of white, where values from `low` to `high` leave no doubt of it. Filters overshoot a little."""
    for white in (1, 255) if is_float else (65535,):
        if low >= -0.1 * white and white / 4 < high <= 1.1 * white:
            return white
    return None


def _in_8_bits(image: Image.Image, steps: Mapping[str, Any], is_surveyed: bool) -> Image.Image:
    levels = np.asarray(image, np.float64)
    if not np.isfinite(levels).all():
        raise ValueError("it holds inf or NaN")
    black, white, is_float = steps["black_level"], steps["white_level"], image.mode == "F"
    if white is None and (white := evident_white(levels.min(), levels.max(), is_float=is_float)) is None:
        if not is_surveyed:
            raise ValueError(f"its values end at {levels.max():g}, and nothing says which is white. Scale it to 8 bits")
        white = 65535 if not is_float else 1 if levels.max() <= 1 else 255
    return Image.fromarray(np.rint((levels - black) * 255 / (white - black)).clip(0, 255).astype(np.uint8))


def flattened(image: Image.Image, transparency: str) -> Image.Image:
    image = image.convert("RGBA")
    if transparency in ("on-white", "on-black"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, transparency.removeprefix("on-")), image)
    return (image.getchannel("A") if transparency == "as-picture" else image).convert("RGB")


def hangs_on_transparency(image: Image.Image) -> bool:
    """Whether dropping the transparency would lose the shape, or show colours that it hides."""
    image = image.convert("RGBA")
    if np.ptp(np.asarray(image.getchannel("A"))) == 0:
        return False
    bare, *on_grounds = (np.asarray(flattened(image, way), np.float32) for way in ("drop", "on-white", "on-black"))
    bare_contrast, *contrasts = (float(pixels.std(axis=(0, 1)).max()) for pixels in (bare, *on_grounds))
    return bare_contrast < max(contrasts) / 8 or all(np.abs(bare - pixels).mean() > 8 for pixels in on_grounds)
