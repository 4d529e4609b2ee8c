"""Reading datasets for a network."""

import numpy as np

from workbench.base.errors import InputError
from workbench.base.records import key_of
from workbench.data.byte_input import ByteInput, RoundedSamples
from workbench.data.dataset import Dataset, Preview, Purpose
from workbench.data.holdout import separated, separated_sequences
from workbench.data.input_ranges import disagreements, ranges_of
from workbench.data.loading import in_use, open_dataset, scan_dataset, stored_samples
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import RandomSamples, Samples
from workbench.data.table_samples import check_same_order
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Evaluation
from workbench.network.graph import signature_of
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays
from workbench.project.recipe import Data, WorkingNetwork
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.tasks.data_inference import DataInference
from workbench.workspace.tasks.network import edited, model_of
from workbench.workspace.tasks.seen_samples import without_seen

_THUMBNAILS = 24
_SAMPLES_FOR_REWRITES, _BYTES_FOR_REWRITES = 4, 2**22
_MOST_RANDOM_SAMPLES, _FEWEST_RANDOM_SAMPLES, _MOST_RANDOM_VALUES = 256, 8, 2**22
# Of the sets that were read last, so that finding what two have in common does not read them again.
_digests: dict[str, Array] = {}
_MOST_DIGESTS_HELD = 4


def scan(
    reporter: Reporter,
    network: WorkingNetwork,
    location: str,
    preprocessing: Preprocessing,
    columns: tuple[str, ...] = (),
    crop: bool = False,
) -> Dataset:
    signature = signature_of(model_of(network, reporter))
    dataset, digests = scan_dataset(location, signature, preprocessing, reporter, columns, crop=crop)
    _digests[_key_of(dataset, signature, preprocessing)] = digests
    if len(_digests) > _MOST_DIGESTS_HELD:
        del _digests[next(iter(_digests))]
    return dataset


def infer_settings(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    new: tuple[Purpose, ...] = (),
    knows_preprocessing: bool = False,
    knows_levels: bool = False,
    keeps_calibration: bool = False,
) -> Data:
    """Work out what the user has not said of the data, or asks.

    `new` names the sets that have just been read. With `knows_levels`, the user has said which value is white in these
    very pictures. With `keeps_calibration`, that set stays as it is, since engines depend on it.
    """
    # With no data, the network is only looked at, and need not be ready to be fed.
    model = (model_of if new else edited)(network, reporter)
    signature, inference = signature_of(model), DataInference(network, model, reporter)
    data = inference.with_preprocessing(data, new, is_known=knows_preprocessing, knows_levels=knows_levels)
    if not new:
        return data
    data = inference.with_box_format(inference.with_labels(data, new, may_ask=True))
    calibration, validation = data.calibration, data.validation
    if calibration is None or any(dataset.is_missing for dataset in data.datasets.values()):
        return without_seen(reporter, network, data)
    if validation is not None and calibration.is_table and validation.is_table:
        check_same_order(*(open_dataset(each, signature, data.preprocessing) for each in (calibration, validation)))
    return split(reporter, network, data if keeps_calibration else data.changed(calibration=calibration.whole))


def split(reporter: Reporter, network: WorkingNetwork, data: Data) -> Data:
    """With no sample in both sets. With no validation data, a part of the calibration data becomes it."""
    assert data.calibration is not None
    signature = signature_of(model_of(network, reporter))

    def digests_of(dataset: Dataset) -> Array:
        if (key := _key_of(dataset, signature, data.preprocessing)) not in _digests:
            scan(reporter, network, dataset.location, data.preprocessing, dataset.columns, dataset.crop)
        if key not in _digests:
            raise InputError(f"{dataset.location} has changed since it was read.", "Choose it again.")
        return _digests[key]

    def stored(dataset: Dataset) -> Samples:
        return stored_samples(dataset, signature, data.preprocessing)

    both = data.calibration, data.validation
    if signature.state:
        calibration, validation = separated_sequences(*both, digests_of, lambda dataset: stored(dataset).starts)
    else:
        calibration, validation = separated(*both, digests_of, lambda dataset: stored(dataset).labels)
    return without_seen(reporter, network, data.changed(calibration=calibration, validation=validation))


