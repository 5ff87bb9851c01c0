"""Which of a log's events train, validate and test.

Each function takes events sorted by user and then by time, and gives each one's split as a number.
"""

from datetime import datetime

import numpy as np
import polars as pl

from once.arrays.ragged import Array
from once.config.datasets import Cuts, LogDataset, SplitName
from once.data.order import RowOrder, random_keys
from once.errors import OnceError

TRAIN, VALIDATION, TEST = range(3)  # their places in SPLITS
DEFAULT_SHARES = (0.8, 0.9)  # of the positives, those that precede validation and test
HIDDEN_SHARE = 0.1  # of the items, under cold-items


def choose_split(dataset: LogDataset, order: RowOrder, *, dated: bool, labelled: bool) -> SplitName:
    """Resolve `auto`, and refuse a split that this log cannot have."""
    if dataset.split == "cold-items" and labelled:
        raise OnceError(
            "overrides.dataset.split: cold-items ranks hidden items among themselves, but this is a click "
            "log, whose lists are those that were shown. Choose time or per-user."
        )
    if dataset.cuts and isinstance(dataset.cuts[0], datetime):
        if not dated:
            raise OnceError(
                "overrides.dataset.cuts gives dates, but the interactions have no dates. "
                "Give two shares, such as [0.8, 0.9]."
            )
        return "time"  # which is also what cutting every user at the same dates comes to
    if dataset.split == "time" and order is RowOrder.UNKNOWN:
        raise OnceError(
            "overrides.dataset.split is time, but the interactions have no time and are merely sorted by "
            "item. Name the time in overrides.dataset.columns.time, or choose per-user."
        )
    if dataset.split == "auto":
        return "time" if order in (RowOrder.TIMED, RowOrder.GLOBAL) else "per-user"
    return dataset.split


def by_time(times: pl.Series, positive: Array, cuts: Cuts | None) -> Array:
    """Cut the whole log at two moments. Events with one time stay in one split."""
    values = times.to_physical().to_numpy()
    first, second = cuts or DEFAULT_SHARES
    if isinstance(first, datetime) and isinstance(second, datetime):
        starts = [round(cut.timestamp() * 1e6) for cut in (first, second)]
        return _count_passed(values >= starts[0], values >= starts[1])

    distinct, counts = np.unique(values[positive], return_counts=True)
    if len(distinct) < 3:
        raise OnceError(
            f"A split by time needs positives at three different times, and this log has {len(distinct)}. "
            "Set overrides.dataset.split to per-user or leave-one-out."
        )
    ranks = (np.array([first, second], float) * (counts.sum() - 1)).astype(int)
    train_end, validation_end = np.searchsorted(np.cumsum(counts), ranks, side="right")
    # Where very many events share a time, the cuts give way so that each split keeps one.
    train_end = min(train_end, len(distinct) - 3)
    validation_end = np.clip(validation_end, train_end + 1, len(distinct) - 2)
    return _count_passed(values > distinct[train_end], values > distinct[validation_end])


def per_user(user: Array, target: Array, user_ids: pl.Series, cuts: Cuts | None, seed: int) -> Array:
    """Cut each user's targets at two shares. The first always trains.

    Each user's counts are rounded up or down by lot, so that the shares hold among short histories too.
    """
    totals = np.bincount(user[target], minlength=len(user_ids))
    lots = random_keys(user_ids, seed, "rounding") / 2.0**64
    trained, validated = (
        np.maximum(1, (share * totals + lots).astype(int))
        for share in np.array(cuts or DEFAULT_SHARES, float)
    )
    return _within_users(user, target, totals, trained, validated)


def leave_one_out(user: Array, target: Array) -> Array:
    """A user's last target tests and the one before it validates. A user with under three only trains."""
    totals = np.bincount(user[target], minlength=user[-1] + 1)
    enough = totals >= 3
    return _within_users(user, target, totals, np.where(enough, totals - 2, totals), totals - enough)


def cold_items(item_ids: pl.Series, seed: int) -> Array:
    """Each item's split: a seeded tenth are hidden from training, half to validate and half to test."""
    half = round(HIDDEN_SHARE * len(item_ids) / 2)
    if half < 2:
        raise OnceError(
            f"overrides.dataset.split: cold-items hides a tenth of the items, and {len(item_ids)} items "
            "leave too few to rank. It needs 30."
        )
    drawn = np.argsort(random_keys(item_ids, seed, "cold-items"), kind="stable")
    splits = np.full(len(item_ids), TRAIN, np.uint8)
    splits[drawn[:half]] = VALIDATION
    splits[drawn[half : 2 * half]] = TEST
    return splits


def _within_users(user: Array, target: Array, totals: Array, trained: Array, validated: Array) -> Array:
    """Cut after each user's first `trained` and `validated` targets. Other events follow the last target."""
    earlier_users = np.cumsum(totals) - totals
    so_far = np.cumsum(target)
    return _count_passed(so_far > (earlier_users + trained)[user], so_far > (earlier_users + validated)[user])


def _count_passed(first_cut: Array, second_cut: Array) -> Array:
    return first_cut.astype(np.uint8) + second_cut
