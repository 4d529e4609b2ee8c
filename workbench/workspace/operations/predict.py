"""The answers of the network or of an engine for the user's files and values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from workbench.base.errors import InputError, unknown_name
from workbench.base.limits import PREDICTED_SAMPLES, PREDICTED_VALUES
from workbench.data.dataset import sample_files
from workbench.data.questions import Question
from workbench.jobs.devices import kind_of, split_device
from workbench.jobs.scheduler import JobContext
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays
from workbench.predict.reading import OutputReader, check_threshold
from workbench.predict.results import LoadedSample, Prediction
from workbench.predict.samples import FileSample, GivenArrays, Sample, TypedSample
from workbench.predict.typed_values import as_rows, parse_values, value_count
from workbench.project.recipe import Recipe
from workbench.repair.edits import state_in
from workbench.workspace.operations.build import built_engine
from workbench.workspace.operations.data import current_recipe
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.placement import place_to_run
from workbench.workspace.requests import BuiltEngine, tasks
from workbench.workspace.state import State
from workbench.workspace.status import build_id_of

Values = str | ArrayLike | Mapping[str, str | ArrayLike]
_SAMPLES_AT_ONCE = 32


@dataclass(frozen=True)
class PlacedEngine:
    """An engine that is ready to load, with the device that it runs on."""

    engine: BuiltEngine
    build_id: str
    place: str

    @classmethod
    def named(cls, state: State, job: JobContext, recipe: Recipe, name: str) -> "PlacedEngine":
        spec = recipe.engine(name)
        engine, place = built_engine(state, job, recipe, spec), place_to_run(state, job, recipe, spec)
        return cls(engine, build_id_of(state.project.results, recipe.engine_key(spec)), place)

    def run(self, job: JobContext, samples: Sequence[Arrays], earlier: Sequence[Arrays] | None = None) -> list[Arrays]:
        """On a cluster, no worker stays warm."""
        if split_device(self.place)[1]:
            return job.run_on([self.place], tasks.predict.run_engine, self.engine, self.build_id, samples, earlier)
        return job.predict(tasks.predict.run_engine, self.engine, self.build_id, samples, earlier)


def predict(
    state: State,
    job: JobContext,
    files: Sequence[Path],
    values: Values | None,
    engine_name: str | None,
    layer: str | None,
    threshold: float | None,
    settings: Mapping[str, object],
) -> tuple[Prediction, ...]:
    check_threshold(threshold)
    if bool(files) == (values is not None):
        raise InputError(
            f"{'Both files and values were' if files else 'No file and no values were'} given.",
            "Give pictures, tables or files of arrays. Or give one sample's numbers, as in --values 0,0,0.05,0.",
        )
    if layer is not None and engine_name is not None:
        raise InputError("An engine keeps no layer's result.", "Leave out the engine, to see the network's.")
    if engine_name is None:
        current_network(state, job)
    recipe = state.recipe if engine_name is None else current_recipe(state, job)
    network, data = recipe.network, recipe.data
    engine = None if engine_name is None else PlacedEngine.named(state, job, recipe, engine_name)
    sources = list(_files_in(files)) if values is None else [(_sample_of(job, recipe, values), "")]
    samples, found, size = _loaded(job, recipe, sources, settings), list[Prediction](), 0
    reader: OutputReader | None = None
    with job.one_of([engine.place]) if engine and kind_of(engine.place).is_gpu else nullcontext():
        for some in _sequences(samples) if state_in(network.edits) else _some_at_a_time(samples):
            rows = [sample.rows for sample in some]
            if layer is not None:
                outputs = job.predict(tasks.predict.run_layer, network, layer, rows)
            else:
                outputs = engine.run(job, rows) if engine else job.predict(tasks.predict.run_network, network, rows)
            for sample, each in zip(some, outputs, strict=True):
                if layer is not None:
                    found.append(Prediction(each, name=sample.name))
                else:
                    # With no data to settle it, only a detector's own boxes show how it lists them.
                    if reader is None or (reader.reading.kind == "boxes" and not data.datasets):
                        reader = job.predict(tasks.predict.reader, network, data, each)
                        job.warn(*reader.notes)
                    found.append(reader.read(sample.name, each, sample.placement, threshold))
                size += sum(array.size for array in (*each.values(), found[-1].mask) if array is not None)
                PREDICTED_VALUES.check(size, "The answers would hold")
    return tuple(found)


def _some_at_a_time(samples: Iterator[LoadedSample]) -> Iterator[list[LoadedSample]]:
    while some := list(islice(samples, _SAMPLES_AT_ONCE)):
        yield some


def _sequences(samples: Iterator[LoadedSample]) -> Iterator[list[LoadedSample]]:
    """A file of several steps starts a sequence. Files of one step each follow each other, as frames do."""
    sequence: list[LoadedSample] = []
    for sample in samples:
        if sequence and not sample.step and max(sample.count, sequence[-1].count) > 1:
            yield sequence
            sequence = []
        sequence.append(sample)
    yield sequence


def _files_in(paths: Sequence[Path]) -> Iterator[tuple[Sample, str]]:
    """Each with the folder that tells it from others of its name."""
    for path in paths:
        if not path.is_dir():
            is_alone = sum(other.name == path.name for other in set(paths)) == 1
            yield FileSample(path), "" if is_alone else f"{path.parent.as_posix()}/"
        elif inside := sample_files(path):
            yield from ((FileSample(each), each.relative_to(path).as_posix()[: -len(each.name)]) for each in inside)
        else:
            raise InputError(f"There are no pictures or arrays in {path}.", "Give the files themselves.")


def _loaded(
    job: JobContext, recipe: Recipe, sources: Sequence[tuple[Sample, str]], settings: Mapping[str, object]
) -> Iterator[LoadedSample]:
    done = 0
    for place, (sample, folder) in enumerate(sources):
        start, count = 0, 1
        while start < count:
            job.progress("Predicting", done, done + count - start + len(sources) - place - 1)
            at = replace(sample, index=start) if isinstance(sample, FileSample | GivenArrays) else sample
            try:
                some = job.predict(tasks.predict.load, recipe.network, recipe.data, at, settings, _SAMPLES_AT_ONCE)
            except Question as question:
                raise _asked_by_predict(question) from None
            PREDICTED_SAMPLES.check(done - start + (count := some[0].count), "That would be")
            job.warn(*some[0].notes)
            yield from (replace(each, name=folder + each.name) for each in some)
            start, done = start + len(some), done + len(some)


def _asked_by_predict(question: Question) -> Question:
    options = question.fix.partition("\n")[2]
    keeping = " `workbench data` keeps it in the project." * ("preprocess" in question.choices[0].settings)
    question.fix = f"{question.advice} Add one of these options.{keeping}\n{options}".lstrip()
    return question


def _sample_of(job: JobContext, recipe: Recipe, values: Values) -> Sample:
    signature = job.predict(tasks.predict.signature_for, recipe.network)
    if isinstance(values, str):
        return _typed(parse_values(values, value_count(signature)), signature)
    if not isinstance(values, Mapping):
        array = _as_array(values)
        is_flat = array.ndim < 2 and not (array.size > 1 and value_count(signature) == 1)
        if not is_flat and len(signature.inputs) > 1:
            raise InputError("The network has several inputs.", "Give a dict with an array for each, or a flat list.")
        return _typed(tuple(array.astype(float).flat), signature) if is_flat else GivenArrays({"": array})
    names = [tensor.name for tensor in signature.inputs]
    for name in values:
        if name not in names:
            raise unknown_name("input", name, names)
    if absent := [name for name in names if name not in values]:
        raise InputError(f"No values were given for {', '.join(absent)}.", f"Give each of {', '.join(names)}.")
    arrays = {}
    for tensor in signature.inputs:
        if isinstance(given := values[tensor.name], str):
            alone = signature.changed(inputs=(tensor,), mixes_rows=not signature.is_batched)
            try:
                given = as_rows(parse_values(given, value_count(alone)), alone)[tensor.name][0]
            except InputError as error:
                problem = error.problem.replace("the network takes", "it takes")
                raise InputError(f"For '{tensor.name}': {problem}", error.fix) from error
        arrays[tensor.name] = _as_array(given)
    return GivenArrays(arrays)


def _typed(values: tuple[float, ...], signature: Signature) -> Sample:
    """For a network with state, they may be those of several steps, one after the other."""
    size = value_count(signature) or len(values)
    if signature.state is None or len(values) <= size or len(values) % size:
        return TypedSample(values)
    steps = [as_rows(values[start : start + size], signature) for start in range(0, len(values), size)]
    return GivenArrays({name: np.concatenate([step[name] for step in steps]) for name in steps[0]})


def _as_array(given: ArrayLike) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError("The rows of the values differ in length.", "Give a rectangular array.") from error
    if array.dtype.kind not in "biuf":
        raise InputError("The values are not all numbers.", "Give numbers, or name a file among the `files`.")
    return array
