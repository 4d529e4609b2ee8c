"""The input of an engine that takes pictures as bytes, and does the normalization and the layout itself.

Such an engine takes uint8 in height × width × channels, in RGB. Calibration, the reference and the datasets stay with
the network's own input, so whatever feeds the engine turns those values back into the pixels that they were made of:

    pixel = (value * deviation + mean) * divisor
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.data.images import ImageInput
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import RandomSamples, Samples, SomeSamples
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays, AxisLimits, TensorInfo, shape_text

Size = TypeVar("Size")
# How far a value may lie from a pixel's, in levels, beside what its own type rounds.
_SLACK = 0.02
_WITHOUT = "Build the engine without --byte-input."
# Random samples are standard normal, and become pixels around this level with this deviation.
_RANDOM_LEVEL, _RANDOM_CONTRAST = 128, 48


class ByteInput(Record):
    """`dtype`, `has_channel_axis` and the layout of `normalization` describe the network's own input."""

    name: str
    dtype: str
    channels: int
    has_channel_axis: bool
    normalization: Preprocessing

    @classmethod
    def of(cls, signature: Signature, preprocessing: Preprocessing) -> "ByteInput":
        """Raises an InputError for a network that does not take one picture of floats."""
        if (image := ImageInput.of(signature, preprocessing)) is None:
            takes = ", ".join(f"'{tensor.name}' ({shape_text(tensor.shape)})" for tensor in signature.inputs)
            raise InputError(
                f"Only a picture can go in as bytes, and the network takes {takes or 'no input'}, "
                "which is not one grey or colour picture.",
                _WITHOUT,
            )
        picture = image.picture
        if np.dtype(picture.dtype).kind != "f":
            raise InputError(f"The input '{image.name}' takes {picture.dtype}, and so is not normalized.", _WITHOUT)
        image.check_preprocessing()
        return cls(
            name=image.name,
            dtype=picture.dtype,
            channels=picture.channels,
            has_channel_axis=image.rank > 2,
            normalization=preprocessing.normalization.changed(layout="chw" if picture.channels_first else "hwc"),
        )

    @property
    def channels_first(self) -> bool:
        return self.normalization.layout == "chw"

    @property
    def is_reversed(self) -> bool:
        return self.normalization.order == "bgr" and self.channels > 1

    @property
    def scales(self) -> Array:
        """With `offsets`, a value is `pixel * scale + offset`. Both are in the order of the network's channels."""
        steps = self.normalization
        return np.resize(1 / (steps.divisor * np.array(steps.deviation)), self.channels)

    @property
    def offsets(self) -> Array:
        steps = self.normalization
        return np.resize(-np.array(steps.mean) / steps.deviation, self.channels)

    def axes_of_bytes(self, own: Sequence[Size], one: Size) -> tuple[Size, ...]:
        """The sizes of the engine's input, from those of the network's. `one` is that of an added axis."""
        if not self.has_channel_axis:
            return (*own, one)
        return (*own[:-3], *own[-2:], own[-3]) if self.channels_first else tuple(own)

    def engine_input(self, own: TensorInfo) -> TensorInfo:
        return own.changed(
            dtype="uint8",
            shape=self.axes_of_bytes(own.shape or (), 1),
            trials=tuple(self.axes_of_bytes(shape, 1) for shape in own.trials),
            limits=own.limits and self.axes_of_bytes(own.limits, AxisLimits(1, 1, 1, 1)),
        )

    def engine_signature(self, signature: Signature) -> Signature:
        inputs = tuple(self.engine_input(tensor) if tensor.name == self.name else tensor for tensor in signature.inputs)
        return signature.changed(inputs=inputs, mixes_rows=not signature.is_batched)

    def as_bytes(self, inputs: Arrays) -> Arrays:
        """The engine's inputs, for the network's or for its own. Values that no picture gives are an InputError."""
        if (values := inputs.get(self.name)) is None or values.dtype == np.uint8:
            return inputs
        levels = self._levels(values)
        pixels = np.rint(levels).clip(0, 255)
        rounding = np.finfo(self.dtype).eps * (255 + np.abs(self.offsets / self.scales).max())
        if not (np.abs(levels - pixels) <= _SLACK + rounding).all():
            raise InputError(
                f"The engine takes '{self.name}' as bytes, and these values are not those of a picture "
                "with the project's preprocessing.",
                "Give picture files or uint8 arrays, or use an engine that was built without --byte-input.",
            )
        return {**inputs, self.name: np.ascontiguousarray(pixels[..., ::-1] if self.is_reversed else pixels, np.uint8)}

    def rounded(self, inputs: Arrays, *, is_random: bool = False) -> Arrays:
        """The network's input for the pixels that are nearest to `inputs`."""
        values = inputs[self.name]
        levels = _RANDOM_LEVEL + _RANDOM_CONTRAST * self._channels_last(values) if is_random else self._levels(values)
        if not is_random and not ((levels >= -1) & (levels <= 256)).all():
            raise InputError(
                f"The engine takes '{self.name}' as bytes, but by the project's preprocessing the data's pixels go "
                f"from {levels.min():.4g} to {levels.max():.4g}, and not from 0 to 255.",
                "Set the preprocessing that the data was prepared with, or build the engine without --byte-input.",
            )
        made = np.rint(levels).clip(0, 255) * self.scales + self.offsets
        made = made[..., 0] if not self.has_channel_axis else np.moveaxis(made, -1, -3) if self.channels_first else made
        return {**inputs, self.name: np.ascontiguousarray(made, values.dtype)}

    def _levels(self, values: Array) -> Array:
        return np.asarray((self._channels_last(values) - self.offsets) / self.scales)

    def _channels_last(self, values: Array) -> Array:
        if not self.has_channel_axis:
            return values[..., None]
        return np.moveaxis(values, -3, -1) if self.channels_first else values


class RoundedSamples(SomeSamples):
    """Arrays or random samples, rounded to whole pixels, so that the network and the engine see the same pictures."""

    def __init__(self, whole: Samples, byte_input: ByteInput) -> None:
        super().__init__(whole, range(whole.count))
        self._input = byte_input

    def read(self, start: int, stop: int) -> Arrays:
        return self._input.rounded(self._whole.read(start, stop), is_random=isinstance(self._whole, RandomSamples))


class ByteSamples(SomeSamples):
    """Samples as the engine takes them."""

    def __init__(self, whole: Samples, byte_input: ByteInput) -> None:
        super().__init__(whole, range(whole.count))
        self._input = byte_input

    def read(self, start: int, stop: int) -> Arrays:
        return self._input.as_bytes(self._whole.read(start, stop))
