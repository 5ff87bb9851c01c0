"""Intervals and tests on tables that have a row for each seed and case."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from once.arrays.ragged import Array
from once.evaluation.intervals import Difference, Estimate, mean_interval, paired_difference


def by_seed(cases: pl.DataFrame, metric: str) -> Array:
    return cases.group_by("seed").agg(pl.col(metric).mean()).sort("seed")[metric].to_numpy()


def over_seeds(cases: pl.DataFrame, metric: str) -> Estimate:
    """A metric's mean over the seeds, with Student's interval if there are several."""
    return mean_interval(by_seed(cases, metric))


def paired(cell: pl.DataFrame, baseline: pl.DataFrame, metric: str = "auc") -> Difference | None:
    """A test of the difference of two means over the same cases. None if there is only one user.

    One seed says nothing of how seeds vary, and so gives no interval and no p-value. A side whose seed is
    null is a fixed set of scores, which does not vary.
    """
    ours, theirs = (
        side.group_by("user_id")
        .agg(mean=pl.col(metric).mean(), count=pl.len() // side["seed"].n_unique())
        .sort("user_id")
        for side in (cell, baseline)
    )
    if ours.height < 2:
        return None
    users = np.repeat(np.arange(ours.height), ours["count"])
    gaps = (ours["mean"] - theirs["mean"]).to_numpy()[users]
    seed_means = [by_seed(side, metric) for side in (cell, baseline) if side["seed"].count()]
    if any(len(means) < 2 for means in seed_means):
        return Difference(float(gaps.mean()), None, None)
    return paired_difference(gaps, users, seed_means)


def holm(p: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, which bounds the chance of any false finding among them."""
    adjusted = np.empty(len(p))
    adjusted[np.argsort(p)] = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted.tolist()
