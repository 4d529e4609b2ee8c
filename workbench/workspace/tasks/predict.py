"""The prediction worker's tasks. It keeps the last network, engine, layer and sets of samples loaded."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar, cast

import numpy as np

from workbench.base.errors import InputError, WorkbenchError
from workbench.bundle.postprocessing import Postprocessing
from workbench.bundle.vectors import reference_for
from workbench.data.dataset import Dataset
from workbench.data.images import ImageInput
from workbench.data.input_limits import limits_of
from workbench.data.loading import open_dataset, open_samples
from workbench.data.network_hints import declared_preprocessing
from workbench.data.preprocessing import DECODING, Preprocessing
from workbench.data.preset_search import likely_presets, preset_choices
from workbench.data.questions import Question
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Evaluation, run_each
from workbench.measure.detectors import layout_of
from workbench.measure.results import purpose_of
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.reference.stepping import Stepper
from workbench.network.signature import Signature
from workbench.network.tensors import Arrays
from workbench.predict import loading
from workbench.predict.activations import ending_at, summarized
from workbench.predict.reading import OutputReader
from workbench.predict.results import MOST_SLIDERS, MOST_SLIDERS_OF_A_SEQUENCE, Activations, InputForm, LoadedSample
from workbench.predict.samples import (
    DatasetSample,
    FileSample,
    GivenArrays,
    PastedPicture,
    Sample,
    StoredSample,
    TypedSample,
)
from workbench.predict.sliders import sliders_for
from workbench.predict.stepping import Steps
from workbench.predict.typed_values import as_rows, sizes_of, value_count
from workbench.predict.wording import in_a_few_words
from workbench.project.recipe import Data, WorkingNetwork
from workbench.targets.backend import Runner
from workbench.workspace.requests import BuiltEngine
from workbench.workspace.tasks.data import samples_for_measuring
from workbench.workspace.tasks.data_inference import own_class_names
from workbench.workspace.tasks.engines import open_engine
from workbench.workspace.tasks.network import model_of

Earlier = Sequence[Arrays] | None
Held = TypeVar("Held")
# By its role: what it was made from, and the thing itself.
_held: dict[str, tuple[Hashable, Any]] = {}
_MOST_IN_A_RUN = 256


def form(reporter: Reporter, network: WorkingNetwork, data: Data) -> InputForm:
    signature = signature_for(reporter, network)
    if ImageInput.of(signature, data.preprocessing) is not None:
        return InputForm(signature, takes_pictures=True)
    is_sequence = any(sum(size != 1 for size in sizes_of(signature, each)) > 1 for each in signature.inputs)
    if not 0 < (value_count(signature) or 0) <= (MOST_SLIDERS_OF_A_SEQUENCE if is_sequence else MOST_SLIDERS):
        return InputForm(signature, takes_pictures=False)
    limits, sets = limits_of(model_of(network, reporter)), (data.calibration, data.validation)
    with suppress(InputError):  # Data that cannot be read is for the Data page to report.
        opened = (_dataset(each, signature, data) if each and not each.is_missing else None for each in sets)
        return InputForm(signature, False, sliders_for(signature, limits, *opened))
    return InputForm(signature, False, sliders_for(signature, limits, None, None))


def load(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    sample: Sample,
    settings: Mapping[str, object],
    most: int = 1,
    to_show: bool = False,
) -> list[LoadedSample]:
    """The sample, and up to `most` with those that follow it. `settings` answer the questions that it raises."""
    signature, steps = signature_for(reporter, network), loading.with_settings(data.preprocessing, settings)
    samples, title = _opened(sample, signature, data, steps, loading.column_names(settings.get("columns")))
    start, is_own = getattr(sample, "index", 0), isinstance(sample, DatasetSample)
    if not 0 <= start < samples.count:
        raise InputError(f"There is no sample {start + 1}: {title} has {samples.count:,}.", "Choose another.")

    def at(index: int, steps: Preprocessing) -> LoadedSample:
        loaded = loading.load(samples, index, signature, steps, is_surveyed=is_own, to_show=to_show)
        if signature.state:
            before = range(index - samples.step_of(index), index)
            earlier = [samples.read(each, each + 1) for each in before if to_show]
            if isinstance(sample, TypedSample):
                earlier = [as_rows(values, signature) for values in sample.earlier]
            loaded = replace(loaded, step=len(earlier) or len(before), earlier=tuple(earlier))
        return replace(loaded, name=loaded.name if is_own else ", ".join(filter(None, (title, loaded.name))))

    edits = settings.get("steps")
    is_told = "preprocess" in settings or (isinstance(edits, Mapping) and set(edits) - {*DECODING, "layout"})
    if samples.has_pictures and not (data.knows_preprocessing or is_told):
        steps = _worked_out(reporter, network, data, steps, lambda steps: at(start, steps))
    return [at(index, steps) for index in range(start, min(start + most, samples.count))]


def run_network(
    reporter: Reporter, network: WorkingNetwork, samples: Sequence[Arrays], earlier: Earlier = None
) -> list[Arrays]:
    """Each of `samples` has one row or more, and the result has the outputs for each row.

    With state, the rows are one sequence. If the `earlier` steps are given, each row is a choice for the next one.
    """
    signature = signature_for(reporter, network)
    try:
        run = _hold("network", network.key, lambda: reference_for(model_of(network, reporter)))
    except CannotEvaluate as error:
        raise WorkbenchError(
            f"The network cannot be run as it is. {error.problem}",
            "Repair it first: on the Repair page, or with `workbench repair PROJECT --target ort-cpu`.",
        ) from error
    if signature.state:
        return _stepped("network", network.key, signature, run).run(samples, earlier)
    # Only small samples share a run. Large ones would multiply the memory, and a detector's list has no row for each.
    is_by_row = all(tensor.has_open_batch for tensor in signature.outputs)
    return _run(signature, run, samples, signature.fixed_batch or (None if _is_small(signature) and is_by_row else 1))


def run_engine(
    reporter: Reporter, engine: BuiltEngine, build_id: str, samples: Sequence[Arrays], earlier: Earlier = None
) -> list[Arrays]:
    # More threads gain a policy nothing, and their spinning after each run would take a core from the window.
    threads = 1 if _is_small(engine.signature) else None
    runner = _hold("engine", (engine.folder, build_id), lambda: open_engine(engine, reporter, threads))
    if engine.signature.state:
        steps = _hold("engine's steps", runner, lambda: Steps(engine.signature, runner, engine.spec.batch))
        return steps.run(samples, earlier)
    return _run(engine.signature, runner.run, samples, engine.spec.batch)


def run_layer(
    reporter: Reporter, network: WorkingNetwork, layer: str, samples: Sequence[Arrays], earlier: Earlier = None
) -> list[Arrays]:
    run = _hold("layer", (network.key, layer), lambda: reference_for(ending_at(model_of(network, reporter), layer)))
    signature = signature_for(reporter, network)
    if signature.state:
        return _stepped("layer", (network.key, layer), signature, run).run(samples, earlier)
    return _run(signature, run, samples, signature.fixed_batch or 1)


def activations(
    reporter: Reporter, network: WorkingNetwork, layer: str, rows: Arrays, earlier: Earlier = None
) -> Activations:
    (outputs,) = run_layer(reporter, network, layer, [rows], earlier)
    return summarized(layer, *outputs.values())


def reader(reporter: Reporter, network: WorkingNetwork, data: Data, example: Arrays) -> OutputReader:
    """Settled on the project's first sample, as in validation and in a bundle. With no data, on `example`."""
    model, signature, dataset = model_of(network, reporter), signature_for(reporter, network), data.for_measuring[0]
    samples: Samples = loading.OneSample({})
    with suppress(WorkbenchError):
        if dataset is not None:
            samples = _dataset(dataset, signature, data)
            (example,) = run_network(reporter, network, [samples.read(0, 1)])
    has_classes = bool(data.class_names or (dataset and dataset.labelled))
    evaluation = Evaluation(samples, data.for_measuring[1], data.judging, has_class_names=has_classes)
    guesses = _hold("names", network.key, lambda: tuple(own_class_names(network, model)))
    found = Postprocessing(model, evaluation, data.class_names, *guesses, samples.class_names)
    reading = found.settle(example)
    return OutputReader(reading, found.anchors, found.class_names, signature.is_batched, tuple(found.warnings))


