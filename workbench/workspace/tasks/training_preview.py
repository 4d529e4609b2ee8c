"""Showing what a training would make of its data."""

import numpy as np

from workbench.jobs.reporter import Reporter
from workbench.project.recipe import Recipe
from workbench.training.data.preview import TrainingPreview
from workbench.training.requests import TrainingRequest
from workbench.workspace.tasks.training import plan

_THUMBNAILS = 28


def preview(reporter: Reporter, recipe: Recipe, request: TrainingRequest) -> TrainingPreview:
    split = plan(reporter, recipe, request).split
    training, summary = split.open()[0], split.summary
    indices = np.linspace(0, training.count - 1, min(_THUMBNAILS, training.count)).round().astype(int).tolist()
    thumbnails = [training.thumbnail(index) for index in indices]
    targets = training.rows(indices).targets if summary.task in ("masks", "values") else None
    if summary.task == "classes":
        thumbnails = [each.changed(class_name=summary.classes[each.label or 0]) for each in thumbnails]
    elif summary.task == "values" and targets is not None:
        remarks = ("→ " + ", ".join(f"{value:.4g}" for value in row[:6]) for row in targets.tolist())
        thumbnails = [each.changed(remark=remark) for each, remark in zip(thumbnails, remarks, strict=True)]
    masks = tuple(targets) if summary.task == "masks" and targets is not None else ()
    stored = tuple(training.used[indices].tolist())
    return TrainingPreview(summary, tuple(thumbnails), masks, split.training.data.location, stored)
