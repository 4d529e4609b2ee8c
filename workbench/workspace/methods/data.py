"""Choosing the data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from workbench.base.errors import unknown_name
from workbench.data.dataset import ClassCount, ColumnChoices, Preview, Purpose, SampleList
from workbench.data.made_up import USUAL_COUNT, ValueLimits
from workbench.jobs.job import Job
from workbench.measure.judging import Judging
from workbench.project.recipe import Data
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import data, data_help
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
        hold_out: float | None = None,
    ) -> Job[Data]:
        """Choose folders, arrays or tables, and how images are prepared. What is left out stays as it is.

        `steps` changes parts of the preprocessing, after the preset `preprocess` if one is named. A sample that cannot
        be read or is not finite is an error, unless `skip_bad`. `hold_out` is the share of the calibration data, such
        as 0.2, that becomes the validation data. Each class gives that share.

        Where the files leave a doubt it raises a Question, whose choices have the arguments that answer it. Those may
        be a table's `columns`, the `class_order` of labels, whether to `crop` arrays, or a detector's `box_format`.
        """
        given: dict[Purpose, str | Path | None] = {"calibration": calibration, "validation": validation}
        places = {purpose: location_of(place) for purpose, place in given.items() if place is not None}
        change = data.DataChange(
            places, preprocess, dict(steps or {}), skip_bad, columns, class_order, crop, box_format, hold_out
        )
        return self._quick("Read the data", data.choose_data, change)

    def input_limits(self) -> Job[tuple[ValueLimits, ...]]:
        """Each value of the network's inputs, with the name and the limits that an agent's file gives it."""
        return self._quick("Read the limits of the inputs", data_help.input_limits)

    def make_up_data(
        self,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        *,
        default: tuple[float, float] | None = None,
        count: int = USUAL_COUNT,
    ) -> Job[Data]:
        """For a policy with no data: use observations that are drawn evenly from a range for each value.

        A key of `ranges` is an input's name, or a value's `label` or `place` in `input_limits`. The other values keep
        the agent's own limits, and `default` stands in where those are infinite. Results say that they are made up.
        """
        return self._quick("Make up observations", data_help.make_up, dict(ranges or {}), default, count)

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

    def list_samples(
        self, purpose: Purpose, *, start: int = 0, count: int = 20, of_class: str | int | None = None
    ) -> Job[SampleList]:
        """Any run of the calibration or the validation samples, or of those of one class, by its name or its number."""
        return self._quick("List the samples", data_help.list_samples, purpose, start, count, of_class)

    def count_classes(self, purpose: Purpose) -> Job[tuple[ClassCount, ...]]:
        """The classes that the calibration or the validation data has, with the number of samples of each."""
        return self._quick("Count the classes", data_help.count_classes, purpose)

    def table_columns(self, table: str | Path) -> Job[ColumnChoices]:
        """A table's columns of numbers, from which `set_data` takes its `columns`."""
        return self._quick("Read the table", data_help.table_columns, location_of(table))

    def set_class_names(self, names: str | Path | Sequence[str] | None) -> Job[tuple[str, ...]]:
        """Name the classes, for labels and bundles: a list, or a text, CSV or JSON file. None means the network's."""
        return self._quick("Set the class names", data.set_class_names, names)
