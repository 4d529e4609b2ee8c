"""Confidence intervals for a measured proportion, such as an engine's agreement with the network."""

from collections.abc import Sequence

import numpy as np

_Z = 1.959964  # 95%, on both sides.


def interval_of(agreed: Sequence[int], totals: Sequence[int]) -> tuple[float, float]:
    """Wilson's interval in percent, from each sample's counts.

    The pixels or boxes of one sample stand or fall together, so they count as only so many independent trials as the
    spread between the samples shows.
    """
    hits, trials = np.asarray(agreed, np.float64), np.asarray(totals, np.float64)
    share = hits.sum() / trials.sum()
    variance = np.square(hits - share * trials).sum() / trials.sum() ** 2
    count = min(share * (1 - share) / variance, trials.sum()) if variance > 1e-20 else np.count_nonzero(trials)
    return interval_of_share(share, float(count))


def interval_of_share(share: float, count: float) -> tuple[float, float]:
    """The same, for a share of so many independent trials."""
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return round(100 * max(centre - half, 0), 2), round(100 * min(centre + half, 1), 2)


def trials_behind(share: float, low: float) -> float:
    """How many independent trials a share stands for, given the lower end of its interval."""
    return _Z**2 * low * (1 - low) / max(share - low, 5e-5) ** 2


def least_share(share: float, trials: float, risk: float) -> float:
    """Clopper and Pearson's bound, which is above the true share with a probability of at most `risk`."""
    from scipy.special import betaincinv  # Slow to import, and only budgets need it.

    hits = share * trials
    return float(betaincinv(hits, trials - hits + 1, risk)) if hits > 0 else 0.0
