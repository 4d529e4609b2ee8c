"""What a network takes and gives, and how samples are cut into the batches that it runs on."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from workbench.base.errors import InputError
from workbench.base.records import Record
from workbench.network.ranges import range_of
from workbench.network.state import State
from workbench.network.tensors import Array, Arrays, TensorInfo, random_inputs, shape_text

# By input, a value for each element of one sample. None where any will do.
Settings = dict[str, tuple[float | None, ...]]

OUT_OF_RANGE = "Give a size within the range, or change the range on the Network page or with `workbench shape`."


class Signature(Record):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    # The rows of the first axis affect each other, as time steps do.
    mixes_rows: bool = False
    # By input, the axes after the first that the network left open and that have since been given a size.
    once_open: dict[str, tuple[int, ...]] = {}
    # For the inputs that take only certain values, such as a sample rate or a threshold: those to use with no data.
    settings: Settings = {}
    # What an engine keeps between steps. Those tensors are not among the inputs and outputs above.
    state: State | None = None

    @property
    def is_batched(self) -> bool:
        """Whether the first axis of every tensor counts samples. If not, one run is one sample."""
        if self.mixes_rows or not self.inputs or any(not tensor.shape for tensor in self.inputs):
            return False
        if any(len(tensor.shape or ()) == 1 and not tensor.has_open_batch for tensor in self.inputs):
            return False
        if any(0 in tensor.varying_axes for tensor in self.inputs):
            return False
        first = {None if tensor.has_open_batch else (tensor.shape or (0,))[0] for tensor in self.inputs}
        known = [tensor for tensor in self.outputs if tensor.shape is not None and not tensor.has_open_batch]
        return len(first) == 1 and all(tensor.shape and tensor.shape[0] in first for tensor in known)

    @property
    def fixed_batch(self) -> int | None:
        """The only batch size that the network takes, or None if it takes any."""
        if not self.is_batched:
            return 1
        return None if self.inputs[0].has_open_batch else self.inputs[0].sized()[0]

    def sample_shape(self, tensor: TensorInfo) -> tuple[int, ...]:
        return tensor.sized()[1:] if self.is_batched else tensor.sized()

    def sample_sizes(self, tensor: TensorInfo) -> tuple[int | None, ...]:
        """As `sample_shape`, with None for a size that is open."""
        if tensor.shape is None:
            return self.sample_shape(tensor)
        sizes = [size if isinstance(size, int) else None for size in tensor.shape]
        first = None if 0 in tensor.varying_axes else 1
        return tuple(sizes[1:] if self.is_batched or not sizes else [sizes[0] or first, *sizes[1:]])

    @property
    def trial_count(self) -> int:
        """How many sizes it is tried at."""
        return max((len(tensor.trials) for tensor in self.inputs if tensor.varying_axes), default=1) or 1

    @property
    def has_varying_sizes(self) -> bool:
        return any(tensor.varying_axes for tensor in self.inputs)

    def at_trial(self, number: int) -> "Signature":
        """With one of those sizes as the usual one."""
        return self.changed(inputs=tuple(tensor.at_trial(number) for tensor in self.inputs))

    def why_out_of_range(self, shapes: Mapping[str, Sequence[int]]) -> str:
        """The end of a sentence about samples of these shapes. It is empty if their varying sizes are all in range."""
        named: dict[object, tuple[str, int]] = {}
        for tensor in self.inputs:
            shape, skipped = shapes[tensor.name], int(self.is_batched)
            for axis in (axis for axis in tensor.varying_axes if skipped <= axis < len(shape) + skipped):
                size, limits, own = shape[axis - skipped], tensor.limits_of(axis), (tensor.shape or ())[axis]
                if not limits.holds(size) and (size or range_of(own)):
                    return f"has {size} along axis {axis} of '{tensor.name}', where the network takes {limits}"
                other, known = named.setdefault(own, (tensor.name, size))
                if known != size and range_of(own):
                    return f"has {size} along axis {axis} of '{tensor.name}' and {known} in '{other}', which must agree"
        return ""

    def at_batch(self, batch: int) -> "Signature":
        def sized(tensor: TensorInfo) -> TensorInfo:
            return tensor.changed(shape=(batch, *tensor.shape[1:])) if tensor.shape and self.is_batched else tensor

        inputs = tuple(tensor.for_batch(batch) for tensor in self.inputs)
        state = self.state and self.state.at_batch(batch, is_batched=self.is_batched)
        return self.changed(inputs=inputs, outputs=tuple(map(sized, self.outputs)), state=state)

    @property
    def for_steps(self) -> "Signature":
        """As data is read for it: a step that may add any number of positions to a cache adds the fewest."""
        cache = self.state and self.state.cache
        leader = next((tensor for tensor in self.inputs if cache and tensor.name == cache.input), None)
        if not cache or leader is None or isinstance(size := (leader.shape or ())[cache.axis], int):
            return self
        fewest = max(1, leader.limits_of(cache.axis).low)

        def sized(tensor: TensorInfo) -> TensorInfo:
            shape = [fewest if size and own == size else own for own in tensor.shape or ()]
            if tensor is leader:
                shape[cache.axis] = fewest
            return tensor.changed(shape=tuple(shape)) if tensor.shape else tensor

        return self.changed(inputs=tuple(map(sized, self.inputs)))

    def with_first_state(self, inputs: Arrays) -> Arrays:
        """The inputs of a run, with any state that they lack as a sequence starts it."""
        if self.state is None:
            return inputs
        return self.state.zeros(len(inputs[self.inputs[0].name]) if self.is_batched else 1) | inputs

    def synthetic_inputs(self, batch: int, seed: int = 0) -> Arrays:
        """Seeded inputs for one run."""
        return self.with_settings(random_inputs(self.inputs, batch, seed))

    def with_settings(self, inputs: Arrays) -> Arrays:
        """Synthetic inputs of any number of samples, with each setting at a value that the network takes."""
        changed = dict(inputs)
        for name in self.settings.keys() & inputs.keys():
            array = inputs[name]
            values = np.resize(np.array(self.settings[name], float), array.shape)
            changed[name] = np.where(np.isnan(values), array, values).astype(array.dtype)
        return changed

    def one_batch(self, samples: Arrays, batch: int) -> Arrays:
        """The inputs of one run, from the first of `samples`, repeated if there are too few."""
        if not self.is_batched:
            return {name: np.asarray(array[0]) for name, array in samples.items()}
        return {name: array[np.arange(batch) % len(array)] for name, array in samples.items()}

    def run_samples(self, run: Callable[[Arrays], Arrays], samples: Arrays, batch: int) -> Arrays:
        """Run any number of samples, `batch` at a time. The outputs have one row for each."""
        count = min(map(len, samples.values()), default=1)
        pieces = []
        for start in range(0, count, batch):
            rest = {name: array[start : start + batch] for name, array in samples.items()}
            outputs = run(self.one_batch(rest, batch))
            used = min(count - start, batch)
            pieces.append(
                {
                    name: array[: len(array) * used // batch] if self.is_batched else array[np.newaxis]
                    for name, array in outputs.items()
                }
            )
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def checked(self, given: Mapping[str, ArrayLike]) -> Arrays:
        """A user's inputs in the network's types. A batched network takes any number of rows."""
        names = [tensor.name for tensor in self.inputs]
        if not isinstance(given, Mapping):
            raise InputError("The inputs must be given by name.", f"Pass a dict with the keys {', '.join(names)}.")
        if set(given) != set(names):
            raise InputError(
                f"The inputs given are {', '.join(given) or 'none'}, but the network takes {', '.join(names)}.",
                "Name each array after its input.",
            )
        arrays = {tensor.name: as_type_of(tensor, _as_array(tensor, given[tensor.name])) for tensor in self.inputs}
        for tensor in self.inputs:
            shape, sized = arrays[tensor.name].shape, tensor.sized()
            # An open first axis that is no batch goes to the engine whole, at whatever length it has.
            free = int(self.is_batched or tensor.has_open_batch)
            wanted = [(tensor.shape or ())[n] if n in tensor.varying_axes else size for n, size in enumerate(sized)]
            fits = all(
                own == size or not isinstance(size, int) for own, size in list(zip(shape, wanted, strict=False))[free:]
            )
            if len(shape) != len(sized) or not fits or 0 in shape[:free]:
                expected = (*["samples" if self.is_batched else "any"] * free, *wanted[free:])
                raise InputError(
                    f"The input '{tensor.name}' has shape {shape_text(shape)}, but the network takes "
                    f"{shape_text(expected)}.",
                    "Reshape the array to match.",
                )
        if fault := self.why_out_of_range({name: array.shape[self.is_batched :] for name, array in arrays.items()}):
            raise InputError(f"The input {fault}.", OUT_OF_RANGE)
        if self.is_batched and len({len(array) for array in arrays.values()}) > 1:
            raise InputError("The inputs hold different numbers of samples.", "Give each one a row per sample.")
        return arrays


def _as_array(tensor: TensorInfo, given: ArrayLike) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(
            f"The rows of the input '{tensor.name}' differ in length.", "Give a rectangular array."
        ) from error


def as_type_of(tensor: TensorInfo, array: Array) -> Array:
    """Convert numbers to an input's type, unless that would do more than round them."""
    dtype = np.dtype(tensor.dtype)
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = np.asarray(array, dtype, order="C")
        if dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    raise InputError(
        f"The input '{tensor.name}' takes {dtype.name}, which cannot hold the {array.dtype.name} values given.",
        f"Convert the array to {dtype.name}.",
    )
