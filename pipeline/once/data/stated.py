"""Data sets that state each impression's history and split themselves, as MIND and Goodreads do."""

import numpy as np
import polars as pl

from once.arrays.ragged import Ragged
from once.data.schema import SPLITS
from once.data.tables import (
    CASES,
    INTERACTIONS,
    Manifest,
    Tables,
    conform,
    summarize_periods,
    unrankable_split,
)
from once.errors import OnceError

BLOCK = 100_000  # impressions


def stated_tables(items: pl.DataFrame, users: pl.DataFrame, impressions: pl.DataFrame) -> Tables:
    """Tables in which a user has a run of rows for each distinct history, and then a row for each click.

    `impressions` has split, case_id, user, time, history, shown and labels.
    """
    impressions = impressions.with_columns(targets=_clicked(impressions)).with_row_index("case")
    histories = impressions.select("case", "user", "time", key=pl.col("history").hash())
    histories = histories.sort("user", "time", "case").with_columns(
        first=pl.col("case").first().over("user", "key")
    )
    stated = impressions.select("case", "user", item="history", split=pl.lit("train"))
    clicks = impressions.select(
        "user", "time", pl.col("split").cast(pl.String), item="targets", impression="case_id"
    )
    runs = pl.concat(
        [
            stated[histories.filter(pl.col("case") == pl.col("first"))["case"]],
            clicks.filter(pl.col("item").list.len() > 0).sort("time", maintain_order=True),
        ],
        how="diagonal",
    )
    order = np.argsort(runs["user"].to_numpy(), kind="stable")

    length = pl.col("item").list.len().cast(pl.Int64)
    spans = runs.select(first="case", length=length)[order].with_columns(end=pl.col("length").cum_sum())
    spans = histories.join(spans, on="first").sort("case")
    cases = impressions.with_columns(start=spans["end"] - spans["length"], end=spans["end"], tied=False)
    cases = cases.select(conform(CASES))
    if split := unrankable_split(cases, SPLITS[:3]):
        raise OnceError(
            f"The {split} split has no impression with both a positive and a negative. "
            "There is too little data, or all of it has one label."
        )

    runs = runs.with_columns(positive=True)[order].filter(length > 0)
    return Tables(
        items=items,
        users=users,
        interactions=runs.lazy().explode("item").select(conform(INTERACTIONS)),
        cases=cases,
        manifest=Manifest(kind="impressions", split="given", stated_histories=True, repeats=False),
        periods=summarize_periods(
            impressions.select("split", "user", "time", clicks=pl.col("targets").list.len()),
            pl.col("clicks").sum(),
        ),
    )


def _clicked(impressions: pl.DataFrame) -> pl.Series:
    """Each impression's clicked items, a block at a time so that no list column is copied whole."""
    clicked = pl.col("labels").list.eval((pl.element() == 1).arg_true())
    targets = pl.col("shown").list.gather(clicked.fill_null([]))
    return pl.concat(block.select(targets).to_series() for block in impressions.iter_slices(BLOCK))


def labelled_candidates(positives: Ragged, negatives: Ragged) -> dict[str, pl.Series]:
    """The `shown` and `labels` columns of lists in which the positives come first."""
    shown = positives.extend(negatives)
    labels = shown.with_values((shown.columns < positives.lengths[shown.rows]).astype(np.int8))
    return {"shown": pl.Series(shown.to_arrow()), "labels": pl.Series(labels.to_arrow())}
