"""One rule for the range and the transparency of all of a project's pictures.

An 8-bit picture says which value is white. A 16-bit or a float one does not: a camera's 12 bits are nearly black when
read as 16. Scaling each picture by its own values would give them different rules, so all of them are looked at first.
The rule goes into the preprocessing, and so into the bundle.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from workbench.base.errors import InputError
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Choice, Question
from workbench.data.samples import BadSample, Samples
from workbench.jobs.reporter import Reporter
from workbench_resources.bundle.pictures import evident_white, flattened, hangs_on_transparency, is_deep

_BACKGROUNDS = {
    "on-white": "Put the pictures on white",
    "on-black": "Put the pictures on black",
    "as-picture": "Take the opacity as the picture, with white for opaque",
    "drop": "Drop the transparency",
}


@dataclass
class PixelStatistics:
    low: float = math.inf
    high: float = -math.inf
    has_floats: bool = False
    has_integers: bool = False
    # Pillow reads only the top 8 bits of 16-bit colour. This is the largest of those.
    colour_high: int | None = None
    # The first picture that needs its transparency, and whether it shows best on white.
    transparent: str = ""
    is_dark: bool = False

    def add(self, image: Image.Image, name: str) -> None:
        if is_deep(image):
            if np.isfinite(levels := np.asarray(image)).all():
                self.low, self.high = min(self.low, float(levels.min())), max(self.high, float(levels.max()))
                self.has_floats |= image.mode == "F"
                self.has_integers |= image.mode != "F"
            return
        if any(";16" in str(tile.args) and "BGR" not in str(tile.args) for tile in getattr(image, "tile", ())):
            self.colour_high = max(self.colour_high or 0, int(np.asarray(image.convert("RGB")).max()))
        if not self.transparent and image.has_transparency_data and hangs_on_transparency(image):
            on_white, on_black = (np.asarray(flattened(image, way)).std() for way in ("on-white", "on-black"))
            self.transparent, self.is_dark = name, bool(on_white >= on_black)


def pixel_statistics(sets: Iterable[Samples], reporter: Reporter) -> PixelStatistics:
    pixels = PixelStatistics()
    for samples in sets:
        for index in range(samples.count):
            reporter.progress("Looking at the pictures", index, samples.count)
            with suppress(BadSample), samples.stored_picture(index) as image:
                pixels.add(image, samples.name_of(index))
    return pixels


def with_levels(preprocessing: Preprocessing, pixels: PixelStatistics, *, is_told: bool) -> Preprocessing:
    """Unless the user has just told them, levels that the preprocessing has must suit these pictures too."""
    if pixels.colour_high is not None and pixels.colour_high < 64:
        raise InputError(
            f"The 16-bit colour images have no value above {256 * pixels.colour_high + 255}, so they would be nearly "
            "black. Only their top 8 bits can be read.",
            "Scale them to the whole 16 bits, or save them in 8.",
        )
    if not (pixels.has_floats or pixels.has_integers):
        return preprocessing
    low, high, black, white = pixels.low, pixels.high, preprocessing.black_level, preprocessing.white_level
    if white is not None:
        shares = ((level - black) / (white - black) for level in (low, high))
        if is_told or evident_white(*shares, is_float=True) == 1:
            return preprocessing
    if pixels.has_floats and pixels.has_integers and white is None:
        raise InputError("Some images hold floats, and others 16-bit integers.", "Save them all in one way.")
    if white is None and (evident := evident_white(low, high, is_float=pixels.has_floats)):
        return preprocessing.changed(white_level=float(evident))
    choices = []
    for least, most in dict.fromkeys([*_likely_levels(pixels), *([] if white is None else [(black, white)])]):
        levels = ({"black_level": f"{least:g}"} if least or black else {}) | {"white_level": f"{most:g}"}
        choices.append(Choice(title=f"Black is {least:g} and white is {most:g}", settings={"steps": levels}))
    raise Question.of(
        "Which value is white?",
        f"The images hold values from {low:g} to {high:g}, and nothing says which value is white.",
        choices,
    )


def _likely_levels(pixels: PixelStatistics) -> list[tuple[float, float]]:
    """The narrowest usual ranges that hold the values, and the values' own."""
    usual: list[tuple[float, float]] = [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)]
    usual = [(0, 1), (-1, 1), *usual] if pixels.has_floats else usual
    holding = [(least, most) for least, most in usual if pixels.low >= least - 0.1 * most and pixels.high <= 1.1 * most]
    holding = [ends for ends in holding if pixels.has_floats or pixels.high <= ends[1]]
    own = [(min(pixels.low, 0), pixels.high)] if pixels.high > min(pixels.low, 0) else []
    return [*holding[:2], *own, *([] if pixels.has_floats else holding[-1:])] or [(0, 1)]


def transparency_choices(pixels: PixelStatistics) -> list[Choice]:
    ways = list(_BACKGROUNDS) if pixels.is_dark else ["on-black", "on-white", "as-picture", "drop"]
    return [Choice(title=_BACKGROUNDS[way], settings={"steps": {"transparency": way}}) for way in ways]
