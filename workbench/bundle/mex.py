"""A bundle as a MEX function, whose arrays have MATLAB's axes: height, width, channels, and last the samples."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

import numpy as np

from workbench.bundle.draft import FILES, Draft
from workbench.bundle.postprocessing import NAMES_FILE
from workbench.network.tensors import TensorInfo
from workbench_resources.bundle.pictures import PictureInput


@dataclass(frozen=True)
class MatlabArray:
    variable: str
    name: str
    dtype: str
    # One sample as the network has it, and which of its axes each of MATLAB's is.
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    takes_several: bool
    # The axis whose size depends on the data.
    counted_axis: int | None = None
    # The network's axes whose size can vary from call to call, each with what it can be.
    varying: Mapping[int, str] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def sizes(self) -> list[int]:
        return [self.shape[axis] for axis in self.axes]

    @property
    def strides(self) -> list[int]:
        return [prod(self.shape[axis + 1 :]) for axis in self.axes]

    @property
    def matlab_size(self) -> str:
        """Of one sample."""
        return str([*self.sizes, 1, 1][: max(2, len(self.sizes))])

    @property
    def sizes_text(self) -> str:
        sizes = ["M" if axis == self.counted_axis else str(size) for axis, size in enumerate(self.sizes or [1])]
        sizes = [self.varying.get(axis, size) for axis, size in zip(self.axes, sizes, strict=False)] or sizes
        sizes += ["N"] * self.takes_several
        return "x".join([*sizes, "1"][: max(2, len(sizes))])

    @property
    def order_for_permute(self) -> list[int]:
        """MATLAB reads a row-major array with its axes reversed, and counts them from 1."""
        return [len(self.shape) - axis for axis in self.axes]


def add_mex_function(draft: Draft) -> str:
    counted = draft.library.counted if draft.library else {}
    if counted:  # Such outputs cannot be cut into samples.
        draft = replace(draft, facts=draft.facts.changed(batched=False))
    facts, name = draft.facts, draft.facts.package
    first = facts.inputs[0].sized()[int(facts.batched) :] if len(facts.inputs) == 1 else ()
    picture = PictureInput.of(first, facts.inputs[0].dtype, dict(facts.preprocessing)) if facts.preprocessing else None
    shapes = [tensor.sized()[int(facts.batched) :] for tensor in facts.inputs]
    # With no preprocessing to say so, a last axis of 1 or 3 behind a longer one is taken for the channels.
    image = next((shape for shape in shapes if len(shape) == 3), None)
    are_last = not picture.channels_first if picture else bool(image and image[2] in (1, 3) and image[0] > 4)

    vectors, is_shaped = draft.folder / "vectors", bool(draft.library and draft.library.is_shaped and not counted)

    def arrays(side: str, letter: str, tensors: tuple[TensorInfo, ...], folder: str = "") -> list[MatlabArray]:
        found = []
        for number, tensor in enumerate(tensors):
            # The vectors have the sizes that the engine found, where the network's own shapes leave one open.
            shape = np.load(vectors / folder / f"{side}_{number}.npy", mmap_mode="r").shape[1 + facts.batched :]
            axes = tuple(range(len(shape)))
            # An engine that takes bytes has its channels last, and gives its outputs as the network does.
            own = facts.normalization.layout == "hwc" if facts.normalization and side == "output" else are_last
            if facts.batched and len(shape) >= 3 and not own:
                axes = (*axes[1:], 0)
            array = MatlabArray(f"{letter}{number + 1}", tensor.name, tensor.dtype, shape, axes, facts.batched)
            varying = {
                axis - facts.batched: f"({tensor.limits_of(axis)})" if side == "input" else "M"
                for axis in (tensor.varying_axes if is_shaped else ())
            }
            found.append(replace(array, varying=varying))
        return found

    inputs, outputs = arrays("input", "x", facts.inputs), arrays("output", "y", facts.outputs)
    given, taken = (", ".join(array.variable for array in side) for side in (inputs, outputs))
    other_sizes = {}
    for folder in (f"size_{number + 1}" for number in range(draft.self_test.other_sizes * is_shaped)):
        expected = arrays("output", "y", facts.outputs, folder)
        runs = [_run_of_a_channel(vectors / folder, number, array) for number, array in enumerate(expected)]
        other_sizes[folder] = arrays("input", "x", facts.inputs, folder), expected, runs
    values = {
        "is_shaped": is_shaped,
        "other_sizes": other_sizes,
        # An output whose shape tells whether a call lacked only room.
        "witness": next((number for number, array in enumerate(outputs) if array.shape or facts.batched), None),
        "inputs": inputs,
        "outputs": outputs,
        "largest": [
            replace(array, counted_axis=counted[number][0], shape=counted[number][1]) if number in counted else array
            for number, array in enumerate(outputs)
        ],
        "call": f"{f'[{taken}]' if len(outputs) > 1 else taken} = {name}({given})",
        "pixels": picture if facts.batched and len(first) <= 3 else None,
        "runs": [_run_of_a_channel(vectors, number, array) for number, array in enumerate(outputs)],
        "has_names": NAMES_FILE in draft.files,
    }
    for header in ("mex_gateway.h", *["mex_shapes.h"] * is_shaped):
        shutil.copyfile(FILES / header, draft.folder / "host" / header)
    for template, file in (
        ("mex.c", f"{name}_mex.c"),
        ("help.m", f"{name}.m"),
        ("build_mex.m", ""),
        ("test_mex.m", ""),
    ):
        draft.write(template, file, **values)
    return draft.text("mex.md", **values)


def _run_of_a_channel(vectors: Path, number: int, output: MatlabArray) -> int:
    """How many values in a row, in MATLAB's order, belong to one of the channels that the self-test takes means of."""
    sizes = np.load(vectors / f"typical_{number}.npy").shape[1 + output.takes_several :]
    return prod(output.sizes[: output.axes.index(int(np.argmax(sizes)))]) if prod(sizes) > 1 else 1
