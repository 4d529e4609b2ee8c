"""A folder of images as samples."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from workbench.base.errors import InputError
from workbench.base.limits import PIXELS, checked_size
from workbench.data.dataset import Thumbnail
from workbench.data.labels import labels_of
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import BadSample, Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays, shape_text
from workbench_resources.bundle.pictures import PictureInput, decoded, opened

_THUMBNAIL_SIDE = 256


@dataclass(frozen=True)
class ImageInput:
    """The one input of a network that takes pictures."""

    name: str
    rank: int  # Of one sample.
    picture: PictureInput

    @classmethod
    def of(cls, signature: Signature, preprocessing: Preprocessing | None = None) -> "ImageInput | None":
        if len(signature.inputs) != 1 or signature.inputs[0].shape is None:
            return None
        tensor, preprocessing = signature.inputs[0], preprocessing or Preprocessing()
        sizes = signature.sample_sizes(tensor)
        limits = list(map(tensor.limits_of, range(len(tensor.shape or ()))))
        picture = PictureInput.of(sizes, tensor.dtype, dict(preprocessing), limits[signature.is_batched :])
        return None if picture is None else cls(tensor.name, len(sizes), picture)

    def check_preprocessing(self) -> None:
        if max(len(self.picture.steps[name]) for name in ("mean", "deviation")) > self.picture.channels:
            raise InputError(
                f"The preprocessing is for colour images, but the input '{self.name}' is grey.",
                "Give one mean and one deviation, or use the preset 'unit' or 'none'.",
            )
        if self.picture.dtype in ("int8", "bool"):
            raise InputError(
                f"The input '{self.name}' takes {self.picture.dtype}, which cannot hold pixels from 0 to 255.",
                f"Give arrays of {self.picture.dtype} that are prepared as the network needs.",
            )

    def fitted(self, picture: Image.Image | Array) -> Image.Image:
        return self.picture.fitted(decoded(picture, self.picture.steps, is_surveyed=True))

    def rows(self, fitted: list[Image.Image]) -> Array:
        values = np.stack([self.picture.values(image) for image in fitted])
        if self.rank == 2:
            return values.squeeze(1 if self.picture.channels_first else 3)
        return values[:, None] if self.rank == 4 else values

    def thumbnail(self, fitted: Image.Image, name: str, label: int | None) -> Thumbnail:
        values, small, content = self.picture.values(fitted), fitted.copy(), io.BytesIO()
        small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        small.save(content, "PNG", compress_level=1)
        span = (float(values.min()), float(values.max()))
        return Thumbnail(name=name, label=label, png=content.getvalue(), numbers=span)


class ImageSamples(Samples):
    has_pictures = True

    def __init__(
        self, folder: Path, files: list[Path], signature: Signature, preprocessing: Preprocessing, labelled: bool = True
    ) -> None:
        self._folder, self._files = folder, files
        if (target := ImageInput.of(signature, preprocessing)) is None:
            takes = ", ".join(f"'{tensor.name}' ({shape_text(tensor.shape)})" for tensor in signature.inputs)
            is_layout = preprocessing.layout != "auto" and ImageInput.of(signature) is not None
            raise InputError(
                f"{folder} holds images, but the network takes {takes}, which is not one grey or colour image"
                + (f" in the layout {preprocessing.layout}." if is_layout else "."),
                "Set the layout to auto."
                if is_layout
                else "Give arrays instead. For a grey image with no axis of channels, set the layout to chw.",
            )
        target.check_preprocessing()
        self._input, self.count, self.have_own_sizes = target, len(files), signature.has_varying_sizes
        if labelled:
            self.labels, self.notes, self.label_words, self.labels_are_names = labels_of(folder, files)

    def name_of(self, index: int) -> str:
        return self._files[index].relative_to(self._folder).as_posix()

    def read(self, start: int, stop: int) -> Arrays:
        return {self._input.name: self._input.rows([self._fitted(index) for index in range(start, stop)])}

    def thumbnail(self, index: int) -> Thumbnail:
        return self._input.thumbnail(self._fitted(index), self.name_of(index), self.label_of(index))

    def _fitted(self, index: int) -> Image.Image:
        with self.stored_picture(index) as stored:
            return self._input.fitted(stored)

    @contextmanager
    def stored_picture(self, index: int) -> Iterator[Image.Image]:
        try:
            checked_size(self._files[index])
            with opened(self._files[index]) as stored:  # That reads only its header.
                if stored.width * stored.height > PIXELS.most:
                    raise Image.DecompressionBombError
                yield stored
        except Image.DecompressionBombError as error:
            raise BadSample(self._folder, self.name_of(index), f"has more than the limit of {PIXELS}") from error
        except (OSError, ValueError, InputError) as error:
            raise BadSample(self._folder, self.name_of(index), "cannot be read as an image") from error
