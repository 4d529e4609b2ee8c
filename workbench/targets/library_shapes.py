"""What a library's templates need to know of a network whose sizes vary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.network.ranges import range_of
from workbench.network.tensors import TensorInfo, shape_text


@dataclass(frozen=True)
class SizeCheck:
    """A condition in C on the array `shapes` that refuses a call, and what the caller is then told."""

    fails: str
    message: str


def size_checks(inputs: Sequence[TensorInfo]) -> list[SizeCheck]:
    """For a runtime that knows nothing of the ranges. Generated code checks them itself."""
    checks, named = [], dict[object, str]()
    for number, tensor in enumerate(inputs):
        for axis, size in enumerate(tensor.shape or ()):
            given, limits, place = (
                f"shapes[{number}][{axis}]",
                tensor.limits_of(axis),
                f"Axis {axis} of '{tensor.name}'",
            )
            allowed = f"{size}" if isinstance(size, int) else str(limits)
            fails = f"{given} < {limits.low} || {given} > {limits.high or 'INT32_MAX'}"
            checks.append(SizeCheck(fails, f"{place} must be {allowed}. Its shape is {shape_text(tensor.shape)}."))
            if range_of(size) and (first := named.setdefault(size, given)) != given:
                checks.append(
                    SizeCheck(f"{given} != {first}", f"{place} must have the size of the others named {size}.")
                )
    return [SizeCheck(each.fails, each.message.replace("×", "x")) for each in checks]


def tested_shapes(bundle: Path, side: str, count: int) -> dict[str, list[tuple[int, ...]]]:
    """By the folder of each size, the usual first: the shape that each input or output has in one case."""
    folders = [bundle / "vectors", *sorted((bundle / "vectors").glob("size_*"))]
    return {
        folder.relative_to(bundle).as_posix(): [
            np.load(folder / f"{side}_{number}.npy", mmap_mode="r").shape[1:] for number in range(count)
        ]
        for folder in folders
    }
