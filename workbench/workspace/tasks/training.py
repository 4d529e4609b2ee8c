"""Training a network. Only `train` imports PyTorch, and only in the worker that runs it."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from workbench.base.errors import InputError, unknown_name
from workbench.data.dataset import Dataset, Thumbnail
from workbench.data.loading import open_dataset
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.network.graph import scores_of, shape_of, signature_of, source_layers
from workbench.network.serialization import fits_one_message
from workbench.network.signature import Signature
from workbench.project.recipe import Data, Recipe, WorkingNetwork
from workbench.targets.host import quoted
from workbench.training.devices.placement import Placement
from workbench.training.plan import Plan, RunDatasets
from workbench.training.planning import Planner
from workbench.training.project_data import datasets_of
from workbench.training.requests import TrainingRequest
from workbench.training.results import TrainingRun
from workbench.workspace.tasks.data import infer_settings, match_labels, scan
from workbench.workspace.tasks.data_inference import own_class_names
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.seen_samples import holds_any, seen_in_training, without_seen


def require_torch(reporter: Reporter) -> None:
    if find_spec("torch") is None:
        raise InputError(
            "Training needs PyTorch, which is not installed.",
            f'Install it on the Train page, or run: {quoted(Path(sys.executable))} -m pip install "torch>=2.10"',
        )


def plan(reporter: Reporter, recipe: Recipe, request: TrainingRequest) -> Plan:
    model, data = model_of(recipe.network, reporter), recipe.data
    if not fits_one_message(model):
        raise InputError("The network's weights pass the limit of 2 GB for training.", "Cut it, or train it elsewhere.")
    layers = {name: None for node in model.graph.all_nodes() for name in (node.name or "", *source_layers(node))}
    if absent := [name for name in recipe.frozen if name not in layers]:
        raise InputError(
            f"The frozen layer '{absent[0]}' is not in the network.",
            f"Unfreeze it with `workbench freeze PROJECT {absent[0]} --undo`. "
            + unknown_name("layer", absent[0], layers).fix,
        )
    sizes = shape_of(scores_of(model.graph)) or ()
    own = (names for names in own_class_names(recipe.network, model) if max(len(names), 2) in (*sizes, 2))
    seen = seen_in_training(reporter, recipe.network)
    planner = Planner(model, request, data.class_names or next(own, ()), seen, reporter)
    if (
        request.goal != "train"
        and not data.knows_preprocessing
        and (shown := _as_labels_show(reporter, recipe, request))
    ):
        found = planner.plan(shown.preprocessing, is_known=True, frozen=recipe.frozen)
        return replace(found, preprocessing_origin=shown.preprocessing_origin)
    return planner.plan(data.preprocessing, is_known=data.knows_preprocessing, frozen=recipe.frozen)


def _as_labels_show(reporter: Reporter, recipe: Recipe, request: TrainingRequest) -> Data | None:
    """A teacher needs the preprocessing that it was trained with. The pictures' labels may show which that is."""
    assert request.data is not None
    with suppress(InputError):  # The plan asks, or says what is wrong with the data.
        if (dataset := scan(reporter, recipe.network, request.data.location, recipe.data.preprocessing)).has_pictures:
            data = recipe.data.changed(calibration=None, validation=dataset)
            return infer_settings(reporter, recipe.network, data, ("validation",))
    return None


def train(
    reporter: Reporter, placement: Placement, network: WorkingNetwork, plan: Plan, checkpoint: Path, destination: Path
) -> TrainingRun | None:
    require_torch(reporter)
    reporter.progress("Starting PyTorch")
    from workbench.training.devices.accelerator import accelerator_for
    from workbench.training.session import Session

    with accelerator_for(placement, plan.request.settings.precision, reporter) as accelerator:
        return Session(model_of(network, reporter), plan, accelerator, reporter).run(checkpoint, destination)


def data_after(
    reporter: Reporter, trained: WorkingNetwork, data: Data, plan: Plan, has_new_head: bool
) -> tuple[Data, RunDatasets | None]:
    """The project's data once the network is trained, and the run's own samples as datasets.

    The user's own datasets stay, unless they are the training data or have the labels of the classes that are gone.
    Calibration data also goes if it holds the samples that the engines will be judged on.
    """
    reporter.progress("Setting the project's data")
    data = data.changed(
        class_names=plan.class_names,
        preprocessing=plan.split.preprocessing,
        preprocessing_origin=plan.preprocessing_origin or data.preprocessing_origin,
        calibration_file=None,
    )
    new = datasets_of(plan.split, signature_of(model_of(trained, reporter)))
    for purpose, dataset in data.datasets.items():
        # The place counts too, since samples may have been added there.
        if new and (dataset.fingerprint == new.trained_on.fingerprint or dataset.location == new.trained_on.location):
            data = data.without(purpose)
    if plan.request.goal == "train" and any(each.labelled or each.ignores_labels for each in data.datasets.values()):
        unmatched = {
            str(purpose): each.changed(labelled=False, ignores_labels=True, class_numbers={})
            for purpose, each in data.datasets.items()
            if each.labelled and has_new_head
        }
        data = data.changed(**unmatched)
        with suppress(InputError):  # Data that cannot be read now must not cost the user a finished run.
            data = match_labels(reporter, trained, data)
    with suppress(InputError):
        data = without_seen(reporter, trained, data)
    if new is None:
        return data, None
    for purpose, dataset in data.datasets.items():
        if has_new_head and dataset.ignores_labels and dataset.class_order != "ignore":
            data = data.without(purpose)
    if data.calibration and not data.validation:
        with suppress(InputError):
            held_out = plan.split.validation
            if holds_any(reporter, trained, data, data.calibration, held_out.digests[held_out.used]):
                data = data.without("calibration")
    calibration = data.calibration or new.calibration
    is_its_part = new.validation.held_out and calibration is new.calibration
    validation = data.validation or new.validation.changed(held_out=is_its_part)
    return data.changed(calibration=calibration, validation=validation), new


def show_samples(
    reporter: Reporter, signature: Signature, steps: Preprocessing, held_out: Dataset, indices: Sequence[int]
) -> tuple[Thumbnail, ...]:
    samples = open_dataset(held_out, signature, steps)
    shown = (samples.thumbnail(index) for index in indices)
    return tuple(each.changed(class_name=samples.label_words.get(each.label or 0, "")) for each in shown)
