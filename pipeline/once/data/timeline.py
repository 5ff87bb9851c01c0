"""A log of events → impressions, split by time, with histories that precede their targets."""

import numpy as np
import polars as pl

from once.arrays.ragged import Ragged
from once.data.negatives import Touched, draw_untouched, pair_keys
from once.data.tables import Notes, Split, Tables, labelled_candidates, numbered
from once.storage.hashing import derive_seed

CUTS = (0.8, 0.9)  # the shares of the positives that precede validation and test
TRAIN = 0


def split_timeline(
    items: pl.DataFrame, events: pl.DataFrame, *, labelled: bool, history: int, negatives: int, seed: int
) -> tuple[Tables, Notes]:
    """`events` has `line`, `user_id`, `item`, `time`, `liked` and optionally `impression`.

    With `labelled`, the events that are not liked are negatives. Otherwise negatives are drawn.
    """
    user_ids = events["user_id"].unique().sort()
    events = events.with_columns(
        user=numbered(pl.col("user_id"), pl.Enum(user_ids)).cast(pl.Int64),
        time=pl.col("line" if events["time"].has_nulls() else "time").rank("dense").cast(pl.Int64),
    ).sort("user", "time", "line")
    # A target must not be in its own history, so only the first time that a user likes an item counts.
    repeat = pl.col("liked") & ~pl.struct("user", "item", "liked").is_first_distinct()
    notes: Notes = {"repeated_positives": events.select(repeat.sum()).item()}
    events = _cut_and_group(events.filter(~repeat), labelled=labelled)
    liked = events.filter("liked")
    targets = liked.group_by("group", maintain_order=True).agg(
        pl.col("user", "start", "split").first(), "item"
    )
    user, positives = targets["user"].to_numpy(), Ragged.from_arrow(targets.to_arrow()["item"])

    if labelled:
        others, unused = _own_negatives(targets, positives, events, negatives)
        notes["unused_non_clicks"] = unused
    else:
        others = _drawn_negatives(targets, events, negatives, seed)
        notes["not_positive"] = events.height - liked.height

    # Every history is a run of `clicks`, which is sorted by user and time.
    clicks, keys = liked["item"].to_numpy(), pair_keys(liked["user"].to_numpy(), liked["time"].to_numpy())
    first = np.searchsorted(keys, pair_keys(np.arange(len(user_ids)), 0))
    end = np.searchsorted(keys, pair_keys(user, targets["start"].to_numpy()))
    impressions = pl.DataFrame(
        {
            "split": pl.Series(Split.categories).cast(Split).gather(targets["split"]),
            "impression_id": targets["group"].cast(pl.String),
            "user": user,
            "history": Ragged.from_runs(clicks, np.maximum(first[user], end - history), end).to_arrow(),
            "history_length": end - first[user],
            **labelled_candidates(positives, others),
        }
    )
    # A snapshot is the first half of a user's training positives, so that the second half learns to use it.
    trained = np.bincount(liked.filter(split=TRAIN)["user"], minlength=len(user_ids))
    snapshots = Ragged.from_runs(clicks, first, first + (trained + 1) // 2)
    users = pl.DataFrame({"user_id": user_ids, "history": snapshots.to_arrow()})
    return Tables.build(items, users, impressions, history=history), notes


def _cut_and_group(events: pl.DataFrame, *, labelled: bool) -> pl.DataFrame:
    """Add each event's `split`, and its impression's `start` time and first line, the `group`."""
    times = np.sort(events.filter("liked")["time"].to_numpy())
    cuts = [times[int(cut * (len(times) - 1))] for cut in CUTS if len(times)]
    events = events.with_columns(split=np.searchsorted(cuts, events["time"].to_numpy()))
    # Rows that were shown together are one impression, but never across a cut.
    together = "impression" if "impression" in events.columns else "time"
    shown = ["user", "split", together] if labelled else ["line"]
    return events.with_columns(start=pl.col("time").min().over(shown), group=pl.col("line").min().over(shown))


def _own_negatives(
    targets: pl.DataFrame, positives: Ragged, events: pl.DataFrame, count: int
) -> tuple[Ragged, int]:
    """What was shown with the clicks. Failing that, the user's nearest non-clicks in the same split,
    less those of items that the user has chosen by that split's end.
    """
    chosen = pl.when("liked").then("split").min().over("user", "item") <= pl.col("split")
    skipped = events.with_columns(chosen=chosen.fill_null(False)).filter(~pl.col("liked"))
    skipped = skipped.sort("user", "split", "start", "group", "line").with_row_index("row")
    together = skipped.group_by("group").agg(low=pl.col("row").min(), high=pl.col("row").max() + 1)
    own = targets.join(together, on="group", how="left", maintain_order="left")

    period = (targets["user"] * 4 + targets["split"]).to_numpy()
    keys = pair_keys((skipped["user"] * 4 + skipped["split"]).to_numpy(), skipped["start"].to_numpy())
    first, at, end = (
        np.searchsorted(keys, key)
        for key in (
            pair_keys(period, 0),
            pair_keys(period, targets["start"].to_numpy()),
            pair_keys(period + 1, 0),
        )
    )
    low = np.maximum(first, np.minimum(at - count // 2, end - count))
    bounds = (
        own[name].cast(pl.Int64).fill_null(pl.Series(near)).to_numpy()
        for name, near in (("low", low), ("high", np.minimum(low + count, end)))
    )
    rows = Ragged.from_runs(np.arange(skipped.height), *bounds)

    others = rows.with_values(skipped["item"].to_numpy()[rows.values])
    keys = pair_keys(others.rows, others.values)
    keep = np.zeros(len(keys), bool)
    keep[np.unique(keys, return_index=True)[1]] = True
    keep &= ~np.isin(keys, pair_keys(positives.rows, positives.values))
    keep &= own["low"].is_not_null().to_numpy()[rows.rows] | ~skipped["chosen"].to_numpy()[rows.values]
    return others.where(keep), skipped.height - len(np.unique(rows.values[keep]))


def _drawn_negatives(targets: pl.DataFrame, events: pl.DataFrame, count: int, seed: int) -> Ragged:
    """By popularity, so that it is no help. Training's draws know nothing of the later periods."""
    held_out = (targets["split"] != TRAIN).to_numpy()
    rng = np.random.default_rng(derive_seed(seed, "negatives"))
    parts = []
    for rows, known in ((~held_out, events.filter(split=TRAIN)), (held_out, events)):
        touched = Touched(known["user"].to_numpy(), known["item"].to_numpy())
        pool = known.filter("liked")["item"]
        parts.append(draw_untouched(targets["user"].to_numpy()[rows], count, pool.to_numpy(), touched, rng))
    return Ragged.stack(parts).take(np.argsort(np.argsort(held_out, kind="stable")))
