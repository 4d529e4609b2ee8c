"""From a file, arrays, typed values or one of the project's samples to the inputs of a network."""

import io
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from workbench.base.errors import InputError
from workbench.base.limits import PIXELS, checked_size
from workbench.data.array_samples import LABELS, ArraySamples, by_input
from workbench.data.arrays import read_numpy_or_mat
from workbench.data.dataset import ARRAY_SUFFIXES, IMAGE_SUFFIXES, TABLE_SUFFIXES
from workbench.data.file_samples import ListedSamples
from workbench.data.images import ImageInput
from workbench.data.pixel_range import PixelStatistics, transparency_choices, with_levels
from workbench.data.preprocessing import Preprocessing
from workbench.data.questions import Question
from workbench.data.samples import Samples
from workbench.data.sequence_files import Sequences, lists_sequences
from workbench.data.table_samples import TableSamples
from workbench.network.signature import OUT_OF_RANGE, Signature, as_type_of
from workbench.network.tensors import Array, Arrays, shape_text
from workbench.predict.results import LoadedSample
from workbench.predict.typed_values import Sizes, sizes_of
from workbench_resources.bundle.pictures import Placement, decoded, opened

_LONGEST_SIDE_SHOWN = 2048
_GIVEN = Path("the values")


class OneSample(Samples):
    count = 1

    def __init__(self, rows: Arrays) -> None:
        self._rows = rows

    def read(self, start: int, stop: int) -> Arrays:
        return self._rows

    def name_of(self, index: int) -> str:
        return ""


class OnePicture(Samples):
    """A picture's file, or its content. Its range and its transparency are settled as a dataset's are."""

    count, has_pictures = 1, True

    def __init__(self, source: Path | bytes, signature: Signature, steps: Preprocessing) -> None:
        self._source, self._title = source, str(source) if isinstance(source, Path) else "The pasted picture"
        if ImageInput.of(signature, steps) is None:
            takes = ", ".join(f"'{tensor.name}' ({shape_text(tensor.shape)})" for tensor in signature.inputs)
            raise InputError(
                f"{self._title} is a picture, but the network takes {takes}, which is not one grey or colour picture.",
                "Type its values, or give a table or a file of arrays.",
            )

    def read(self, start: int, stop: int) -> Arrays:
        raise NotImplementedError("`load` prepares pictures.")

    def name_of(self, index: int) -> str:
        return ""

    def stored_picture(self, index: int) -> AbstractContextManager[Image.Image]:
        if isinstance(self._source, Path):
            checked_size(self._source)
        try:
            image = opened(self._source if isinstance(self._source, Path) else io.BytesIO(self._source))  # type: ignore[arg-type]
            if image.width * image.height > PIXELS.most:
                raise Image.DecompressionBombError
        except Image.DecompressionBombError as error:
            raise PIXELS.passed(f"{self._title} has") from error
        except (OSError, ValueError, SyntaxError) as error:
            raise self.unreadable() from error
        return image

    def unreadable(self) -> InputError:
        return InputError(
            f"{self._title} cannot be read as a picture.",
            "It is damaged, or of another kind. Give a JPEG, PNG, TIFF, WebP or BMP file.",
        )


def open_file(
    path: Path, signature: Signature, steps: Preprocessing, columns: tuple[str, ...], usual_columns: tuple[str, ...]
) -> Samples:
    """`usual_columns` are the headings of the project's own table, which hold in any table that has them."""
    suffix = path.suffix.lower()
    checked_size(path)
    if suffix in ARRAY_SUFFIXES:
        return open_arrays(read_numpy_or_mat(path, signature.inputs[0].name), signature, steps, path)
    if suffix in TABLE_SUFFIXES:
        if usual_columns and not columns:
            with suppress(InputError):
                return _joined_in_time(TableSamples(path, signature, steps, usual_columns), signature)
        return _joined_in_time(TableSamples(path, signature, steps, columns), signature)
    if suffix in IMAGE_SUFFIXES or ImageInput.of(signature, steps):
        return OnePicture(path, signature, steps)
    raise InputError(
        f"{path} is not a kind of file that holds samples.", "Give a .csv or .tsv table, or a .npy, .npz or .mat file."
    )


def open_arrays(stored: Arrays, signature: Signature, steps: Preprocessing, path: Path = _GIVEN) -> Samples:
    """They may hold a row for each sample, or be one sample."""
    names = [tensor.name for tensor in signature.inputs]
    labels = {LABELS: stored[LABELS]} if LABELS in stored and LABELS not in names else {}
    if lists_sequences(stored, signature):
        return Sequences.of_arrays(path, stored, signature, steps)
    if signature.state and len(stored) > len(names):  # The others may say where each sequence starts.
        return ArraySamples(path, signature, steps, stored)
    if ListedSamples.fit(stored, signature):
        return ListedSamples(path, stored, signature)
    arrays = by_input({name: array for name, array in stored.items() if name not in labels}, names, path)
    image, first = ImageInput.of(signature, steps), arrays[names[0]]
    if image is not None and first.dtype == np.uint8 and (is_one := image.picture.is_one(first)) | (first.ndim > 2):
        return ArraySamples(path, signature, steps, {names[0]: first[None]} if is_one else arrays | labels)
    shapes = [_shape_as_one(arrays[tensor.name].shape, sizes_of(signature, tensor)) for tensor in signature.inputs]
    if None in shapes:
        return _joined_in_time(ArraySamples(path, signature, steps, arrays | labels), signature)
    rows = {}
    for tensor, shape in zip(signature.inputs, shapes, strict=True):
        rows[tensor.name] = np.array(as_type_of(tensor, arrays[tensor.name])).reshape(1, *(shape or ()))
        if rows[tensor.name].dtype.kind == "f" and not np.isfinite(rows[tensor.name]).all():
            raise InputError(f"In {path}, '{tensor.name}' holds inf or NaN.", "Give finite numbers.")
    return OneSample(rows)


