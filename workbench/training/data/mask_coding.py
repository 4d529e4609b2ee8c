"""Which class each value or colour of the masks stands for.

One mask cannot tell: 255 is the object in a black and white mask, and marks ignored pixels among the values 0, 1 and 2.
So all the masks are surveyed first. A pixel's code is its grey value, or else its colour.

- Codes such as 0, 1, 2 are the class numbers themselves, and 255 is ignored. So are the indices of a shared palette.
- Other greys, and colours, are numbered in sorted order. Pascal VOC's colour for borders is ignored.
- Black and white masks whose edges were smoothed, or that were saved as JPEG, are cut at mid-grey.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from workbench.base.errors import InputError
from workbench.base.limits import MASK_CLASSES, PIXELS, checked_size
from workbench.base.records import Record
from workbench.network.tensors import Array
from workbench.training.data.records import IGNORED
from workbench_resources.bundle.pictures import opened

_COLOUR, _TRANSPARENT, _VOC_BORDER = 2**24, -1, 2**24 + 0xE0E0C0
_FEW_THIN_CLASSES = 4


@dataclass(frozen=True)
class Mask:
    path: Path
    codes: Array
    indices: Array | None  # Into its palette, if it has one.

    @classmethod
    def read(cls, path: Path) -> "Mask":
        checked_size(path)
        try:
            with opened(path) as stored:
                PIXELS.check(stored.width * stored.height, f"{path} has")
                image = ImageOps.exif_transpose(stored)
                return cls(path, _codes_of(image), np.asarray(image) if image.mode == "P" else None)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"The mask {path} cannot be read as an image.", "Save it again as PNG.") from error


class MaskCoding(Record):
    by_index: bool  # Whether palette indices take the place of codes.
    is_cut: bool  # Whether codes are cut at mid-grey into 0 and 255.
    numbers: dict[int, int]  # The class of each code, or IGNORED.
    names: tuple[str, ...]

    def classes_of(self, mask: Mask, rows: Array, columns: Array) -> Array:
        """At these places of the mask."""
        codes = (mask.indices if self.by_index and mask.indices is not None else mask.codes)[rows[:, None], columns]
        codes = np.where(codes > 127, 255, 0) if self.is_cut else codes
        known = np.array(sorted(self.numbers))
        places = np.searchsorted(known, codes).clip(max=len(known) - 1)
        if (known[places] != codes).any():
            raise InputError(f"The mask {mask.path} has changed since the training began.", "Train again.")
        return np.asarray(np.array([self.numbers[code] for code in known.tolist()])[places])


@dataclass
class MaskSurvey:
    """The pixels of each code, and those of them whose neighbours have the same code."""

    pixels: Counter[int] = field(default_factory=Counter)
    inner: Counter[int] = field(default_factory=Counter)
    first_seen: dict[int, Path] = field(default_factory=dict)
    # The pixels of each pair of a palette index and its code. The index is None for a mask without a palette.
    palette: Counter[tuple[int | None, int]] = field(default_factory=Counter)

    @classmethod
    def of(cls, mask: Mask) -> "MaskSurvey":
        codes = mask.codes
        is_inner = (codes[:-1, :-1] == codes[1:, :-1]) & (codes[:-1, :-1] == codes[:-1, 1:])
        pixels = _counted(codes)
        MASK_CLASSES.check(len(pixels), f"The colours of {mask.path} would make")
        if mask.indices is None:
            palette = Counter[tuple[int | None, int]]({(None, code): times for code, times in pixels.items()})
        else:
            found = (each.tolist() for each in np.unique(mask.indices, return_index=True, return_counts=True))
            palette = Counter({(index, int(codes.flat[at])): times for index, at, times in zip(*found, strict=True)})
        return cls(pixels, _counted(codes[:-1, :-1][is_inner]), dict.fromkeys(pixels, mask.path), palette)

    def add(self, other: "MaskSurvey") -> None:
        self.pixels.update(other.pixels)
        self.inner.update(other.inner)
        self.palette.update(other.palette)
        self.first_seen = other.first_seen | self.first_seen
        MASK_CLASSES.check(len(self.pixels), f"Up to {next(iter(other.first_seen.values()))}, the masks have")

    def coding(self, ignore: Sequence[str]) -> MaskCoding:
        if self._is_smoothed_black_and_white():
            return MaskCoding(by_index=False, is_cut=True, numbers={0: 0, 255: 1}, names=("0", "255"))
        by_index = self._shares_a_palette()
        codes = sorted({index or 0 for index, _ in self.palette} if by_index else self.pixels)
        ignored = self._ignored(codes, ignore, by_index)
        kept = [code for code in codes if code not in ignored]
        if len(kept) < 2:
            raise InputError(
                f"The masks, such as {next(iter(self.first_seen.values()))}, hold only one class.",
                "Check that they are the right files, and which values are ignored.",
            )
        classes = list(range(kept[-1] + 1)) if _are_numbers(kept) else kept
        numbers = {code: IGNORED if code in ignored else classes.index(code) for code in codes}
        return MaskCoding(by_index=by_index, is_cut=False, numbers=numbers, names=tuple(map(_name_of, classes)))

    def class_pixels(self, coding: MaskCoding) -> tuple[int, ...]:
        pixels = Counter[int]()
        for (index, code), times in self.palette.items():
            key = 255 * (code > 127) if coding.is_cut else (index or 0) if coding.by_index else code
            pixels[coding.numbers[key]] += times
        return tuple(pixels[number] for number in range(len(coding.names)))

    def _is_smoothed_black_and_white(self) -> bool:
        """Raises an error for any other masks whose classes were blended into each other."""
        thin = [code for code, times in self.pixels.items() if 4 * self.inner[code] < times]
        solid = self.pixels.keys() - thin
        if len(thin) <= max(_FEW_THIN_CLASSES, len(solid) // 2):
            return False
        if max(self.pixels) == 255 and not any(16 <= code < 240 for code in solid) and max(solid, default=0) >= 240:
            return True
        raise InputError(
            f"The mask {self.first_seen[thin[-1]]} has blended values at its edges, such as {_name_of(thin[-1])}, as a "
            "JPEG or a smoothly resized picture does. They belong to no class.",
            "Export the masks again as PNG, without smoothing, and resize them only with nearest neighbours.",
        )

    def _shares_a_palette(self) -> bool:
        """Programs that shrink PNG files give each its own palette, and store greys in one."""
        indices, codes = {index for index, _ in self.palette}, {code for _, code in self.palette}
        is_shared = None not in indices and len(indices) == len(self.palette)
        return is_shared and (max(codes) >= _COLOUR or len(codes) < len(indices))

    def _ignored(self, codes: list[int], ignore: Sequence[str], by_index: bool) -> set[int]:
        if not ignore:
            is_marker = _are_numbers([code for code in codes if code != 255])
            return {_VOC_BORDER, *[255] * is_marker}
        wanted = {_parsed(text): text for text in ignore if text.lower() != "none"}
        indices = {code: index for index, code in self.palette if by_index and index is not None and code >= _COLOUR}
        for code, text in wanted.items():
            if indices.get(code, code) not in codes:
                listed = ", ".join(map(_name_of, codes[:20]))
                raise InputError(f"No mask holds {text}, which is to be ignored.", f"They hold {listed}.")
        return {indices.get(code, code) for code in wanted}


def _are_numbers(codes: list[int]) -> bool:
    """As 0, 1, 2 and 1, 2, 5 are, and not the greys 0, 128, 255."""
    return len(codes) > 1 and codes[0] >= 0 and codes[-1] < MASK_CLASSES.most and int(np.diff(codes).min()) < 8


def _codes_of(image: Image.Image) -> Array:
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        values = np.asarray(image)
        if image.mode == "F" and not (np.floor(values) == values).all():
            raise ValueError("it holds fractions")
        return values.astype(np.int32)
    red, green, blue, opacity = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int32), -1, 0)
    codes = np.where((red == green) & (green == blue), red, _COLOUR + (red << 16) + (green << 8) + blue)
    return np.where(opacity == 0, _TRANSPARENT, codes)


def _counted(codes: Array) -> Counter[int]:
    return Counter(dict(zip(*(each.tolist() for each in np.unique(codes, return_counts=True)), strict=True)))


def _name_of(code: int) -> str:
    return "transparent" if code == _TRANSPARENT else f"#{code - _COLOUR:06x}" if code >= _COLOUR else str(code)


def _parsed(text: str) -> int:
    if re.fullmatch(r"[0-9]{1,5}", text):
        return int(text)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return int(_codes_of(Image.new("RGB", (1, 1), text))[0, 0])
    if text.lower() == "transparent":
        return _TRANSPARENT
    raise InputError(
        f"'{text}' is no value or colour of a mask.", "Write a number such as 255, or a colour as #e0e0c0."
    )