def _stepped(role: str, key: Hashable, signature: Signature, run: Callable[[Arrays], Arrays]) -> Steps:
    return _hold(f"{role}'s steps", key, lambda: Steps(signature, Stepper(signature, run), signature.fixed_batch or 1))


def _is_small(signature: Signature) -> bool:
    return 0 < (value_count(signature) or 0) <= MOST_SLIDERS


def _hold(role: str, key: Hashable, make: Callable[[], Held]) -> Held:
    if role in _held and _held[role][0] != key:
        _, former = _held.pop(role)
        if isinstance(former, Runner):
            former.close()
    if role not in _held:
        _held[role] = key, make()
    return cast(Held, _held[role][1])


def signature_for(reporter: Reporter, network: WorkingNetwork) -> Signature:
    def read() -> Signature:
        reporter.progress("Loading the network")
        if not (found := signature_of(model_of(network, reporter))).inputs:
            raise InputError("The network has no inputs, so it takes no sample.", "Cut it to start at a tensor.")
        return found.for_steps

    return _hold("signature", network.key, read)


def _run(
    signature: Signature, run: Callable[[Arrays], Arrays], samples: Sequence[Arrays], batch: int | None
) -> list[Arrays]:
    """Neighbours of one shape share their runs."""
    outputs = []
    for _, group in groupby(samples, lambda rows: [array.shape[1:] for array in rows.values()]):
        alike = list(group)
        rows = {name: np.concatenate([each[name] for each in alike]) for name in alike[0]}
        outputs += run_each(signature, run, rows, batch or min(*map(len, rows.values()), _MOST_IN_A_RUN))
    return outputs


