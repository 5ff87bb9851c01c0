"""Seeded properties of the split by time."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from once.data.negatives import Touched, draw_untouched
from once.data.timeline import split_timeline
from once.errors import OnceError


def random_log(seed, *, impressions):
    """With repeats, and with anything from few to many ties in time."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(300, 600))
    log = pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in rng.integers(0, rng.integers(2, 25), size)],
            "item": rng.integers(0, 150, size).astype(np.int32),
            "time": rng.integers(0, rng.choice([20, 10**6]), size),
            "liked": rng.random(size) < 0.5,
        }
    ).with_row_index("line", 2)
    return (
        log.with_columns(impression=(pl.col("time").rank("dense") // 3).cast(pl.String))
        if impressions
        else log
    )


@pytest.mark.parametrize("mode", ["drawn", "labelled", "impressions"])
@pytest.mark.parametrize("seed", range(12))
def test_no_target_leaks_and_no_row_vanishes(seed, mode):
    log, labelled = random_log(seed, impressions=mode == "impressions"), mode != "drawn"
    options = {"labelled": labelled, "history": 7, "negatives": 5, "seed": seed}
    tables, notes = split_timeline(pl.DataFrame(), log, **options)
    assert tables.impressions.equals(split_timeline(pl.DataFrame(), log, **options)[0].impressions)

    liked = {
        (user, item): time
        for user, item, time in log.filter("liked")
        .sort("time", descending=True)
        .select("user_id", "item", "time")
        .iter_rows()
    }
    touched, skipped = (
        set(rows.select("user_id", "item").iter_rows()) for rows in (log, log.filter(liked=False))
    )
    targets, starts = Counter(), {}
    for row in tables.impressions.iter_rows(named=True):
        user, snapshot = tables.users.row(row["user"])
        positives, negatives = (
            [(user, item) for item, label in zip(row["candidates"], row["labels"], strict=True) if label == y]
            for y in (1, 0)
        )
        start = min(liked[pair] for pair in positives)
        targets.update(positives)
        starts.setdefault(row["split"], []).append(start)

        times = [liked[user, item] for item in row["history"]]
        assert times == sorted(times) and all(time < start for time in times)
        if mode != "impressions":
            earlier = sorted(time for (other, _), time in liked.items() if other == user and time < start)
            assert (times, row["history_length"]) == (earlier[-7:], len(earlier))
        if row["after_snapshot"]:
            assert all(liked[user, item] < start for item in snapshot)
        assert row["after_snapshot"] or row["split"] == "train"
        assert len(set(row["candidates"])) == len(row["candidates"])
        if labelled:
            assert set(negatives) <= skipped
        else:
            assert not set(negatives) & (
                {(user, item) for item in row["history"]} if row["split"] == "train" else touched
            )
        starts[row["split"]] += [liked[pair] for pair in positives]

    assert targets == Counter(liked.keys())
    assert len(liked) + notes["repeated_positives"] == log["liked"].sum()
    assert max(starts["train"]) < min(starts["validation"]) <= max(starts["validation"]) < min(starts["test"])


def test_a_log_with_one_time_cannot_be_split():
    with pytest.raises(OnceError, match="validation split has no impression"):
        split_timeline(
            pl.DataFrame(),
            random_log(0, impressions=False).with_columns(time=1),
            labelled=False,
            history=7,
            negatives=5,
            seed=0,
        )


def test_draws_follow_popularity_and_stop_short_when_little_is_untouched():
    touched, pool = Touched(np.array([0, 1, 1]), np.array([0, 0, 1])), np.repeat([0, 1, 2], [4, 3, 1])
    drawn = draw_untouched(np.zeros(8000, int), 1, pool, touched, np.random.default_rng(0))
    assert np.bincount(drawn.values) / 8000 == pytest.approx([0, 0.75, 0.25], abs=0.02)
    assert draw_untouched(np.array([1]), 3, pool, touched, np.random.default_rng(0)).values.tolist() == [2]


def test_training_is_blind_to_what_was_held_out():
    log = (
        random_log(0, impressions=False)
        .with_columns(time=pl.col("line"))
        .unique(["user_id", "item"], maintain_order=True)
    )
    late = pl.col("time") > log["time"].quantile(0.9)
    other = log.with_columns(item=pl.when(late).then(pl.col("item") + 1000).otherwise("item"))
    one, two = (
        split_timeline(pl.DataFrame(), events, labelled=False, history=7, negatives=5, seed=0)[0]
        for events in (log, other)
    )
    assert one.impressions.filter(split="train").equals(two.impressions.filter(split="train"))


def test_an_item_that_was_shown_and_then_clicked_is_no_negative():
    rows = [
        ("u", item, 2 * item + clicked, bool(clicked))
        for item in range(200)
        for clicked in (0, 1)
        if not clicked or item % 2
    ]
    log = pl.DataFrame(rows, ["user_id", "item", "time", "liked"], orient="row").with_row_index("line")
    impressions = split_timeline(pl.DataFrame(), log, labelled=True, history=7, negatives=6, seed=0)[
        0
    ].impressions
    assert all(
        item % 2 == 0 for item in impressions.explode("candidates", "labels").filter(labels=0)["candidates"]
    )
