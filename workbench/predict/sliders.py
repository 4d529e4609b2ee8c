"""A range and a first value for each value of a network's inputs: from an agent's own limits, or else from the data."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.data.made_up import ValueLimits
from workbench.data.samples import Samples
from workbench.network.signature import Signature
from workbench.network.tensors import Array
from workbench.predict.results import RangeOrigin, Slider

_MOST_SAMPLES = 2048


def sliders_for(
    signature: Signature, limits: Sequence[ValueLimits], calibration: Samples | None, validation: Samples | None
) -> tuple[Slider, ...]:
    """A value that neither bounds gets -1 to 1, which the slider's `origin` owns up to."""
    types = {tensor.name: np.dtype(tensor.dtype) for tensor in signature.inputs}
    sets = [samples for samples in (calibration, validation) if samples is not None and limits]
    tables = [_some_rows(samples) for samples in sets]
    headings = next((each.headings for each in sets if len(set(filter(None, each.headings))) == len(limits)), ())
    rows, sliders = np.concatenate(tables) if tables else None, []
    for place, each in enumerate(limits):
        is_whole, origin = types[each.input].kind != "f", _origin(each, has_data=rows is not None)
        low, high = _rounded(*_span(rows[:, place])) if rows is not None else (0.0 if is_whole else -1.0, 1.0)
        low, high = low if each.low is None else each.low, high if each.high is None else each.high
        start = min(max(0.0, low), high) if low <= high else low if each.low is not None else high
        if low >= high:  # A constant, or one limit that lies beyond the other end.
            reach = max(abs(start), 1)
            low, high = start - reach * (each.low is None or each.high is not None), start + reach * (each.high is None)
            low, high = (0.0, 1.0) if types[each.input].kind == "b" else (low, high)
        calibrated = _span(tables[0][:, place]) if calibration is not None else None
        label = headings[place] if headings else each.label
        sliders.append(Slider(label, each.input, low, high, start, origin, is_whole, calibrated))
    return tuple(sliders)


def _origin(limits: ValueLimits, *, has_data: bool) -> RangeOrigin:
    return "limits" if None not in (limits.low, limits.high) else "data" if has_data else "none"


def _span(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _rounded(low: float, high: float) -> tuple[float, float]:
    """Outwards, to the second digit of their distance."""
    digits = 1 - math.floor(math.log10(high - low or 1))
    if high == low or (low.is_integer() and high.is_integer()):
        return low, high
    return math.floor(low * 10**digits) / 10**digits, math.ceil(high * 10**digits) / 10**digits


def _some_rows(samples: Samples) -> Array:
    """From all through the set, with a column for each value."""
    indices = np.linspace(0, samples.count - 1, min(samples.count, _MOST_SAMPLES)).astype(int).tolist()
    return np.hstack([array.reshape(len(indices), -1).astype(float) for array in samples.take(indices).values()])
