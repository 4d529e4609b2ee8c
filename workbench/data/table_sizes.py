"""The size that a table gives to inputs with one varying axis."""

from math import prod

import numpy as np

from workbench.network.signature import Signature
from workbench.network.tensors import Array

Shapes = dict[str, tuple[int, ...]]


def shapes_in_table(signature: Signature, columns: int, rows: int) -> tuple[Shapes, bool]:
    """Those of what one row holds, and whether the rows are the steps of a single sample.

    That is so where the columns are just those of one step. Otherwise each row is a sample of its own length.
    A table that fits no size in range is held against the usual one.
    """
    usual = {tensor.name: signature.sample_shape(tensor) for tensor in signature.inputs}
    varying = [tensor for tensor in signature.inputs if tensor.varying_axes]
    if signature.state or not varying or any(len(tensor.varying_axes) > 1 for tensor in varying):
        return usual, False
    axes = {tensor.name: tensor.varying_axes[0] - len(tensor.shape or ()) for tensor in varying}

    def at(length: int) -> Shapes:
        return {
            name: tuple(length if axis - len(shape) == axes.get(name) else size for axis, size in enumerate(shape))
            for name, shape in usual.items()
        }

    fixed, step = (sum(map(prod, at(length).values())) for length in (0, 1))
    if columns == step and not fixed and rows > 1 and not signature.why_out_of_range(at(rows)):
        return at(1), True
    length, rest = divmod(columns - fixed, max(1, step - fixed))
    return usual if rest or length < 1 or signature.why_out_of_range(at(length)) else at(length), False


def as_one_sample(signature: Signature, name: str, steps: Array) -> Array:
    """From a row for each step, each of length 1."""
    (tensor,) = (each for each in signature.inputs if each.name == name)
    return np.concatenate(list(steps), tensor.varying_axes[0] - len(tensor.shape or ()))[None]