def _shape_as_one(shape: tuple[int, ...], sizes: Sizes) -> tuple[int, ...] | None:
    """None unless an array of this shape is one sample: with or without axes of size 1, or as a flat list."""
    while len(shape) > len(sizes) and shape[0] == 1:
        shape = shape[1:]
    if 0 in shape:
        return None
    if len(shape) == len(sizes) and all(size in (None, given) for size, given in zip(sizes, shape, strict=True)):
        return shape
    long, fixed = [size for size in shape if size != 1], tuple(filter(None, sizes))
    is_flat = len(long) <= 1 and np.prod(long) == np.prod(fixed)
    return fixed if None not in sizes and (is_flat or long == [size for size in fixed if size != 1]) else None


def _joined_in_time(samples: Samples, signature: Signature) -> Samples:
    """Where the network's first axis counts time steps, the rows of a file are one sequence."""
    if signature.state or not (signature.mixes_rows and all(tensor.has_open_batch for tensor in signature.inputs)):
        return samples
    steps = samples.read(0, samples.count)
    return OneSample({name: array.reshape(1, -1, *array.shape[2:]) for name, array in steps.items()})


def load(
    samples: Samples, index: int, signature: Signature, steps: Preprocessing, *, is_surveyed: bool, to_show: bool
) -> LoadedSample:
    """A dataset `is_surveyed`: the range and the transparency of its pictures have been settled."""
    loaded = LoadedSample(samples.name_of(index), {}, samples.count, label=samples.label_of(index))
    image = ImageInput.of(signature, steps)
    if image is None or not samples.has_pictures:
        loaded = replace(loaded, rows=samples.read(index, index + 1), notes=() if is_surveyed else samples.notes)
        if fault := signature.why_out_of_range({name: array.shape[1:] for name, array in loaded.rows.items()}):
            raise InputError(f"The sample {fault}.", OUT_OF_RANGE)
        return _with_input_as_picture(loaded, image, to_show=to_show) if image else loaded
    image.check_preprocessing()
    with samples.stored_picture(index) as stored:
        try:
            steps = steps if is_surveyed else _settled(steps, stored, loaded.name or "this picture")
            picture = decoded(stored, dict(steps), is_surveyed=True)
        except (OSError, ValueError, SyntaxError) as error:
            if isinstance(samples, OnePicture):
                raise samples.unreadable() from error
            raise
    rows, placement = {image.name: image.rows([image.picture.fitted(picture)])}, image.picture.placement(picture)
    if to_show:
        picture.thumbnail((_LONGEST_SIDE_SHOWN, _LONGEST_SIDE_SHOWN))
    return replace(loaded, rows=rows, placement=placement, picture=np.asarray(picture) if to_show else None)


def _settled(steps: Preprocessing, stored: Image.Image, name: str) -> Preprocessing:
    pixels = PixelStatistics()
    pixels.add(stored, name)
    if pixels.transparent and steps.transparency == "auto":
        raise Question.of(
            "What is behind the picture?",
            f"The transparency of {name} is part of it, and the network takes none.",
            transparency_choices(pixels),
        )
    return with_levels(steps, pixels, is_told=steps.white_level is not None)


def _with_input_as_picture(loaded: LoadedSample, image: ImageInput, *, to_show: bool) -> LoadedSample:
    """Values that are prepared already are shown stretched from black to white."""
    values = loaded.rows[image.name].astype(np.float32)
    if values.ndim < 4:
        values = values[:, None] if image.picture.channels_first else values[..., None]
    pixels: Array = values.reshape(values.shape[-3:])
    pixels = pixels.transpose(1, 2, 0) if image.picture.channels_first else pixels
    size = pixels.shape[1], pixels.shape[0]
    loaded = replace(loaded, placement=Placement(size, size, (0, 0), size))
    if not to_show:
        return loaded
    pixels = pixels[..., ::-1] if image.picture.steps["order"] == "bgr" else pixels
    return replace(loaded, picture=np.broadcast_to(stretched(pixels), (*pixels.shape[:2], 3)).copy())


def stretched(values: Array) -> Array:
    """As bytes, from the lowest value to the highest."""
    return np.asarray((values - values.min()) * (255 / (np.ptp(values) or 1))).round().astype(np.uint8)


def column_names(given: object) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else ()
    return tuple(filter(None, (str(name).strip() for name in names)))


def with_settings(steps: Preprocessing, settings: Mapping[str, object]) -> Preprocessing:
    """`settings` are those of a question's choices."""
    preset, edits = settings.get("preprocess"), settings.get("steps")
    steps = steps.with_preset(str(preset)) if preset is not None else steps
    return steps.edited(edits) if isinstance(edits, Mapping) and edits else steps
