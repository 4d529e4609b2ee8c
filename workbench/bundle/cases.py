"""Choosing the synthetic cases of a self-test: how many, of which shape, and from which distribution.

A few cases are run from each distribution of `synthetic_inputs.py`, until one makes the outputs vary. Inputs of 0 ± 1
leave a network for pixels of 0 to 255 near its bias, so 128 ± 48 is taken. One that takes pictures gets pictures.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx_ir as ir
from PIL import Image

from workbench.bundle.synthetic_inputs import Distribution, distribution_of_data, distributions_without_data, picture
from workbench.data.images import ImageInput
from workbench.data.samples import RandomSamples
from workbench.network.graph import signature_of, state_of
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.tensors import Arrays

# How many more time steps than usual an engine gets that takes sequences of any length.
TIME_STEPS = 7
# Each sample is run 17 times at export, and stored. A small network gets many, and so does one that only gives choices.
_FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_FOR_CHOICES = 4, 64, 256
_USUAL_VALUES, MOST_VALUES, _MOST_WEIGHTS_RUN = 2**16, 2**20, 2**27
# A distribution is varied enough if this share of the output values that it gives differ from each other.
_VARIED, _VARIED_WITH_DATA = 0.5, 0.1
_TRIED_CASES, _TRIED_VALUES = 8, 1024


@dataclass(frozen=True)
class Case:
    """One run of the engine."""

    inputs: Arrays
    outputs: Arrays
    # The picture that the first sample was prepared from, and the same at the network's size.
    pictures: tuple[Image.Image, Image.Image] | None = None

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.outputs.values() if array.dtype.kind == "f")


def sample_count(model: ir.Model, values: int) -> int:
    """`values` are those that one sample has in its inputs, or in its outputs if they have more."""
    weights = sum(value.const_value.size for value in model.graph.initializers.values() if value.const_value)
    hidden = state.names if (state := state_of(model)) else set()
    shown = (value for value in model.graph.outputs if value.name not in hidden)
    has_choices = any(value.dtype is not None and not value.dtype.is_floating_point() for value in shown)
    usual = _MOST_FOR_CHOICES if has_choices else min(_MOST_SAMPLES, _USUAL_VALUES // values)
    return max(1, min(max(_FEWEST_SAMPLES, min(usual, _MOST_WEIGHTS_RUN // max(weights, 1))), MOST_VALUES // values))


@dataclass(frozen=True)
class CaseMaker:
    model: ir.Model
    evaluate: Callable[[Arrays], Arrays]
    image: ImageInput | None
    # Some of the user's samples, if there are any. Only their statistics are used.
    data: Arrays | None
    # In place of the one that makes the outputs vary most.
    distribution: Distribution | None = None

    def cases(self, shapes: dict[str, tuple[int, ...]], count: int) -> list[Case]:
        """Raises CannotEvaluate if the network takes none of the inputs that can be made up at these shapes."""
        if self.image is not None:
            return [self._of_pictures(self.image, shapes, number) for number in range(count)]
        cases = list(self._drawn(self.distribution or self._most_varied(shapes), shapes, count))
        return [case for case in cases if case.is_finite] or cases or [self._plain(shapes)]

    def _most_varied(self, shapes: dict[str, tuple[int, ...]]) -> Distribution:
        distributions = [
            *([distribution_of_data(self.data)] if self.data else []),
            *distributions_without_data(self.model),
        ]
        tried = max(1, min(_TRIED_CASES, _USUAL_VALUES // max(1, sum(map(prod, shapes.values())))))
        best, most = distributions[0], -1.0
        hidden = state.names if (state := state_of(self.model)) else set()
        for distribution in distributions:
            cases = list(self._drawn(distribution, shapes, tried))
            if cases and (found := _variety(cases, hidden)) > 1.5 * most:
                best, most = distribution, found
            # The data's own range is where the engine was checked, and where int8 and fp16 hold their values.
            if most >= (_VARIED_WITH_DATA if self.data and distribution is distributions[0] else _VARIED):
                break
        return best

    def _drawn(self, distribution: Distribution, shapes: dict[str, tuple[int, ...]], count: int) -> Iterator[Case]:
        signature = signature_of(self.model)
        for number in range(count):
            generator, inputs = np.random.default_rng(number), {}
            for tensor in signature.inputs:
                draw, shape = distribution[tensor.name], shapes[tensor.name]
                if signature.is_batched:
                    values = np.stack([draw(shape[1:], number * shape[0] + row, generator) for row in range(shape[0])])
                else:
                    values = draw(shape, number, generator)
                inputs[tensor.name] = np.asarray(values, order="C").astype(tensor.dtype)
            # The data knows which sample rate goes with the shapes. Without any, the network's layers tell.
            settled = signature.with_settings(inputs)
            for given in (inputs, settled) if self.data and signature.settings else (settled,):
                with suppress(CannotEvaluate):
                    yield Case(given, self.evaluate(given))
                    break

    def _plain(self, shapes: dict[str, tuple[int, ...]]) -> Case:
        """The last resort, and where the network refuses that too, the source of the error."""
        first = RandomSamples(signature_of(self.model), 1).read(0, 1)
        inputs = {name: np.resize(first[name], shape) for name, shape in shapes.items()}
        return Case(inputs, self.evaluate(inputs))

    def _of_pictures(self, image: ImageInput, shapes: dict[str, tuple[int, ...]], number: int) -> Case:
        """Each has other proportions than the input, so that it shows how pictures are fitted."""
        shape, preparer = shapes[image.name], image.picture
        rows = shape[0] if len(shape) > image.rank else 1
        width, height = (preparer.width or 0) * 11 // 8 + 1, (preparer.height or 0) * 9 // 8 + 1
        if not (preparer.width and preparer.height):  # Then a picture's own size gives the input's.
            height, width = shape[-2:] if preparer.channels_first else shape[-3:-1]
        pictures = [picture(width, height, number * rows + row) for row in range(rows)]
        fitted = [preparer.fitted(each) for each in pictures]
        inputs = {image.name: image.rows(fitted).reshape(shape)}
        return Case(inputs, self.evaluate(inputs), (pictures[0], fitted[0]))


def _variety(cases: list[Case], hidden: Container[str]) -> float:
    """The share of the outputs' values that differ in their first digits, or 0 if most cases are not finite."""
    finite, shares = [case for case in cases if case.is_finite], []
    if 2 * len(finite) < len(cases):
        return 0
    for name in (name for name in finite[0].outputs if name not in hidden):
        values = np.concatenate([case.outputs[name].ravel() for case in finite])
        values = np.random.default_rng(0).choice(values, min(len(values), _TRIED_VALUES), replace=False)
        if values.dtype.kind == "f":
            fractions, exponents = np.frexp(values)
            shares.append(len(np.unique(np.ldexp(fractions.round(4), exponents))) / max(len(values), 1))
        else:
            shares.append(min(max(len(np.unique(values)) - 1, 0) * _VARIED, 1))
    return float(np.mean(shares))