def match_labels(reporter: Reporter, network: WorkingNetwork, data: Data) -> Data:
    inference = DataInference(network, model_of(network, reporter), reporter)
    return inference.with_labels(data, tuple(data.datasets), may_ask=False)


def _key_of(dataset: Dataset, signature: Signature, steps: Preprocessing) -> str:
    return key_of(dataset.fingerprint, dataset.columns, signature, steps)


def preview(reporter: Reporter, network: WorkingNetwork, data: Data, purpose: Purpose) -> Preview:
    signature = signature_of(model_of(network, reporter))
    dataset = data.datasets[purpose]
    samples = in_use(dataset, stored_samples(dataset, signature, data.preprocessing))
    shown = np.arange(min(_THUMBNAILS, samples.count))
    # With a folder for each class, the first would show few of them.
    if samples.labels is not None and 3 * np.count_nonzero(np.diff(samples.labels[shown])) < len(shown):
        shown = np.linspace(0, samples.count - 1, len(shown)).round().astype(int)
    thumbnails = [
        each.changed(class_name=samples.label_words.get(each.label, "")) if each.label is not None else each
        for each in map(samples.thumbnail, shown.tolist())
    ]
    warnings = range_warnings(data, signature) if purpose == "validation" else ()
    return Preview(thumbnails=thumbnails, warnings=(*dataset.notes, *warnings), headings=samples.headings)


def range_warnings(data: Data, signature: Signature) -> tuple[str, ...]:
    """Two sets of pictures go through the same preprocessing, and two parts of one set were prepared alike."""
    both = list(data.datasets.values())
    if len(both) < 2 or all(dataset.has_pictures for dataset in both) or both[0].fingerprint == both[1].fingerprint:
        return ()
    try:
        return disagreements(*(ranges_of(open_dataset(dataset, signature, data.preprocessing)) for dataset in both))
    except InputError:  # That is for whoever needs the set to report.
        return ()


def read_samples(reporter: Reporter, signature: Signature, data: Data) -> Arrays | None:
    """A few of the project's samples. None if its data cannot be read, which need not stop a build."""
    try:
        samples = samples_for_measuring(data, signature)
        size = sum(array.nbytes for array in samples.read(0, 1).values())
        return samples.alike(0, min(_SAMPLES_FOR_REWRITES, _BYTES_FOR_REWRITES // (size or 1) or 1))
    except InputError:
        return None


def samples_for_measuring(data: Data, signature: Signature, *specs: EngineSpec) -> Samples:
    """If one of the engines takes bytes, they are whole pixels."""
    samples = _samples_for_measuring(data, signature)
    if samples.has_pictures or not any(spec.byte_input for spec in specs):
        return samples
    return RoundedSamples(samples, ByteInput.of(signature, data.preprocessing))


def _samples_for_measuring(data: Data, signature: Signature) -> Samples:
    dataset, _ = data.for_measuring
    if dataset is not None:
        return open_dataset(dataset, signature, data.preprocessing)
    values = sum(int(np.prod(signature.sample_shape(tensor))) for tensor in signature.for_steps.inputs)
    count = np.clip(_MOST_RANDOM_VALUES // max(values, 1), _FEWEST_RANDOM_SAMPLES, _MOST_RANDOM_SAMPLES)
    return RandomSamples(signature, int(count))


def evaluation_of(data: Data, signature: Signature, *specs: EngineSpec) -> Evaluation:
    expects_classes = any(spec.budget and spec.budget.min_agreement for spec in specs)
    samples, (dataset, used) = samples_for_measuring(data, signature, *specs), data.for_measuring
    if dataset is not None and dataset.is_made_up:
        used = "made-up validation" if used == "validation" else "made-up calibration"
    return Evaluation(samples, used, data.judging, expects_classes, bool(data.class_names))
