"""What the Try page shows of a sample and its answers, as rows and as words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.measure.results import DataUsed, purpose_of
from workbench.network.tensors import shape_text
from workbench.precision.formats import QUANTIZED
from workbench.predict.results import Activations, InputForm, LoadedSample, Prediction, SideBySide, Slider, Sweep
from workbench.predict.samples import DatasetSample, FileSample, PastedPicture, Sample, TypedSample
from workbench.predict.typed_values import flat_values, parse_values, sizes_of, value_count
from workbench.predict.wording import class_title, number, share, value_labels
from workbench.viewmodel.command_lines import Argv, command
from workbench.viewmodel.state import ViewState
from workbench.workspace.status import Engine

NETWORK_COLOUR, ENGINE_COLOUR = 0, 1
MOST_SWEPT = 512
_MOST_BARS, _MOST_WRITTEN = 64, 4096
# Beyond the calibration data by this share of its span.
_FAR_OUTSIDE = 0.05
# One of the project's datasets, the rows of a file, or several files. None is a sample that has no neighbours.
Source = DataUsed | Path | list[Path] | None


@dataclass(frozen=True)
class BarRow:
    name: str
    values: tuple[float, ...]
    texts: tuple[str, ...]
    low: float = 0
    high: float = 1
    is_marked: bool = False


def sources_of(
    state: ViewState, sample: Sample | None, files: Sequence[Path], form: InputForm
) -> tuple[dict[str, Source], str, int]:
    """By title, where samples can come from. Then the title of this sample's source, and its index there."""
    datasets, current, index = state.project.recipe.data.datasets, "", getattr(sample, "index", 0)
    sources: dict[str, Source] = {}
    if isinstance(sample, TypedSample | PastedPicture):
        sources[current := "Typed values" if isinstance(sample, TypedSample) else "Pasted picture"] = None
    if isinstance(sample, FileSample) and sample.path not in files:
        files = [sample.path]
    if files:
        title = files[0].name if len(files) == 1 else count(len(files), "file")
        sources[title] = files[0] if len(files) == 1 else list(files)
        if isinstance(sample, FileSample):
            current, index = title, index if len(files) == 1 else files.index(sample.path)
    for purpose in reversed(datasets):
        sources[f"{purpose.title()} data"] = purpose
    is_random = isinstance(sample, DatasetSample) and sample.data == "random"
    if is_random or not (datasets or form.takes_pictures or value_count(form.signature) is None):
        sources["Random data"] = "random"
    if isinstance(sample, DatasetSample):
        current = f"{purpose_of(sample.data).title()} data"
    return ({"No sample yet": None} if sample is None else {}) | sources, current or "No sample yet", index


def sample_for(state: ViewState, form: InputForm, wanted: Sample | None) -> Sample | None:
    """The wanted one, for as long as the project has it and the network takes it. Otherwise one to start with."""
    datasets = {
        str(purpose): each for purpose, each in state.project.recipe.data.datasets.items() if not each.is_missing
    }
    if isinstance(wanted, DatasetSample) and wanted.data != "random":
        dataset = datasets.get(purpose_of(wanted.data))
        wanted = replace(wanted, index=min(wanted.index, dataset.count - 1)) if dataset else None
    if isinstance(wanted, TypedSample) and value_count(form.signature) not in (None, len(wanted.values)):
        wanted = None
    if wanted is None and datasets:
        return DatasetSample("validation" if "validation" in datasets else "calibration", 0)
    return wanted or (TypedSample(tuple(each.start for each in form.sliders)) if form.sliders else None)


def are_of_one_file(one: Sample, other: Sample) -> bool:
    return isinstance(one, FileSample) and isinstance(other, FileSample) and one.path == other.path


def values_of(sample: LoadedSample) -> tuple[float, ...]:
    """None of them if they are too many to write out."""
    return flat_values(sample.rows) if sum(array.size for array in sample.rows.values()) <= _MOST_WRITTEN else ()


def values_as_text(values: Sequence[float], between: str) -> str:
    return between.join(repr(float(value)).removesuffix(".0") for value in values)


def is_list_of(wanted: int, text: str) -> bool:
    try:
        return len(parse_values(text, wanted)) == wanted > 1
    except InputError:
        return False


def along(low: float, high: float, part: float, slider: Slider) -> float:
    """The value at a share of the way from `low` to `high`, with no more digits than a slider can choose."""
    digits = 0 if slider.is_whole else 3 - math.floor(math.log10(high - low or 1))
    return min(max(round(low + part * (high - low), digits), low), high) + 0.0


def has_a_command(sample: Sample | None, both: SideBySide) -> bool:
    """Whether `workbench predict` can name the sample."""
    size = sum(array.size for array in both.sample.rows.values())
    return isinstance(sample, FileSample) or (both.sample.placement is None and size <= _MOST_WRITTEN)


def predict_command(sample: Sample, settings: Mapping[str, object], both: SideBySide) -> Argv:
    engine = both.engine_name if both.engine else None
    if isinstance(sample, FileSample):
        chosen = {"set" if name == "steps" else name: value for name, value in settings.items()}
        return command("predict", sample.path, engine=engine, threshold=both.threshold, **chosen)
    return command("predict", engine=engine, values=values_as_text(values_of(both.sample), ","))


# The sample


def inputs_in_words(form: InputForm) -> str:
    return ", ".join(f"{each.name} ({shape_text(sizes_of(form.signature, each))})" for each in form.signature.inputs)


def ranges_in_words(form: InputForm) -> str:
    origins = {each.origin for each in form.sliders}
    if "none" in origins:
        which = "The file gives no limits, so sliders" if len(origins) == 1 else "Sliders with no limits in the file"
        return f"{which} cover only a small range. You can type any value."
    named = [words for origin, words in (("limits", "the agent’s limits"), ("data", "the data")) if origin in origins]
    return f"The sliders’ ranges come from {' and '.join(named)}." if named else ""


def setting_in_words(state: ViewState, form: InputForm | None) -> str:
    data = state.project.recipe.data
    if form is not None and form.takes_pictures and data.knows_preprocessing:
        return f"Preprocessing: {data.preprocessing.in_words()}"
    return "See what the network answers for one sample, beside any engine."


def sample_in_words(both: SideBySide) -> str:
    name, label = both.sample.name, both.sample.label
    if label is not None and both.network.kind == "classes":
        return f"{name}, labelled {class_title(both.network.class_name(label))}"
    return "" if name in ("typed values", "pasted picture") else name


def seen_part(sample: LoadedSample) -> tuple[float, float, float, float] | None:
    """The corners of the network's input as shares of the picture. None if that is all of it."""
    if (place := sample.placement) is None:
        return None
    left, top, right, bottom = place.in_picture(np.array([0, 0, *place.input])) / (place.picture * 2)
    return (left, top, right, bottom) if (right - left) * (bottom - top) < 0.999 else None


def picture_in_words(sample: LoadedSample) -> str:
    size = shape_text(sample.placement.picture) if sample.placement else ""
    return f"{size}. The shaded part is cropped." if seen_part(sample) else size


# The answer


def engine_in_words(engine: Engine) -> str:
    quality = engine.grade.quality
    if engine.build is None:
        return "stale"
    return f"runs in {engine.build.outcome.ran_in}" + f" · {quality}" * (quality != "unchecked")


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
