"""Predictions for a front end: their records, their wording, and their form in JSON."""

from dataclasses import asdict

import numpy as np

from workbench.network.tensors import Array
from workbench.predict.differences import class_shares as class_shares
from workbench.predict.results import Activations as Activations
from workbench.predict.results import InputForm as InputForm
from workbench.predict.results import LoadedSample as LoadedSample
from workbench.predict.results import Prediction as Prediction
from workbench.predict.results import SideBySide as SideBySide
from workbench.predict.results import Slider as Slider
from workbench.predict.results import Sweep as Sweep
from workbench.predict.results import Swept as Swept
from workbench.predict.samples import StoredSample as StoredSample
from workbench.predict.typed_values import as_rows as as_rows
from workbench.predict.typed_values import flat_values as flat_values
from workbench.predict.typed_values import parse_value as parse_value
from workbench.predict.typed_values import parse_values as parse_values
from workbench.predict.typed_values import value_count as value_count
from workbench.predict.wording import class_title as class_title
from workbench.predict.wording import headline as headline
from workbench.predict.wording import number as number
from workbench.predict.wording import share as share
from workbench.predict.wording import value_labels as value_labels
from workbench.workspace.live_predictor import DeviceInUse as DeviceInUse
from workbench.workspace.live_predictor import NeedsRebuilding as NeedsRebuilding


def as_json(answer: Prediction) -> dict[str, object]:
    """A mask is summed up by class, since `outputs` has what it was made from."""
    outputs = {name: _listed(array) for name, array in answer.outputs.items()}
    keys: dict[str, object] = {"name": answer.name, "outputs": outputs}
    if answer.kind == "classes":
        keys |= {"label": answer.label, "classes": list(map(asdict, answer.classes))}
    if answer.kind == "boxes":
        keys["boxes"] = list(map(asdict, answer.boxes))
    if answer.mask is not None:
        shares = class_shares(answer.mask).items()
        keys["pixels"] = [{"index": index, "name": answer.class_name(index), "share": each} for index, each in shares]
    return keys


def _listed(array: Array) -> object:
    """An array of objects holds text, or a sequence of tensors that differ in shape."""
    if array.dtype.kind == "O" and array.ndim:
        return [_listed(each) if isinstance(each, np.ndarray) else each for each in array]
    return array.astype(float).tolist() if array.dtype.kind == "V" else array.tolist()
