"""A data set's events → the sorted and split log, its cases, and each user's snapshot."""

import numpy as np
import polars as pl

from once.arrays.ragged import Array, pair_keys
from once.config.datasets import LogDataset, SplitName
from once.data import split as splits
from once.data.cases import first_rows, held_out_cases, impression_cases
from once.data.events import Events
from once.data.order import find_order, sort_events
from once.data.schema import SPLITS
from once.data.snapshots import take_snapshots
from once.data.tables import (
    HIDDEN,
    INTERACTIONS,
    Manifest,
    Notes,
    Tables,
    comparable_times,
    conform,
    numbered,
    summarize_periods,
    unrankable_split,
)
from once.errors import OnceError

SPLIT_NAMES = pl.Series(SPLITS[:3], dtype=INTERACTIONS["split"])
REMEDIES = {
    "time": "Move overrides.dataset.cuts, or choose another overrides.dataset.split.",
    "per-user": "Users have too few positives. Move overrides.dataset.cuts, or choose another split.",
    "leave-one-out": "It takes a user with three positives. Choose another overrides.dataset.split.",
    "cold-items": "Too few of the items were ever chosen. Choose another overrides.dataset.split.",
}


def split_events(read: Events, dataset: LogDataset) -> tuple[Tables, Notes]:
    """Sort and split what a data set read, as its `split`, `cuts`, `cases` and `seed` say."""
    if not read.events["liked"].any():
        raise OnceError(f"None of the {read.events.height:,} interactions is a positive.")
    item_ids = read.items["item_id"]
    user_ids = read.events["user_id"].unique().cast(pl.String).sort()
    log = _numbered_events(read.events, user_ids)
    order = find_order(log, item_ids)
    name = splits.choose_split(dataset, order, dated=log["time"].dtype == pl.Datetime, labelled=read.labelled)
    log = _mark_positives(sort_events(log, order, user_ids, dataset.seed), repeats=read.repeats)

    hidden = HIDDEN.to_frame()
    if name == "cold-items":
        item_splits = splits.cold_items(item_ids, dataset.seed)
        rows = np.flatnonzero(item_splits != splits.TRAIN)
        hidden = pl.DataFrame({"item": rows, "split": SPLIT_NAMES.gather(item_splits[rows])}, HIDDEN)
        log = log.with_columns(split=item_splits[log["item"].to_numpy()])
    else:
        log = log.with_columns(split=_cut(log, name, dataset, user_ids, labelled=read.labelled))
    _refuse_empty_splits(log, name)

    notes: Notes = {"order": order.value}
    if hidden.height:
        notes["hidden_items"] = hidden.height
    if not read.repeats:
        notes["repeated_positives"] = int(log["liked"].sum()) - int(log["positive"].sum())
    if read.labelled:
        cases, notes["unused_non_clicks"] = impression_cases(log, dataset.negatives)
    else:
        cases = held_out_cases(log, dataset, repeats=read.repeats)
        notes["not_positive"] = log.height - int(log["liked"].sum())
    if lacking := unrankable_split(cases, SPLITS[:3] if read.labelled else SPLITS[1:3]):
        cause = "None of its clicks has a non-click" if read.labelled else "Its users touched every item"
        raise OnceError(f"The {lacking} split has no case with both a positive and a negative. {cause}.")

    users = pl.DataFrame({"user_id": user_ids}).hstack(take_snapshots(log, len(user_ids), name))
    log = log.with_columns(split=SPLIT_NAMES.gather(log["split"]))
    tables = Tables(
        items=read.items,
        users=users,
        interactions=log.lazy().select(conform(INTERACTIONS)),
        cases=cases,
        manifest=Manifest(
            kind="impressions" if read.labelled else "log",
            split=name,
            stated_histories=False,
            repeats=read.repeats,
            dislikes=not read.labelled,
            rules=read.rules,
        ),
        periods=summarize_periods(log, pl.len()),
        hidden=hidden,
    )
    return tables, read.notes | notes


def _numbered_events(events: pl.DataFrame, user_ids: pl.Series) -> pl.DataFrame:
    """The events with users as numbers, dates in UTC microseconds, and an `impression` column."""
    return events.select(
        "line",
        pl.col("item").cast(pl.Int32),
        comparable_times(events["time"]),
        "liked",
        position=pl.int_range(pl.len(), dtype=pl.UInt32),
        user=numbered(pl.col("user_id"), pl.Enum(user_ids)),
        impression="impression" if "impression" in events.columns else pl.lit(None, pl.Categorical),
    )


def _mark_positives(log: pl.DataFrame, *, repeats: bool) -> pl.DataFrame:
    """Add `positive` and `tied`. Without `repeats`, only a user's first like of an item is a positive."""
    positive = log["liked"].to_numpy(writable=True)
    if not repeats:
        pairs = pair_keys(log["user"].to_numpy()[positive], log["item"].to_numpy()[positive])
        positive[np.flatnonzero(positive)] = pl.Series(pairs).is_first_distinct().to_numpy()
    same = [pl.col(name) == pl.col(name).shift() for name in ("user", "time")]
    return log.with_columns(positive=positive, tied=pl.all_horizontal(same).fill_null(False)).rechunk()


def _cut(
    log: pl.DataFrame, name: SplitName, dataset: LogDataset, user_ids: pl.Series, *, labelled: bool
) -> Array:
    """Each event's split. Within a user, a click log is cut between impressions."""
    target = log["positive"].to_numpy()
    if name == "time":
        return splits.by_time(log["line" if log["time"].has_nulls() else "time"], target, dataset.cuts)

    if labelled:
        first = first_rows(log)
        target = np.bincount(first[target], minlength=log.height) > 0
    user = log["user"].to_numpy()
    if name == "per-user":
        split = splits.per_user(user, target, user_ids, dataset.cuts, dataset.seed)
    else:
        split = splits.leave_one_out(user, target)
    return split[first] if labelled else split


def _refuse_empty_splits(log: pl.DataFrame, name: SplitName) -> None:
    counts = np.bincount(log["split"].filter(log["positive"]), minlength=3)
    if counts.all():
        return
    dated = log["time"].dtype == pl.Datetime
    span = f" from {log['time'].min()!s} to {log['time'].max()!s}" if dated else ""
    raise OnceError(
        f"The {name} split of {counts.sum():,} positives{span} leaves none for {SPLITS[counts.argmin()]}. "
        f"{REMEDIES[name]}"
    )
