"""What the summary of training data says of its values and its masks."""

import hashlib
from collections.abc import Sequence

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.base.records import key_of
from workbench.network.signature import Signature
from workbench.network.tensors import Array, channel_axis
from workbench.training.data.examples import Examples, output_sizes, scores_shape
from workbench.training.data.mask_coding import MaskCoding, MaskSurvey
from workbench.training.data.records import DataSummary


def fits_values(examples: Examples, signature: Signature) -> bool:
    sizes = output_sizes(signature)
    return examples.values is not None and examples.values.shape[1] in (sizes[0], sum(sizes))


def digest_of_targets(examples: Examples) -> str:
    if examples.values is not None:
        return hashlib.sha256(np.ascontiguousarray(examples.values, np.float64).data).hexdigest()
    return key_of(examples.labels)


def with_values(summary: DataSummary, examples: Examples, used: Array, signature: Signature) -> DataSummary:
    assert examples.values is not None
    values = examples.values[used]
    return summary.changed(
        keeps_classes=fits_values(examples, signature),
        targets=examples.value_names,
        target_mean=tuple(values.mean(axis=0, dtype=np.float64).tolist()),
        target_deviation=tuple(values.std(axis=0, dtype=np.float64).tolist()),
    )


def with_masks(
    summary: DataSummary,
    masks: MaskSurvey,
    coding: MaskCoding,
    given_names: Sequence[str],
    own_names: Sequence[str],
    signature: Signature,
) -> DataSummary:
    if given_names and len(given_names) != len(coding.names):
        raise InputError(
            f"{count(len(given_names), 'class name')} were given, but the masks hold {len(coding.names)} classes: "
            f"{', '.join(coding.names[:20])}.",
            "Give a name for each, in that order.",
        )
    shape = [size if isinstance(size, int) else 2**16 for size in scores_shape(signature)]
    names = tuple(given_names) or coding.names
    fits = len(shape) == 4 and shape[channel_axis([1, *shape[1:]]) or 0] == len(names)
    notes = [
        f"No mask holds the class {name}." for name, n in zip(names, masks.class_pixels(coding), strict=True) if not n
    ]
    return summary.changed(
        classes=names,
        keeps_classes=fits and (not own_names or not given_names or names == tuple(own_names)),
        class_counts=masks.class_pixels(coding),
        notes=(*summary.notes, *notes[:3]),
    )
