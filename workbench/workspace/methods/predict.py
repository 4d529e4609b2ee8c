"""What the network and its engines answer."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from workbench.base.errors import InputError
from workbench.jobs.job import Job
from workbench.predict.results import Prediction
from workbench.workspace.live_predictor import LivePredictor
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import predict
from workbench.workspace.operations.network import path_of


class PredictMethods(Methods):
    def predict(
        self,
        files: str | Path | Sequence[str | Path] = (),
        *,
        values: predict.Values | None = None,
        engine: str | None = None,
        layer: str | None = None,
        threshold: float | None = None,
        preprocess: str | None = None,
        steps: Mapping[str, object] | None = None,
        columns: str | Sequence[str | int] | None = None,
    ) -> Job[tuple[Prediction, ...]]:
        """The answer for each sample of some pictures, folders, tables or files of arrays, or else of `values`.

        With no `engine` it is the network's, and with `layer` that layer's output. `values` are one sample's numbers,
        an array with a row for each sample, a uint8 picture, or a dict of those by input. `threshold` is the least
        score of a box or of a pixel's class.

        Where the preprocessing or a table's columns are in doubt it raises a Question. `preprocess`, `steps` and
        `columns` answer that as in `set_data`, but for this call only.
        """
        places = list(files) if isinstance(files, Iterable) and not isinstance(files, str) else [files]
        if not all(isinstance(each, str | PathLike) for each in places):
            raise InputError("`files` holds something other than paths.", "Give numbers and arrays as `values`.")
        paths = list(map(path_of, places))
        given = {"preprocess": preprocess, "steps": steps, "columns": columns}
        settings = {name: value for name, value in given.items() if value is not None}
        return self._long("Predict", predict.predict, paths, values, engine, layer, threshold, settings)

    def live_predictor(self) -> LivePredictor:
        """For a front end that follows the user's hand, as the Try page does. What it returns is not promised."""
        return LivePredictor(self._state, self._jobs)
