"""Data sets that state each impression's history and split themselves, as MIND and Goodreads do."""

import numpy as np
import polars as pl

from once.arrays.ragged import Ragged
from once.data.schema import SPLITS
from once.data.snapshots import stated_snapshots
from once.data.tables import (
    CASES,
    INTERACTIONS,
    Manifest,
    Split,
    Tables,
    conform,
    summarize_periods,
    unrankable_split,
)
from once.errors import OnceError

BLOCK = 20_000  # impressions


def stated_tables(
    items: pl.DataFrame,
    users: pl.DataFrame,
    histories: pl.Series,
    impressions: pl.DataFrame,
    disliked: pl.Series | None = None,
) -> Tables:
    """Tables in which a user has a run of rows for each distinct history, and then a row for each click.

    `impressions` has split, case_id, user, time, shown, labels, and `history`: a row of `histories`.
    `disliked` lists for each user the items that they rated and did not like, whose rows come last.
    """
    impressions = impressions.with_columns(targets=_clicked(impressions))
    length = pl.col("item").list.len().cast(pl.Int64)
    stated = impressions.select("user", "time", "history").sort("user", "time", maintain_order=True)
    stated = stated.drop("time").unique(maintain_order=True).with_columns(split=pl.lit("train", Split))
    clicks = impressions.select("user", "time", "split", item="targets", impression="case_id")
    clicks = clicks.filter(length > 0).sort("time", maintain_order=True)
    runs = pl.concat([stated, clicks], how="diagonal")
    lists = pl.concat([histories, runs["item"].slice(stated.height)])
    rows = pl.coalesce("history", pl.int_range(pl.len()) - stated.height + len(histories))
    runs = runs.with_columns(item=rows).sort("user", maintain_order=True)
    runs = runs.with_columns(item=lists.gather(runs["item"]), positive=True)
    if disliked is not None:
        last = pl.DataFrame({"item": disliked}).with_row_index("user")
        last = last.with_columns(split=pl.lit("train", Split), positive=False)
        runs = pl.concat([runs, last], how="diagonal_relaxed").sort("user", maintain_order=True)

    spans = runs.select("user", "history", start=length.cum_sum() - length, end=length.cum_sum())
    spans = impressions.select("user", "history").join(spans, on=["user", "history"], maintain_order="left")
    cases = impressions.with_columns(spans["start"], spans["end"], tied=False).select(conform(CASES))
    if split := unrankable_split(cases, SPLITS[:3]):
        raise OnceError(
            f"The {split} split has no impression with both a positive and a negative. "
            "There is too little data, or all of it has one label."
        )

    return Tables(
        items=items,
        users=stated_snapshots(users),
        interactions=runs.lazy().explode("item").drop_nulls("item").select(conform(INTERACTIONS)),
        cases=cases,
        manifest=Manifest(
            kind="impressions",
            split="given",
            stated_histories=True,
            repeats=False,
            dislikes=disliked is not None,
        ),
        periods=summarize_periods(
            impressions.select("split", "user", "time", clicks=pl.col("targets").list.len()),
            pl.col("clicks").sum(),
        ),
    )


def _clicked(impressions: pl.DataFrame) -> pl.Series:
    """Each impression's clicked items, a block at a time so that no list column is copied whole."""
    blocks = []
    for block in impressions.select("shown", "labels").iter_slices(BLOCK):
        labelled = block.with_columns(pl.when(pl.col("labels").is_not_null()).then("shown")).to_arrow()
        shown, labels = (Ragged.from_arrow(labelled[name]) for name in ("shown", "labels"))
        blocks.append(shown.where(labels.values == 1))
    return pl.Series(Ragged.stack(blocks).to_arrow())


def labelled_candidates(positives: Ragged, negatives: Ragged) -> dict[str, pl.Series]:
    """The `shown` and `labels` columns of lists in which the positives come first."""
    shown = positives.extend(negatives)
    labels = shown.with_values((shown.columns < positives.lengths[shown.rows]).astype(np.int8))
    return {"shown": pl.Series(shown.to_arrow()), "labels": pl.Series(labels.to_arrow())}
