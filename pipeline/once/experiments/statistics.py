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
    mean: float
    margin: float | None  # half of the interval's width


@dataclass(frozen=True)
class Difference(Estimate):
    p: float


def by_seed(impressions: pl.DataFrame, metric: str) -> Array:
    return impressions.group_by("seed").agg(pl.col(metric).mean()).sort("seed")[metric].to_numpy()


def over_seeds(impressions: pl.DataFrame, metric: str) -> Estimate:
    """Student's interval. One seed has none."""
    means = by_seed(impressions, metric)
    margin = float(stats.sem(means) * _quantile(len(means) - 1)) if len(means) > 1 else None
    return Estimate(float(means.mean()), margin)


def paired(cell: pl.DataFrame, baseline: pl.DataFrame, metric: str = "auc") -> Difference | None:
    """A t-test of the difference of two means over the same impressions. One user allows none.

    Users are the units that were sampled, so the variance is that of a ratio of their totals. Each side's
    variance over its seeds is added, with Satterthwaite's degrees of freedom: else a lucky seed would pass
    for an effect, given enough users.
    """
    ours, theirs = (
        side.group_by("user_id")
        .agg(total=pl.col(metric).sum() / side["seed"].n_unique(), count=pl.len() / side["seed"].n_unique())
        .sort("user_id")
        for side in (cell, baseline)
    )
    gaps, counts, users = (ours["total"] - theirs["total"]).to_numpy(), ours["count"].to_numpy(), ours.height
    if users < 2:
        return None
    mean = float(gaps.sum() / counts.sum())
    parts = [(stats.sem(gaps - mean * counts) ** 2 / counts.mean() ** 2, users - 1)]
    parts += [
        (stats.sem(means) ** 2, len(means) - 1)
        for side in (cell, baseline)
        if len(means := by_seed(side, metric)) > 1
    ]
    if (variance := sum(part for part, _ in parts)) < 1e-24:
        return Difference(mean, 0.0, float(abs(mean) < 1e-12))
    freedom, error = variance**2 / sum(part**2 / degrees for part, degrees in parts), variance**0.5
    return Difference(
        mean, float(error * _quantile(freedom)), float(2 * stats.t.sf(abs(mean) / error, freedom))
    )


def holm(p: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays within the level."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted.tolist()


def _quantile(freedom: float) -> float:
    return stats.t.ppf((1 + CONFIDENCE) / 2, freedom)
