"""A data set's statistics: those of the paper's Table 1, and each split's dates and sizes."""

from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from once.data.schema import NEW_USER_CLICKS
from once.data.tables import Split, Tables, count_words, mean


def statistics(tables: Tables, *, history: int) -> dict[str, Any]:
    """Users count by their longest history, of which `history` items are kept."""
    longest = _longest_histories(tables)
    kept = longest.clip(upper_bound=history)
    new = longest.is_between(1, NEW_USER_CLICKS)
    splits = _splits(tables)
    return {
        "items": tables.items.height,
        "words_per_title": mean(count_words(tables.items["title"])),
        "users": tables.users.height,
        "new_users": new.sum(),
        "users_without_history": (kept == 0).sum(),
        "items_per_user": mean(kept),
        "items_per_new_user": mean(kept.filter(new)),
        "positives": splits["positives"].sum(),
        "negatives": splits["negatives"].sum(),
        "splits": {
            row.pop("split"): {name: _plain(value) for name, value in row.items()}
            for row in splits.to_dicts()
        },
    }


def _longest_histories(tables: Tables) -> pl.Series:
    """For each user who has a target, the length of the longest history that precedes one."""
    if tables.manifest["kind"] == "log":
        return tables.interactions.filter("positive").group_by("user").len().collect()["len"] - 1
    cases = tables.cases
    lengths = cases["end"] - cases["start"]
    if not tables.manifest["stated_histories"]:
        before = np.append(0, np.cumsum(tables.interactions.select("positive").collect()["positive"]))
        lengths = pl.Series(before[cases["end"]] - before[cases["start"]])
    return cases.select("user", length=lengths).group_by("user").max()["length"]


def _splits(tables: Tables) -> pl.DataFrame:
    """A row for each split. A log's negatives are its other events, and each positive can train."""
    clicks = pl.col("targets").list.len().cast(pl.Int64)
    cases = tables.cases.select("split", "tied", positives=clicks, shown=pl.col("labels").list.len())
    counts = cases.group_by("split").agg(
        impressions=pl.len(),
        positives=pl.col("positives").sum(),
        negatives=(pl.col("shown") - pl.col("positives")).sum(),
        tied=pl.col("tied").sum(),
    )
    splits = tables.periods.join(counts, on="split", how="left", maintain_order="left")
    if tables.manifest["kind"] == "impressions":
        return splits
    positives = tables.interactions.group_by("split").agg(pl.col("positive").sum()).collect()
    splits = splits.join(positives.cast({"split": pl.String}).cast({"split": Split}), on="split")
    return (
        splits.sort("split")
        .with_columns(
            impressions=pl.coalesce("impressions", "positive"),
            positives="positive",
            negatives=pl.col("events") - pl.col("positive"),
        )
        .drop("positive")
    )


def _plain(value: object) -> object:
    return value.isoformat(" ", "seconds") if isinstance(value, datetime) else value
