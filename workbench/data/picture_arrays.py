"""Pictures that are given to an engine as an array."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from workbench.base.errors import InputError
from workbench.data.byte_input import ByteInput
from workbench.data.images import ImageInput
from workbench.data.preprocessing import Preprocessing
from workbench.data.preset_search import likely_presets, preset_choices
from workbench.data.questions import Question
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays
from workbench_resources.bundle.pictures import decoded


def inputs_for_engine(
    inputs: Mapping[str, ArrayLike],
    signature: Signature,
    preprocessing: Preprocessing,
    *,
    are_known: bool,
    as_bytes: bool,
) -> Arrays:
    """Prepared and checked. An engine that takes bytes gets those of its own shape as they are, as in its bundle."""
    if as_bytes and isinstance(inputs, Mapping):
        byte_input = ByteInput.of(signature, preprocessing)
        if isinstance(pixels := inputs.get(byte_input.name), np.ndarray) and pixels.dtype == np.uint8:
            signature, preprocessing = byte_input.engine_signature(signature), preprocessing.for_bytes
            if signature.is_batched and pixels.shape == signature.sample_shape(signature.inputs[0]):
                inputs = {**inputs, byte_input.name: pixels[None]}
    return signature.checked(prepared_inputs(inputs, signature, preprocessing, are_known=are_known))


def prepared_inputs(
    inputs: Mapping[str, ArrayLike], signature: Signature, preprocessing: Preprocessing, *, are_known: bool
) -> Mapping[str, ArrayLike]:
    """With uint8 pictures preprocessed, as they are in validation and in a bundle."""
    image = ImageInput.of(signature, preprocessing)
    if image is None or not isinstance(inputs, Mapping) or not isinstance(array := inputs.get(image.name), np.ndarray):
        return inputs
    if (batch := image.picture.batch_of(array[None] if image.picture.is_one(array) else array)) is None:
        return inputs
    if not are_known:
        raise Question.of(
            "How were the pictures prepared in training?",
            f"The input '{image.name}' is given uint8 pictures, and the project has no preprocessing for them.",
            preset_choices(likely_presets(image.picture, finds_boxes=False)),
            f"Values that are prepared already go in as {image.picture.dtype}.",
        )
    image.check_preprocessing()
    try:
        rows = image.rows([image.picture.fitted(decoded(picture, image.picture.steps)) for picture in batch])
    except OSError as error:
        raise InputError(f"A picture for '{image.name}' cannot be used: {error.__cause__}.") from error
    return {**inputs, image.name: rows[0] if len(rows) == 1 and not signature.is_batched else rows}
