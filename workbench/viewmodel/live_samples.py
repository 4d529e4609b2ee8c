"""The Try page's sample: where it can come from, its values, and its description."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.measure.results import DataUsed, purpose_of
from workbench.network.tensors import shape_text
from workbench.predict.results import InputForm, LoadedSample, SideBySide, Slider
from workbench.predict.samples import DatasetSample, FileSample, PastedPicture, Sample, StoredSample, TypedSample
from workbench.predict.typed_values import flat_values, parse_values, sizes_of, value_count
from workbench.predict.wording import class_title
from workbench.viewmodel.command_lines import Argv, command
from workbench.viewmodel.state import ViewState

_MOST_WRITTEN = 4096
# One of the project's datasets, another dataset, the rows of a file, or several files. None has no neighbours.
Source = DataUsed | StoredSample | Path | list[Path] | None


def sources_of(
    state: ViewState, sample: Sample | None, files: Sequence[Path], form: InputForm
) -> tuple[dict[str, Source], str, int]:
    """By title, where samples can come from. Then the title of this sample's source, and its index there."""
    datasets, current, index = state.project.recipe.data.datasets, "", getattr(sample, "index", 0)
    sources: dict[str, Source] = {}
    if isinstance(sample, TypedSample | PastedPicture):
        sources[current := "Typed values" if isinstance(sample, TypedSample) else "Pasted picture"] = None
    if isinstance(sample, StoredSample):
        sources[current := sample.title] = sample
        files = [] if [each.name for each in files] == [current] else files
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
    if isinstance(wanted, TypedSample) and form.signature.state is None:
        wanted = TypedSample(wanted.values)
    if wanted is None and datasets:
        return DatasetSample("validation" if "validation" in datasets else "calibration", 0)
    return wanted or (TypedSample(tuple(each.start for each in form.sliders)) if form.sliders else None)


def are_of_one_file(one: Sample, other: Sample) -> bool:
    if isinstance(one, StoredSample) and isinstance(other, StoredSample):
        return one.location == other.location
    return isinstance(one, FileSample) and isinstance(other, FileSample) and one.path == other.path


def values_of(sample: LoadedSample) -> tuple[float, ...]:
    """None of them if they are too many to write out."""
    return flat_values(sample.rows) if sum(array.size for array in sample.rows.values()) <= _MOST_WRITTEN else ()


def earlier_values(sample: LoadedSample | None) -> tuple[tuple[float, ...], ...]:
    """Of the steps before it, so that typed values go on from the same state."""
    return tuple(map(flat_values, sample.earlier)) if sample else ()


def step_in_words(sample: LoadedSample) -> str:
    return f"Step {sample.step + 1:,}"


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
    size = sum(array.size for array in both.sample.rows.values()) * (1 + both.sample.step)
    return isinstance(sample, FileSample) or (both.sample.placement is None and size <= _MOST_WRITTEN)


def predict_command(sample: Sample, settings: Mapping[str, object], both: SideBySide) -> Argv:
    engine = both.engine_name if both.engine else None
    if isinstance(sample, FileSample):
        chosen = {"set" if name == "steps" else name: value for name, value in settings.items()}
        return command("predict", sample.path, engine=engine, threshold=both.threshold, **chosen)
    values = [value for step in (*both.sample.earlier, both.sample.rows) for value in flat_values(step)]
    return command("predict", engine=engine, values=values_as_text(values, ","))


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
