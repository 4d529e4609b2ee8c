"""Choosing the data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from workbench.base.errors import unknown_name
from workbench.data.dataset import Preview, Purpose
from workbench.jobs.job import Job
from workbench.measure.judging import Judging
from workbench.project.recipe import Data
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import (
    data,
)
from workbench.workspace.operations.network import location_of


class DataMethods(Methods):
    def set_data(
        self,
        *,
        calibration: str | Path | None = None,
        validation: str | Path | None = None,
        preprocess: str | None = None,
        steps: Mapping[str, object] | None = None,
        skip_bad: bool = False,
        columns: str | Sequence[str | int] | None = None,
        class_order: str | None = None,
        crop: bool | None = None,
        box_format: str | None = None,
    ) -> Job[Data]:
        """Choose folders, arrays or tables, and how images are prepared. What is left out stays as it is.

        `steps` changes parts of the preprocessing, after the preset `preprocess` if one is named. A sample that cannot
        be read or is not finite is an error, unless `skip_bad`.

        Where the files leave a doubt it raises a Question, whose choices have the arguments that answer it. Those may
        be a table's `columns`, the `class_order` of labels, whether to `crop` arrays, or a detector's `box_format`.
        """
        given: dict[Purpose, str | Path | None] = {"calibration": calibration, "validation": validation}
        places = {purpose: location_of(place) for purpose, place in given.items() if place is not None}
        change = data.DataChange(
            places, preprocess, dict(steps or {}), skip_bad, columns, class_order, crop, box_format
        )
        return self._quick("Read the data", data.choose_data, change)

    def set_judging(self, settings: Mapping[str, object]) -> Job[Judging]:
        """Say what agreement counts. The keys are answers, and for detectors min_score, overlap and anchors."""
        return self._jobs.submit("Set the answers", lambda _: data.set_judging(self._state, settings))

    def remove_data(self, purpose: Purpose) -> None:
        """Do without the calibration or the validation data."""
        if purpose not in get_args(Purpose):
            raise unknown_name("dataset", purpose, get_args(Purpose))
        self._state.edit(f"Remove {purpose} data", lambda recipe: recipe.changed(data=recipe.data.without(purpose)))

    def preview_data(self, purpose: Purpose) -> Job[Preview]:
        """The first samples of the calibration or the validation data, and what is amiss with it."""
        return self._quick("Preview the data", data.preview, purpose)

    def set_class_names(self, names: str | Path | Sequence[str] | None) -> Job[tuple[str, ...]]:
        """Name the classes, for labels and bundles: a list, or a text, CSV or JSON file. None means the network's."""
        return self._quick("Set the class names", data.set_class_names, names)
