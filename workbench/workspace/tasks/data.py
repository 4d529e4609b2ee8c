"""Reading datasets for a network."""

import numpy as np

from workbench.data.dataset import Dataset, Preview, Thumbnail
from workbench.data.loading import open_dataset, scan_dataset
from workbench.data.samples import RandomSamples, Samples
from workbench.data.spans import differences_between
from workbench.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Examination
from workbench.measure.gallery import thumbnails_of
from workbench.network.graph import signature_of
from workbench.network.signature import Signature
from workbench.project.recipe import Data, EngineSpec
from workbench.workspace.requests import PreviewData, ScanData, ShowChanged
from workbench.workspace.tasks.network import model_of

_THUMBNAILS = 24
_MOST_RANDOM_SAMPLES, _FEWEST_RANDOM_SAMPLES, _MOST_RANDOM_VALUES = 256, 8, 2**22


def scan(request: ScanData, reporter: Reporter) -> Dataset:
    signature = signature_of(model_of(request.network, reporter))
    return scan_dataset(request.location, signature, request.preprocessing, reporter)


def preview(request: PreviewData, reporter: Reporter) -> Preview:
    signature, data = signature_of(model_of(request.network, reporter)), request.data
    dataset = data.datasets[request.purpose]
    samples = open_dataset(dataset, signature, data.preprocessing)
    thumbnails = [samples.thumbnail(index) for index in range(min(_THUMBNAILS, samples.count))]
    warnings = range_warnings(data, signature) if request.purpose == "validation" else ()
    return Preview(thumbnails=thumbnails, warnings=(*dataset.notes, *warnings))


def show_changed(request: ShowChanged, reporter: Reporter) -> tuple[Thumbnail, ...]:
    return thumbnails_of(request.changed, samples_for_measuring(request.data, request.signature))


def range_warnings(data: Data, signature: Signature) -> tuple[str, ...]:
    """Two folders of images go through the same preprocessing, so they cannot disagree."""
    both = list(data.datasets.values())
    if len(both) < 2 or all(dataset.kind == "images" for dataset in both):
        return ()
    try:
        return differences_between(*(open_dataset(dataset, signature, data.preprocessing) for dataset in both))
    except InputError:  # That is for whoever needs the set to report.
        return ()


def samples_for_measuring(data: Data, signature: Signature) -> Samples:
    dataset, _ = data.for_measuring
    if dataset is not None:
        return open_dataset(dataset, signature, data.preprocessing)
    values = sum(int(np.prod(signature.sample_shape(tensor))) for tensor in signature.inputs)
    count = np.clip(_MOST_RANDOM_VALUES // max(values, 1), _FEWEST_RANDOM_SAMPLES, _MOST_RANDOM_SAMPLES)
    return RandomSamples(signature, int(count))


def examination_of(data: Data, signature: Signature, *specs: EngineSpec) -> Examination:
    expects_classes = any(spec.budget and spec.budget.min_agreement for spec in specs)
    return Examination(samples_for_measuring(data, signature), data.for_measuring[1], data.judging, expects_classes)
