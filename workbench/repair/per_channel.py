"""Settings that are one number, or one for each channel."""

import re
from typing import Annotated

import numpy as np
import onnx_ir as ir
from pydantic import BeforeValidator, Field

from workbench.base.errors import InputError
from workbench.network.graph import shape_of
from workbench.network.tensors import Array, shape_text

HOW = "One number, or one for each channel, with commas between."
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _as_list(given: object) -> object:
    if isinstance(given, str):
        return re.split(r"\s*[,;\s]\s*", given.strip("[] "))
    return np.ravel(np.asarray(given, object)).tolist()


Number = Annotated[float, Field(allow_inf_nan=False, ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)]
Numbers = Annotated[tuple[Number, ...], BeforeValidator(_as_list)]


def as_typed(array: Array) -> str:
    return ", ".join(str(number).removesuffix(".0") for number in array.ravel())


def per_channel(what: str, numbers: tuple[float, ...], x: ir.Value) -> Array:
    """Lay the numbers along the second axis of `x`, or along the last if only that one has their length."""
    array, shape = np.array(numbers), shape_of(x)
    if len(array) == 1:
        return array.reshape(())
    if shape and len(shape) > 1 and shape[1] == len(array):
        return array.reshape(-1, *[1] * (len(shape) - 2))
    if shape and shape[-1] == len(array):
        return array
    raise InputError(f"{what} has {len(array)} numbers, but the layer's input has shape {shape_text(shape)}.", HOW)
