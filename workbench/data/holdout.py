"""Keeping the calibration data out of validation.

An int8 engine does better on the samples that its ranges were fitted to, so judging it on them flatters it. Samples are
compared by the inputs that the network gets, whatever their files are called. Those in both sets are left out of
validation. Where that leaves none, or no validation data was given, a part of the calibration data is held out.
Where there are labels, each class gives its share of that part, to within one sample.
"""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.dataset import Dataset
from workbench.network.tensors import Array

FEWEST_TO_DIVIDE = 10
_ENOUGH_TO_CALIBRATE, _MOST_HELD_OUT = 100, 10_000
_SHARE_OF_STEPS = 0.25
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def separated(
    calibration: Dataset,
    validation: Dataset | None,
    digests_of: Callable[[Dataset], Array],
    labels_of: Callable[[Dataset], Array | None] = lambda dataset: None,
) -> tuple[Dataset, Dataset | None]:
    """The two with no sample in common. The second is None if there are too few to divide.

    `digests_of` and `labels_of` give an entry for every stored sample, whether or not it is in use.
    """
    fitted_to = digests_of(calibration)
    if validation is not None:
        validation = validation.whole
        judged_on = digests_of(validation)
        usable = validation.indices(len(judged_on))
        shared = usable[np.isin(judged_on[usable], fitted_to[calibration.indices(len(fitted_to))])]
        if len(shared) < len(usable):
            return calibration, validation.without(shared.tolist())
    elif calibration.left_out:  # Engines were calibrated without these.
        return calibration, calibration.without(calibration.indices(len(fitted_to)).tolist()).changed(
            held_out=True, share_held_out=None
        )
    calibration, share = calibration.whole, calibration.share_held_out
    other = validation or calibration
    judged_on = digests_of(other)
    own, usable = calibration.indices(len(fitted_to)), other.indices(len(judged_on))
    distinct = len(np.unique(fitted_to[own]))
    if share is None and distinct < FEWEST_TO_DIVIDE:
        return calibration, None
    # Copies of a sample stay on one side.
    firsts = usable[np.sort(np.unique(judged_on[usable], return_index=True)[1])]
    wanted, labels = _held_out_of(distinct, share), labels_of(other)
    held = judged_on[firsts[_picked(len(firsts), wanted, None if labels is None else labels[firsts])]]
    return (
        calibration.without(own[np.isin(fitted_to[own], held)].tolist()),
        other.without(usable[~np.isin(judged_on[usable], held)].tolist()).changed(
            held_out=validation is None, share_held_out=None
        ),
    )


def separated_sequences(
    calibration: Dataset,
    validation: Dataset | None,
    digests_of: Callable[[Dataset], Array],
    starts_of: Callable[[Dataset], Sequence[int]],
) -> tuple[Dataset, Dataset | None]:
    """The same for a network with state. Steps repeat, as silence does, so only whole sequences are compared.

    The last sequences are held out, or the last steps of the only one.
    """

    def sequences_of(dataset: Dataset) -> list[tuple[Array, bytes]]:
        used = dataset.indices(len(digests := digests_of(dataset)))
        parts = np.split(used, np.searchsorted(used, starts_of(dataset)))
        return [(part, digests[part].tobytes()) for part in parts if part.size]

    if validation is not None:
        validation, known = validation.whole, {digest for _, digest in sequences_of(calibration)}
        shared = [index for part, digest in sequences_of(validation) if digest in known for index in part.tolist()]
        if len(shared) < validation.count:
            return calibration, validation.without(shared)
    elif calibration.left_out:
        return separated(calibration, None, digests_of)
    calibration, share = calibration.whole, calibration.share_held_out
    if share is None and calibration.count < FEWEST_TO_DIVIDE:
        return calibration, None
    parts = [part for part, _ in sequences_of(calibration)]
    used, ends = np.concatenate(parts), np.cumsum(list(map(len, parts)))[:-1]
    kept = len(used) - _held_out_of(len(used), share or _SHARE_OF_STEPS)
    kept = int(ends[np.abs(ends - kept).argmin()]) if ends.size else kept
    held_out = calibration.without(used[:kept].tolist()).changed(held_out=True, share_held_out=None)
    return calibration.without(used[kept:].tolist()), held_out


def spread_order(length: int) -> Array:
    """An order of indices whose every start is spread evenly over them, in step with no period that data may have."""
    return np.argsort(np.arange(1, length + 1) * _GOLDEN_RATIO % 1, kind="stable")


def _picked(length: int, wanted: int, labels: Array | None) -> Array:
    """With the samples sorted by class, those at equal steps through them have each class in its proportion."""
    order = spread_order(length)
    if labels is None or wanted >= length:
        return order[:wanted]
    by_class = order[np.argsort(labels[order], kind="stable")]
    return by_class[(2 * np.arange(wanted) + 1) * length // (2 * wanted)]


def _held_out_of(samples: int, share: float | None) -> int:
    """Unless the user has chosen: a quarter, and up to half where calibration still has enough."""
    if share is None:
        return min(max(samples // 4, samples - _ENOUGH_TO_CALIBRATE), samples // 2, _MOST_HELD_OUT)
    if not 0 < (wanted := round(samples * share)) < samples:
        raise InputError(
            f"Holding out {share * 100:g}% of {count(samples, 'different sample')} would leave none for "
            f"{'calibration' if wanted else 'validation'}.",
            "Choose a share nearer to a half, or give more samples.",
        )
    return wanted


def separation_in_words(calibration: Dataset | None, validation: Dataset | None) -> str:
    """How the two were kept apart. Empty if they had nothing in common."""
    if calibration is None or validation is None or not validation.left_out:
        return ""
    if validation.held_out:
        return (
            f"{validation.count:,} of the {calibration.whole.count:,} calibration samples are held out for validation."
        )
    shared = f"The calibration data also holds {count(validation.left_out_count, 'sample')} of the validation data"
    if calibration.left_out_count == validation.count:
        return (
            f"The calibration data holds every validation sample. So {validation.count:,} are held out of "
            "calibration, and the overlap is left out of validation."
        )
    return f"{shared}. That overlap is left out of validation."
