"""The tables that `ingest` writes for every data set, and that all later code reads.

items         item_id, then the text fields ("" where missing). An item's row is its number.
users         user_id, and `history`: the snapshot that prompts see. It lies in the user's first `events`
              rows, and a reply to its first `shortest` items or more may stand for its own. A user's row
              is their number.
interactions  every event, sorted by user and then in the order in which they happened.
cases         what is ranked. A case's history is the positives among interactions[start:end] whose split
              is not later than its own.
hidden        the items that the `cold-items` split keeps from training.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import polars as pl

from once.data.schema import SPLITS
from once.storage.disk import write_json

Split = pl.Enum(SPLITS)
Notes = dict[str, Any]  # how the raw files were read, and a count of each kind of row that was left out

INTERACTIONS = pl.Schema(
    {
        "user": pl.Int32(),
        "item": pl.Int32(),
        "time": pl.Int64(),  # microseconds for a real time, else the number given; null where there is none
        "positive": pl.Boolean(),
        "impression": pl.String(),
        "split": pl.Enum(SPLITS[:3]),
    }
)
CASES = pl.Schema(
    {
        "split": Split,
        "case_id": pl.String(),
        "user": pl.Int32(),
        "start": pl.Int64(),
        "end": pl.Int64(),
        "targets": pl.List(pl.Int32),
        "shown": pl.List(pl.Int32),  # the targets too
        "labels": pl.List(pl.Int8),  # of `shown`; null in the unlabelled split
        "tied": pl.Boolean(),  # whether the target has the time of the user's event before it
    }
)
HIDDEN = pl.Schema({"item": pl.Int32(), "split": INTERACTIONS["split"]})


class Manifest(TypedDict):
    """What kind of data the tables hold."""

    kind: Literal["log", "impressions"]
    split: str  # the split's name, or "given" where the data set brings its own
    stated_histories: bool
    repeats: bool
    dislikes: bool  # whether an event that is no positive rules its item out; a mere non-click does not
    rules: NotRequired[dict[str, Any] | None]  # those of the `Events`


@dataclass(frozen=True)
class Tables:
    """A data set after splitting: its items, users, interactions and the cases to rank."""

    items: pl.DataFrame
    users: pl.DataFrame
    interactions: pl.LazyFrame  # lazy, since stated histories are spelled out row by row only when written
    cases: pl.DataFrame
    manifest: Manifest
    periods: pl.DataFrame  # for each split: its `users` and `events`, and its `first` and `last` time
    hidden: pl.DataFrame = field(default_factory=HIDDEN.to_frame)

    def write(self, folder: Path) -> None:
        for name, table in (
            ("items", self.items),
            ("users", self.users),
            ("cases", self.cases),
            ("hidden", self.hidden),
        ):
            table.rechunk().write_parquet(folder / f"{name}.parquet")
        self.interactions.sink_parquet(folder / "interactions.parquet")
        write_json(folder / "manifest.json", self.manifest)


def conform(schema: pl.Schema) -> list[pl.Expr]:
    """Expressions that select a schema's columns, in its order and with its types."""
    return [pl.col(name).cast(kind) for name, kind in schema.items()]


def summarize_periods(rows: pl.DataFrame, events: pl.Expr) -> pl.DataFrame:
    """`Tables.periods`, from rows with `split`, `user` and `time`. `events` counts a split's events."""
    periods = rows.group_by("split").agg(
        users=pl.col("user").n_unique(), events=events, first=pl.col("time").min(), last=pl.col("time").max()
    )
    return periods.with_columns(pl.col("split").cast(pl.String).cast(Split)).sort("split")


def unrankable_split(cases: pl.DataFrame, splits: tuple[str, ...]) -> str | None:
    """The first of `splits` in which no case has both a positive and a negative."""
    clicks = pl.col("targets").list.len()
    rankable = cases.select(pl.col("split").filter(clicks > 0, clicks < pl.col("shown").list.len()).unique())
    return next((split for split in splits if split not in rankable["split"]), None)


def comparable_times(times: pl.Series) -> pl.Series:
    """Dates of any unit or zone as microseconds in UTC. Numbers stay as they are."""
    return times.dt.epoch("us").cast(pl.Datetime("us")) if times.dtype.is_temporal() else times


def numbered(names: pl.Expr, ids: pl.Enum) -> pl.Expr:
    """Each name's row among `ids`, or null where it has none."""
    return names.cast(ids, strict=False).to_physical().cast(pl.Int32)


def count_words(texts: pl.Series) -> pl.Series:
    return texts.str.count_matches(r"\S+")


def mean(values: pl.Series) -> float | None:
    return round(float(values.sum()) / len(values), 2) if len(values) else None
