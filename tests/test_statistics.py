"""The paired test on simulated models."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from once.experiments.statistics import holm, over_seeds, paired


def simulate(rng, *, seeds, luck, gain=0.0, users=150):
    """Two models on the same impressions. A model suits some users, and a seed may be lucky."""
    owner = np.repeat(np.arange(users), rng.geometric(0.3, users))
    ease = rng.normal(0.6, 0.1, len(owner))

    def model(shift):
        own = ease + shift + rng.normal(0, 0.05, users)[owner]
        aucs = own + rng.normal(0, luck, (seeds, 1)) + rng.normal(0, 0.05, (seeds, len(owner)))
        return pl.DataFrame(
            {
                "seed": np.repeat(range(seeds), len(owner)),
                "user_id": np.tile(owner, seeds),
                "auc": aucs.ravel(),
            }
        )

    return model(gain), model(0)


@pytest.mark.parametrize(("seeds", "luck"), [(2, 0), (3, 0), (3, 0.01), (5, 0.03)])
def test_equal_models_differ_one_time_in_twenty_at_most(seeds, luck):
    rng = np.random.default_rng(0)
    rate = np.mean([paired(*simulate(rng, seeds=seeds, luck=luck)).p < 0.05 for _ in range(600)])
    assert 0.01 < rate < 0.05 + 2.5 * (0.05 * 0.95 / 600) ** 0.5


def test_a_test_over_impressions_would_not_keep_that_rate():
    rng = np.random.default_rng(0)
    pairs = (simulate(rng, seeds=1, luck=0) for _ in range(200))
    assert np.mean([stats.ttest_rel(one["auc"], other["auc"]).pvalue < 0.05 for one, other in pairs]) > 0.15


def test_one_seed_gives_a_difference_but_no_test():
    cell, baseline = simulate(np.random.default_rng(0), seeds=3, luck=0, gain=0.04)
    difference = paired(cell, baseline.filter(seed=0))
    assert (difference.mean, difference.margin, difference.p) == (pytest.approx(0.04, abs=0.02), None, None)


def test_a_real_gain_is_found():
    difference = paired(*simulate(np.random.default_rng(0), seeds=3, luck=0.002, gain=0.04))
    assert difference.p < 0.001 and abs(difference.mean - 0.04) < difference.margin


def test_with_one_impression_each_it_is_scipys_paired_test():
    aucs = np.random.default_rng(0).random((2, 30))
    expected = stats.ttest_rel(*aucs)
    seeds = pl.DataFrame({"seed": [0, 1]})  # which agree, and so add no variance
    got = paired(
        *(pl.DataFrame({"user_id": range(30), "auc": side}).join(seeds, how="cross") for side in aucs)
    )
    assert (got.p, got.mean + got.margin) == pytest.approx(
        (expected.pvalue, expected.confidence_interval().high)
    )


def test_the_interval_over_seeds_and_holms_correction():
    estimate = over_seeds(pl.DataFrame({"seed": [0, 1, 2], "auc": [0.6, 0.7, 0.8]}), "auc")
    assert (estimate.mean, estimate.margin) == pytest.approx((0.7, 0.2484), abs=1e-4)
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
