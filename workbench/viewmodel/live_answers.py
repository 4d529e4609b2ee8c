"""What the Try page shows of the answers, as rows and as words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.network.tensors import shape_text
from workbench.precision.formats import QUANTIZED
from workbench.predict.results import Activations, InputForm, Prediction, SideBySide, Sweep
from workbench.predict.wording import class_title, number, share, value_labels
from workbench.viewmodel.live_samples import values_of
from workbench.workspace.status import Engine

NETWORK_COLOUR, ENGINE_COLOUR = 0, 1
MOST_SWEPT = 512
_MOST_BARS = 64
# Beyond the calibration data by this share of its span.
_FAR_OUTSIDE = 0.05


@dataclass(frozen=True)
class BarRow:
    name: str
    values: tuple[float, ...]
    texts: tuple[str, ...]
    low: float = 0
    high: float = 1
    is_marked: bool = False


def engine_in_words(engine: Engine) -> str:
    quality = engine.grade.quality
    if engine.build is None:
        return "stale"
    graded = f" · {quality}" + " on made-up data" * engine.grade.is_made_up
    return f"runs in {engine.build.outcome.ran_in}" + graded * (quality != "unchecked")


def is_wholly_raised(engine: Engine) -> bool:
    """Whether its guard has left no layer in its precision, so that it shows nothing of that."""
    build = engine.build
    return bool(build and build.guard and build.guard.unguarded and engine.spec.precision not in build.outcome.ran_in)


def is_drawn_on_a_picture(both: SideBySide) -> bool:
    mask = both.network.mask
    is_flat = both.network.kind == "boxes" or (mask is not None and mask.ndim == 2)
    return is_flat and both.sample.picture is not None


def are_numbers(both: SideBySide) -> bool:
    return all(array.dtype.kind in "biuf" for array in both.network.outputs.values())


def has_few_values(both: SideBySide) -> bool:
    return are_numbers(both) and 0 < sum(array.size for array in both.network.outputs.values()) <= _MOST_BARS


def lacks_class_names(both: SideBySide) -> bool:
    """Digits need none, and nor do boxes of one class."""
    answer = both.network
    if answer.kind == "boxes" and not any(box.index for box in answer.boxes):
        return False
    has_ten = answer.kind == "classes" and any(array.size == 10 for array in answer.outputs.values())
    return answer.kind in ("classes", "pixels", "boxes") and not (answer.class_names or has_ten)


def warning_about(both: SideBySide, form: InputForm, engine: Engine | None) -> str:
    if both.engine_error is not None:
        return both.engine_error.problem
    if both.engine is not None and engine is not None:
        if any(name in engine.build.outcome.ran_in for name in QUANTIZED if engine.build) and form.sliders:
            for slider, value in zip(form.sliders, values_of(both.sample), strict=False):
                low, high = slider.calibrated or (value, value)
                if max(low - value, value - high) > _FAR_OUTSIDE * (high - low):
                    return (
                        f"{slider.label} is outside the calibration data, which runs from {low:.3g} to {high:.3g}. "
                        f"{engine.name} may clip it."
                    )
        if engine.grade.quality == "poor":
            return f"{engine.name} is poor. {engine.grade.reason}"
        if is_wholly_raised(engine):
            return f"{engine.name} keeps every layer in float, since in {engine.spec.precision} it could be poor."
    return " ".join(both.notes)


def class_rows(answer: Prediction, *, is_other: bool) -> list[BarRow]:
    """With `is_other`, its best class is not the network's."""
    return [
        BarRow(class_title(each.name), (each.score,), (share(each.score),), is_marked=is_other and not place)
        for place, each in enumerate(answer.classes)
    ]


def value_rows(both: SideBySide, spans: dict[str, tuple[float, float]]) -> list[BarRow]:
    """`spans` has the scale of each output, and is widened to take these values in."""
    rows = []
    for name, array in both.network.outputs.items():
        other = both.engine.outputs.get(name) if both.engine else None
        arrays = [array] if other is None or other.size != array.size else [array, other]
        values = np.array([each.ravel() for each in arrays], float)
        finite, (low, high) = values[np.isfinite(values)], spans.get(name, (0.0, 0.0))
        low, high = spans[name] = float(finite.min(initial=low)), float(finite.max(initial=high))
        low, high = (min(low, -high), max(high, -low)) if low < 0 else (0, high or 1)
        for cells, pair in zip(table_rows(both, name), values.T.tolist(), strict=True):
            rows.append(BarRow(cells[0], tuple(pair), cells[1 : 2 * len(pair)], low, high))
    return rows


def widen_to_sweep(spans: dict[str, tuple[float, float]], both: SideBySide, sweep: Sweep) -> bool:
    """Whether any has grown."""
    before, start = dict(spans), 0
    for name, array in both.network.outputs.items():
        values, (low, high) = sweep.network[..., start : start + array.size], spans.get(name, (0.0, 0.0))
        values, start = values[np.isfinite(values)], start + array.size
        spans[name] = float(values.min(initial=low)), float(values.max(initial=high))
    return spans != before


def table_rows(both: SideBySide, name: str) -> Iterator[tuple[str, ...]]:
    """For each value of one output: its name, the network's, the engine's, and their difference."""
    array, other = both.network.outputs[name], both.engine.outputs.get(name) if both.engine else None
    is_number, names = array.dtype.kind in "iuf", both.network.class_names
    are_classes = both.network.kind == "classes" and len(names) == array.size > 1
    written = number if array.dtype.kind == "f" else str
    for place, title in enumerate(value_labels({name: array})):
        title, was = f"{place}: {names[place]}" if are_classes else title, array.item(place)
        if other is None or place >= other.size:
            yield title, written(was), "", ""
        else:
            now = other.item(place)
            yield title, written(was), written(now), "" if not is_number else f"{now - was:+.3g}" if now != was else "0"


def activations_in_words(found: Activations) -> str:
    facts = [shape_text(found.shape), f"from {number(found.low)} to {number(found.high)}", f"mean {number(found.mean)}"]
    facts += [f"{share(found.share_of_zeros)} zeros"] if found.share_of_zeros else []
    facts += [f"{found.not_finite:,} inf or NaN"] if found.not_finite else []
    facts += [f"the first {len(found.maps):,} channels"] if len(found.maps) < found.channels else []
    return " · ".join(facts)
