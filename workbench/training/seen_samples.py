"""Remembering which samples a network has been trained on, so that it is never judged on them.

A trained network's file holds a short digest of each, as the network got it. So they are known again in any folder and
under any name, by a later training and by validation. The digests are taken out as the file is read, and reach no
engine or bundle.
"""

import base64
from contextlib import suppress

import numpy as np
import onnx_ir as ir

from workbench.network.tensors import Array

_KEY = "workbench.trained_on"


def set_aside(model: ir.Model) -> None:
    """For a network that has just been read."""
    with suppress(KeyError, ValueError):
        model.graph.meta[_KEY] = np.frombuffer(base64.b64decode(model.metadata_props.pop(_KEY)), "<u8")


def seen_by(model: ir.Model) -> Array:
    return np.asarray(model.graph.meta.get(_KEY, np.zeros(0, np.uint64)))


def write_seen(model: ir.Model, digests: Array) -> None:
    model.metadata_props[_KEY] = base64.b64encode(np.unique(digests).astype("<u8").tobytes()).decode()