def _dataset(dataset: Dataset, signature: Signature, data: Data) -> Samples:
    key = tuple(each.model_dump_json() for each in (dataset, signature, data.preprocessing))
    role = "validation" if dataset == data.validation else "calibration"
    return _hold(role, key, lambda: open_dataset(dataset, signature, data.preprocessing))


def _opened(
    sample: Sample, signature: Signature, data: Data, steps: Preprocessing, columns: tuple[str, ...]
) -> tuple[Samples, str]:
    """The samples that it is one of, and what to call them."""
    match sample:
        case TypedSample(values):
            return loading.OneSample(as_rows(values, signature)), "typed values"
        case PastedPicture(content):
            return loading.OnePicture(content, signature, steps), "pasted picture"
        case GivenArrays(arrays):
            return loading.open_arrays(arrays, signature, steps), "values"
        case FileSample(path):
            key = sample.version, signature.model_dump_json(), steps, columns, data.measuring_key
            return _hold(
                "file", key, lambda: loading.open_file(path, signature, steps, columns, _headings(signature, data))
            ), path.name
        case StoredSample():
            held = replace(sample, index=0), sample.version, signature.model_dump_json(), steps
            return _hold("file", held, lambda: _unlabelled(sample, signature, steps)), sample.title
    if (purpose := purpose_of(sample.data)) == "random":
        return samples_for_measuring(data.changed(calibration=None, validation=None), signature), "the random data"
    if (dataset := next((each for name, each in data.datasets.items() if name == purpose), None)) is None:
        raise InputError(f"The project has no {purpose} data.", "Choose another sample.")
    return _dataset(dataset, signature, data), f"the {purpose} data"


def _unlabelled(sample: StoredSample, signature: Signature, steps: Preprocessing) -> Samples:
    """Its labels have not been matched to this network's classes."""
    samples = open_samples(sample.location, signature, steps, sample.columns, crop=sample.crop)
    samples.labels = None
    return samples


def _headings(signature: Signature, data: Data) -> tuple[str, ...]:
    """Of the project's own table, in the order that the network takes them."""
    for dataset in data.datasets.values():
        with suppress(InputError):
            headings = _dataset(dataset, signature, data).headings if dataset.is_table else ()
            if headings and all(heading and not heading.isdecimal() for heading in headings):
                return headings
    return ()


def _worked_out(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    steps: Preprocessing,
    load_with: Callable[[Preprocessing], LoadedSample],
) -> Preprocessing:
    """What the network declares. Otherwise a Question, whose choices say what the network answers under each."""
    if (declared := declared_preprocessing(model_of(network, reporter))) is not None:
        return declared.changed(**{name: getattr(steps, name) for name in (*DECODING, "layout")})
    image = ImageInput.of(signature_for(reporter, network), steps)
    assert image is not None
    (example,) = run_network(reporter, network, [load_with(steps.with_preset("unit")).rows])
    names, choices = likely_presets(image.picture, finds_boxes=layout_of(example, None) is not None), []
    for done, (name, choice) in enumerate(zip(names, preset_choices(names), strict=True)):
        reporter.progress("Trying each preprocessing", done, len(names))
        loaded, answer = load_with(steps.with_preset(name)), ""
        with suppress(WorkbenchError):
            (outputs,) = run_network(reporter, network, [loaded.rows])
            answer = in_a_few_words(reader(reporter, network, data, outputs).read("", outputs, None, None))
        title = f"'{name}' gives {answer}:{choice.title.partition(':')[2]}"
        choices.append(choice.changed(title=title) if answer else choice)
    raise Question.of(
        "How were the pictures prepared in training?",
        "The network does not say which preprocessing its pictures need, and a wrong one gives wrong answers.",
        choices,
        "Each says what the network then gives for this picture." if answer else "",
    )
