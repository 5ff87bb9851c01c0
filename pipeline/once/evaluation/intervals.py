"""Confidence intervals over seeds, and of a difference that is paired over users."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from once.arrays.ragged import Array

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean, and half the width of its 95% confidence interval if there is one."""

    mean: float
    margin: float | None


@dataclass(frozen=True)
class Difference(Estimate):
    """A difference of two means, with its interval and p-value if the two could be tested."""

    p: float | None


def mean_interval(values: Array) -> Estimate:
    """The mean of some independent values, with Student's interval if there are several."""
    margin = _variance_of_mean(values) ** 0.5 * _quantile(len(values) - 1) if len(values) > 1 else None
    return Estimate(float(values.mean()), margin)


def paired_difference(gaps: Array, users: Array, seed_means: Sequence[Array] = ()) -> Difference:
    """A t-test of the mean of `gaps`, one for each case. `users` says whose each case is.

    Users are the units that were sampled, so the variance is that of a ratio of their totals. `seed_means`
    holds each side's figure by seed. Their variance is added, with Satterthwaite's degrees of freedom: else
    a lucky seed would pass for an effect, given enough users. One user gives no interval.
    """
    _, owners, counts = np.unique(users, return_inverse=True, return_counts=True)
    mean = float(gaps.mean())
    if len(counts) < 2:
        return Difference(mean, None, None)
    residuals = (np.bincount(owners, gaps) - mean * counts) / counts.mean()
    # Each part of the variance, with its degrees of freedom.
    parts = [(_variance_of_mean(part), len(part) - 1) for part in (residuals, *seed_means) if len(part) > 1]
    if (variance := sum(part for part, _ in parts)) < 1e-24:
        return Difference(mean, 0.0, float(abs(mean) < 1e-12))
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    error = variance**0.5
    return Difference(mean, error * _quantile(freedom), float(2 * stdtr(freedom, -abs(mean) / error)))


def _variance_of_mean(values: Array) -> float:
    return float(values.var(ddof=1) / len(values))


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
