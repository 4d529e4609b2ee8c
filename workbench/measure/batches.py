"""Extrapolating an engine's memory at several batch sizes to the largest batch that fits its device."""

from collections.abc import Sequence

from workbench.measure.results import BatchPoint


def largest_batch(points: Sequence[BatchPoint]) -> int | None:
    """Goes on from the last point as the memory grew from the first, and at least as fast as the tensors do."""
    known = [(point.batch, point.memory) for point in points if point.memory]
    if not known:
        return None
    (first, smallest), (last, largest) = known[0], known[-1]
    if first == last:
        return largest.largest_batch
    grown = max(largest.held_bytes - smallest.held_bytes, largest.activations_bytes - smallest.activations_bytes)
    return largest.batch_that_fits(last, grown / (last - first))
