"""Layers that older releases of MATLAB saved, given the properties that later ones store.

MATLAB does the same when it loads them. So the rest of the reader knows one spelling of each property.
"""

from typing import Any

import numpy as np

from workbench.network.importers.matlab.matfile import numbers_of

# Up to R2017a padding is one amount for the top and the bottom, and one for the left and the right.
_PAIRS = {"Padding": "PaddingSize", "Cropping": "CroppingSize"}
_LSTM_OF_R2017B = {"OutputSize": "NumHiddenUnits", "OutputState": "HiddenState"}


def upgraded(matlab_class: str, fields: dict[str, Any]) -> dict[str, Any]:
    if not matlab_class.startswith("nnet.cnn.layer."):
        return fields
    later = {
        new: np.repeat(pair.ravel(), 2)
        for old, new in _PAIRS.items()
        if (pair := numbers_of(fields.get(old))) is not None and pair.size == 2
    }
    if matlab_class == "nnet.cnn.layer.LSTMLayer":
        later |= {new: fields[old] for old, new in _LSTM_OF_R2017B.items() if old in fields}
    # Beside what it saved, a file can hold the empty defaults of the class that saved it.
    return fields | {name: value for name, value in later.items() if numbers_of(fields.get(name)) is None}
