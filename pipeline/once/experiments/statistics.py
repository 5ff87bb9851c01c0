"""Intervals over seeds, and paired tests over users."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import stats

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


def by_seed(cases: pl.DataFrame, metric: str) -> Array:
    return cases.group_by("seed").agg(pl.col(metric).mean()).sort("seed")[metric].to_numpy()


def over_seeds(cases: pl.DataFrame, metric: str) -> Estimate:
    """A metric's mean over the seeds, with Student's interval if there are several."""
    means = by_seed(cases, metric)
    margin = float(stats.sem(means) * _quantile(len(means) - 1)) if len(means) > 1 else None
    return Estimate(float(means.mean()), margin)


def paired(cell: pl.DataFrame, baseline: pl.DataFrame, metric: str = "auc") -> Difference | None:
    """A t-test of the difference of two means over the same cases. None if there is only one user.

    Users are the units that were sampled, so the variance is that of a ratio of their totals. Each side's
    variance over its seeds is added, with Satterthwaite's degrees of freedom: else a lucky seed would pass
    for an effect, given enough users. One seed gives no such variance, and so no interval and no p-value.
    """
    ours, theirs = (
        side.group_by("user_id")
        .agg(total=pl.col(metric).sum() / side["seed"].n_unique(), count=pl.len() / side["seed"].n_unique())
        .sort("user_id")
        for side in (cell, baseline)
    )
    gaps = (ours["total"] - theirs["total"]).to_numpy()
    counts = ours["count"].to_numpy()
    users = ours.height
    if users < 2:
        return None
    mean = float(gaps.sum() / counts.sum())
    seed_means = [by_seed(side, metric) for side in (cell, baseline)]
    if min(map(len, seed_means)) < 2:
        return Difference(mean, None, None)
    # Each part of the variance, with its degrees of freedom.
    parts = [(stats.sem(gaps - mean * counts) ** 2 / counts.mean() ** 2, users - 1)]
    parts += [(stats.sem(means) ** 2, len(means) - 1) for means in seed_means]
    if (variance := sum(part for part, _ in parts)) < 1e-24:
        return Difference(mean, 0.0, float(abs(mean) < 1e-12))
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    error = variance**0.5
    return Difference(
        mean, float(error * _quantile(freedom)), float(2 * stats.t.sf(abs(mean) / error, freedom))
    )


def holm(p: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, which bounds the chance of any false finding among them."""
    adjusted = np.empty(len(p))
    adjusted[np.argsort(p)] = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted.tolist()


def _quantile(freedom: float) -> float:
    return stats.t.ppf((1 + CONFIDENCE) / 2, freedom)
