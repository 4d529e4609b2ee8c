"""Reading every sample once, so that a bad one is known before the first step, and so are the copies."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import ExifTags, Image

from workbench.base.errors import InputError
from workbench.data.images import ImageInput
from workbench.data.samples import BadSample
from workbench.jobs.reporter import Reporter
from workbench.network.tensors import Array, shape_text
from workbench.training.data.batch_order import usable_cores
from workbench.training.data.examples import Examples
from workbench.training.data.mask_coding import Mask, MaskSurvey
from workbench_resources.bundle.pictures import decoded

_SKETCH_SIDE, _AT_ONCE, _FAULTS_SHOWN = 8, 256, 5


@dataclass(frozen=True)
class Survey:
    digests: Array  # Of each sample, as it is fitted to the input.
    sketches: Array | None  # Each picture at a few pixels, by which a copy that was saved again is known.
    masks: MaskSurvey
    content: str  # A digest of all the samples and masks.


@dataclass(frozen=True)
class _Seen:
    digest: bytes
    shapes: tuple[tuple[int, ...], ...]
    sketch: Array | None = None
    mask: MaskSurvey | None = None
    mask_digest: bytes = b""


def survey_of(examples: Examples, image: ImageInput | None, reporter: Reporter) -> Survey:
    count, name_of = examples.samples.count, examples.samples.name_of
    image = image if examples.samples.has_pictures else None
    digests, masks, content = np.zeros(count, np.uint64), MaskSurvey(), hashlib.sha256()
    sketches = None if image is None else np.zeros((count, _SKETCH_SIDE**2 * image.picture.channels), np.uint8)
    faults: list[tuple[int, BadSample]] = []
    first: tuple[int, _Seen] | None = None
    for index, seen in enumerate(_each(examples, image)):
        if index % 16 == 0:
            reporter.progress(f"Reading {examples.place.name}", index, count)
        if isinstance(seen, BadSample):
            faults.append((index, seen))
            continue
        first = first or (index, seen)
        if seen.shapes != first[1].shapes:
            raise InputError(
                f"In {examples.place}, {name_of(first[0])} has shape {_text(first[1])} and {name_of(index)} has "
                f"{_text(seen)}, but the samples of a batch need one shape.",
                "Give the input a fixed shape, on the Network page or with `workbench shape`. Pictures are then "
                "resized to it. Arrays have to be padded to it.",
            )
        digests[index] = int.from_bytes(seen.digest[:8])
        content.update(seen.digest + seen.mask_digest)
        if sketches is not None and seen.sketch is not None:
            sketches[index] = seen.sketch
        if seen.mask is not None:
            masks.add(seen.mask)
    if len(faults) == 1:
        raise faults[0][1]
    if faults:
        lines = [f"  {name_of(index)} {error.fault}." for index, error in faults[:_FAULTS_SHOWN]]
        lines += [f"  and {len(faults) - len(lines):,} more."] if len(faults) > len(lines) else []
        problem = "\n".join([f"{len(faults):,} samples in {examples.place} cannot be used:", *lines])
        raise InputError(problem, "Correct them, or take them out.")
    return Survey(digests, sketches, masks, content.hexdigest())


def _each(examples: Examples, image: ImageInput | None) -> Iterator[_Seen | BadSample]:
    count = examples.samples.count
    with ThreadPoolExecutor(usable_cores(), "survey") as pool:
        for start in range(0, count, _AT_ONCE):
            indices = range(start, min(start + _AT_ONCE, count))
            if image is None:
                yield from _arrays(examples, indices)
            else:
                yield from pool.map(partial(_picture, examples, image), indices)


def _arrays(examples: Examples, indices: range) -> list[_Seen | BadSample]:
    try:
        arrays = examples.samples.take(indices).values()
    except (BadSample, ValueError) as error:  # Arrays of different shapes cannot be joined.
        if len(indices) > 1:
            return [seen for index in indices for seen in _arrays(examples, range(index, index + 1))]
        if isinstance(error, BadSample):
            return [error]
        raise
    shapes = tuple(array.shape[1:] for array in arrays)
    rows = (b"".join(array[row].tobytes() for array in arrays) for row in range(len(indices)))
    return [_Seen(hashlib.sha256(row).digest(), shapes) for row in rows]


def _picture(examples: Examples, image: ImageInput, index: int) -> _Seen | BadSample:
    try:
        with examples.samples.stored_picture(index) as stored:
            # A camera's JPEG is checked as well at a fraction of its size, but a mask has to match the whole.
            if examples.masks is None and image.picture.width and image.picture.height:
                stored.draft(None, (2 * max(image.picture.width, image.picture.height),) * 2)
            upright = decoded(stored, image.picture.steps, is_surveyed=True)
            is_turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
    except BadSample as error:
        return error
    fitted = image.picture.fitted(upright)
    digest, shapes = hashlib.sha256(fitted.tobytes()).digest(), (fitted.size[::-1],)
    sketch = np.asarray(fitted.resize((_SKETCH_SIDE, _SKETCH_SIDE), Image.Resampling.BOX)).ravel()
    if examples.masks is None:
        return _Seen(digest, shapes, sketch)
    mask = Mask.read(examples.masks[index])
    if (size := mask.codes.shape[::-1]) != upright.size:
        turned = " The image is turned upright by its EXIF tag, and the mask has none." * is_turned
        raise InputError(
            f"The mask {mask.path} is {shape_text(size)} pixels, but its image {examples.samples.name_of(index)} is "
            f"{shape_text(upright.size)}.{turned}",
            "Save the mask in the size of its image. If you resize it, use nearest neighbours.",
        )
    return _Seen(digest, shapes, sketch, MaskSurvey.of(mask), hashlib.sha256(mask.codes.tobytes()).digest())


def _text(seen: _Seen) -> str:
    return ", ".join(map(shape_text, seen.shapes))
