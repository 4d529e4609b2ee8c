"""Keeping the samples that a network was trained on out of its validation data, where they would flatter it."""

from itertools import chain

import numpy as np

from workbench.base.formatting import count
from workbench.data.dataset import Dataset, existing_path
from workbench.data.images import ImageInput
from workbench.data.loading import open_dataset
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.tensors import Array
from workbench.project.recipe import Data, WorkingNetwork
from workbench.training.seen_samples import seen_by
from workbench.workspace.tasks.network import edited, model_of

_TRAINED_ON = "The network was trained on"


def seen_in_training(reporter: Reporter, network: WorkingNetwork) -> Array:
    return seen_by(edited(network.first(network.trained_edits), reporter))


def without_seen(reporter: Reporter, network: WorkingNetwork, data: Data) -> Data:
    """Where the validation data is a part of the calibration data, that part becomes the unseen samples."""
    calibration, validation = data.calibration, data.validation
    if validation is None or validation.is_missing or validation.is_made_up:
        return data
    if not len(seen := seen_in_training(reporter, network)):
        return data
    if validation.has_changed():  # It is read again before it is used, and then comes here.
        return data
    is_part = calibration is not None and calibration.fingerprint == validation.fingerprint
    searched = validation.whole if is_part else validation
    indices = searched.indices(searched.whole.count + len(searched.skipped))
    is_seen = np.isin(_digests(reporter, network, data, searched), seen)
    notes = tuple(note for note in validation.notes if not note.startswith(_TRAINED_ON))
    if is_seen.all():
        note = f"{_TRAINED_ON} all of the validation samples, so its accuracy on them says nothing about new ones."
        return data.changed(validation=validation.changed(notes=(*notes, note)))
    if not is_seen.any():
        return data
    note = f"{_TRAINED_ON} {count(int(is_seen.sum()), 'sample')} of that data, which validation leaves out."
    left_out = chain(*searched.left_out_ranges, indices[is_seen].tolist())
    data = data.changed(validation=validation.without(left_out).changed(notes=(*notes, note)))
    if calibration is not None and is_part:
        data = data.changed(calibration=calibration.without(indices[~is_seen].tolist()))
    return data


def holds_any(reporter: Reporter, network: WorkingNetwork, data: Data, dataset: Dataset, digests: Array) -> bool:
    return not dataset.is_made_up and bool(np.isin(_digests(reporter, network, data, dataset), digests).any())


def _digests(reporter: Reporter, network: WorkingNetwork, data: Data, dataset: Dataset) -> Array:
    from workbench.training.data.examples import Examples  # Only a trained network needs these.
    from workbench.training.data.survey import survey_of

    signature = signature_of(model_of(network, reporter))
    examples = Examples(existing_path(dataset.location), open_dataset(dataset, signature, data.preprocessing))
    return survey_of(examples, ImageInput.of(signature, data.preprocessing), reporter).digests
