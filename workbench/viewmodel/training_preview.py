"""What training data holds, in words."""

from workbench.base.formatting import count
from workbench.network.builtin import path_of
from workbench.predict.samples import FileSample, Sample, StoredSample
from workbench.training.data.preview import TrainingPreview as TrainingPreview
from workbench.training.data.records import DataSummary

_MOST_NAMED = 40


def data_in_words(summary: DataSummary) -> str:
    learned = {
        "classes": count(len(summary.classes), "class", "classes"),
        "masks": f"Masks of {count(len(summary.classes), 'class', 'classes')}",
        "values": count(len(summary.targets), "value"),
        "unlabelled": "No labels",
    }[summary.task]
    return f"{learned}, with {summary.training_count:,} samples to learn from and {summary.validation_count:,} held out"


def targets_in_words(summary: DataSummary) -> str:
    """Each class with its samples or its share of the pixels, or else the values, after any columns of inputs."""
    whole = max(sum(summary.class_counts), 1)
    named = [
        f"{name} ({f'{times / whole:.0%}' if summary.task == 'masks' else f'{times:,}'})"
        for name, times in zip(summary.classes, summary.class_counts, strict=False)
        if times
    ] or list(summary.targets)
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    columns = ", ".join(summary.columns[:_MOST_NAMED]) + ", …" * (len(summary.columns) > _MOST_NAMED)
    return " → ".join(filter(None, (columns, ", ".join(named[:_MOST_NAMED]) + more)))


def previewed_sample(preview: TrainingPreview, place: int) -> Sample:
    """What opens one of its thumbnails in Try. A picture goes by its name, since masks may lie beside it."""
    thumbnail = preview.thumbnails[place]
    if thumbnail.png and (path := path_of(preview.location) / thumbnail.name).is_file():
        return FileSample(path)
    return StoredSample(preview.location, preview.indices[place], preview.summary.columns)
