"""The cases of a split log: held-out targets with drawn negatives, or a click log's impressions.

`log` is sorted by user and time, and has user, item, time, impression, liked, positive, tied, split (a
number), and each event's line and position in the file.
"""

import numpy as np
import polars as pl

from once.arrays.ragged import Array, PairSet, Ragged, pair_keys
from once.config.datasets import LogDataset
from once.data.negatives import draw_untouched
from once.data.schema import SPLITS
from once.data.split import TEST, VALIDATION
from once.data.stated import labelled_candidates
from once.data.tables import CASES, Split, conform
from once.storage.hashing import derive_seed


def held_out_cases(log: pl.DataFrame, dataset: LogDataset, *, repeats: bool) -> pl.DataFrame:
    """A case for each held-out positive, or for a seeded sample of them.

    Its negatives are drawn by popularity, so that popularity is no help in telling the target from them.
    """
    item, positive, split = (log[name].to_numpy() for name in ("item", "positive", "split"))
    parts = []
    for held_out in (VALIDATION, TEST):
        rng = np.random.default_rng(derive_seed(dataset.seed, "cases", SPLITS[held_out]))
        rows = np.flatnonzero(positive & (split == held_out))
        pool = item[rows] if dataset.split == "cold-items" else item[positive]
        if dataset.cases and len(rows) > dataset.cases:
            rows = np.sort(rng.choice(rows, dataset.cases, replace=False))
        if repeats:  # any item but the target could have been chosen
            owners = np.arange(len(rows))
            touched = PairSet(owners, item[rows])
        else:
            owners = log["user"].to_numpy()[rows]
            theirs = log.select("user", "item").filter(pl.col("user").is_in(pl.Series(owners).implode()))
            touched = PairSet(theirs["user"].to_numpy(), theirs["item"].to_numpy())
        targets = Ragged(item[rows], np.arange(len(rows) + 1))
        negatives = draw_untouched(owners, dataset.negatives, pool, touched, rng)
        parts.append(_cases(log, rows, targets, labelled_candidates(targets, negatives)))
    return pl.concat(parts)


def first_rows(log: pl.DataFrame, *within: str) -> Array:
    """For each row of a click log, the first row of its impression.

    Rows were shown together if they have one user and one `impression`, or without that column one time.
    """
    together = next((name for name in ("impression", "time") if not log[name].has_nulls()), "line")
    rows = log.select("user", together, *within).with_row_index("row")
    return rows.select(pl.col("row").min().over("user", together, *within)).to_series().to_numpy()


def impression_cases(log: pl.DataFrame, negatives: int) -> tuple[pl.DataFrame, int]:
    """A case for each impression of a click log that has a click, and how many non-clicks are in none."""
    log = log.with_row_index("row").with_columns(first=first_rows(log, "split"))
    groups = log.filter("positive").group_by("first").agg(pl.col("user", "split").first(), "row")
    groups = groups.sort("split", "first")
    item = log["item"].to_numpy()
    clicks = Ragged.from_arrow(groups.to_arrow()["row"])
    skipped = _non_clicks(log, groups, negatives)

    # An item is listed once, and as a click if it was clicked.
    rows = clicks.extend(skipped)
    listed = np.zeros(len(rows.values), bool)
    listed[np.unique(pair_keys(rows.rows, item[rows.values]), return_index=True)[1]] = True
    rows = rows.where(listed)
    rows = rows.with_values(rows.values[np.lexsort((log["position"].to_numpy()[rows.values], rows.rows))])
    clicked = log["positive"].to_numpy()[rows.values]

    shown = rows.with_values(item[rows.values])
    lists = {
        "shown": pl.Series(shown.to_arrow()),
        "labels": pl.Series(rows.with_values(clicked.astype(np.int8)).to_arrow()),
    }
    unused = log.height - int(log["liked"].sum()) - pl.Series(rows.values[~clicked]).n_unique()
    return _cases(log, groups["first"].to_numpy(), shown.where(clicked), lists), unused


def _non_clicks(log: pl.DataFrame, groups: pl.DataFrame, count: int) -> Ragged:
    """The rows of each impression's non-clicks.

    One that has none borrows the user's `count` nearest in the same split, less those of items that the
    user has clicked by that split's end.
    """
    chosen = pl.when("liked").then("split").min().over("user", "item") <= pl.col("split")
    skipped = log.with_columns(chosen=chosen.fill_null(False)).filter(~pl.col("liked"))
    skipped = skipped.sort("user", "split", "first", "row")

    def period(rows: pl.DataFrame) -> Array:
        return rows["user"].to_numpy().astype(np.int64) * len(SPLITS) + rows["split"].to_numpy()

    keys = pair_keys(period(skipped), skipped["first"].to_numpy())
    own_key = pair_keys(period(groups), groups["first"].to_numpy())
    own_start, own_end = (np.searchsorted(keys, key) for key in (own_key, own_key + 1))
    period_start, period_end = (np.searchsorted(keys, pair_keys(period(groups) + n, 0)) for n in (0, 1))
    near_start = np.maximum(period_start, np.minimum(own_start - count // 2, period_end - count))
    near_end = np.minimum(near_start + count, period_end)

    has_own = own_end > own_start
    slots = Ragged.from_runs(
        np.arange(skipped.height),
        np.where(has_own, own_start, near_start),
        np.where(has_own, own_end, near_end),
    )
    slots = slots.where(has_own[slots.rows] | ~skipped["chosen"].to_numpy()[slots.values])
    return slots.with_values(skipped["row"].to_numpy()[slots.values])


def _cases(log: pl.DataFrame, ends: Array, targets: Ragged, lists: dict[str, pl.Series]) -> pl.DataFrame:
    """Cases whose histories end before the rows `ends`. Each is named after that row's line in the file."""
    cases = log.select("split", "line", "user", "tied")[ends]
    line = pl.col("line").cast(pl.String)
    same_line = pl.int_range(pl.len()).over("split", "line")  # a line can list several events
    return cases.with_columns(
        split=pl.Series(SPLITS, dtype=Split).gather(cases["split"]),
        case_id=pl.when(same_line > 0).then(pl.format("{}.{}", "line", same_line)).otherwise(line),
        start=np.searchsorted(log["user"].to_numpy(), cases["user"].to_numpy()),
        end=ends,
        targets=pl.Series(targets.to_arrow()),
        **lists,
    ).select(conform(CASES))
