"""The three tables that every reader produces and all later code reads.

items        item_id, then the text columns of TEXT_FIELDS ("" where missing). Its row is its number.
users        user_id, history: the whole snapshot that prompts draw on. Its row is its number.
impressions  split, impression_id, user, history, history_length, candidates, labels, after_snapshot.

A history lists item numbers, oldest first. An impression keeps only the newest, and `history_length`
counts them all. Only where `after_snapshot` is true may a model see what an LLM made of the snapshot.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from once.arrays.ragged import Ragged
from once.data.schema import NEW_USER_CLICKS, SPLITS
from once.errors import OnceError

Split = pl.Enum(SPLITS)
Notes = dict[str, Any]  # how the raw files were read, and a count of each kind of row that was left out


@dataclass(frozen=True)
class Tables:
    items: pl.DataFrame
    users: pl.DataFrame
    impressions: pl.DataFrame

    @staticmethod
    def build(
        items: pl.DataFrame, users: pl.DataFrame, impressions: pl.DataFrame, *, history: int
    ) -> "Tables":
        """Type the tables, keep the newest `history` clicks, and check that each split can be used."""
        snapshots = users["history"].list.len().gather(impressions["user"])
        impressions = impressions.select(
            "split",
            "impression_id",
            pl.col("user").cast(pl.Int32),
            pl.col("history").list.tail(history),
            pl.col("history_length").cast(pl.Int32),
            "candidates",
            "labels",
            after_snapshot=pl.col("history_length") >= snapshots,
        )
        ranked = (pl.col("labels").list.max() == 1) & (pl.col("labels").list.min() == 0)
        usable = impressions.select(pl.col("split").filter(ranked).unique())["split"]
        for split in ("train", "validation", "test"):
            if split not in usable:
                raise OnceError(
                    f"The {split} split has no impression with both a positive and a negative. "
                    "There is too little data, or all of it has one time or one label."
                )
        return Tables(items, users, impressions)

    def write(self, folder: Path) -> None:
        for name, table in vars(self).items():
            table.rechunk().write_parquet(folder / f"{name}.parquet")

    def statistics(self, *, history: int) -> dict[str, object]:
        """The paper's Table 1, by each user's longest history, and the size of each split."""
        clicks = self.impressions.group_by("user").agg(pl.col("history_length").max())["history_length"]
        kept, new = clicks.clip(upper_bound=history), clicks.is_between(1, NEW_USER_CLICKS)
        positives = pl.col("labels").list.sum().cast(pl.Int64).sum()
        counts = {"positives": positives, "negatives": pl.col("labels").list.len().sum() - positives}
        splits = self.impressions.group_by("split").agg(impressions=pl.len(), **counts).sort("split")
        return {
            "items": self.items.height,
            "words_per_title": mean(count_words(self.items["title"])),
            "users": self.users.height,
            "new_users": new.sum(),
            "users_without_history": (kept == 0).sum(),
            "items_per_user": mean(kept),
            "items_per_new_user": mean(kept.filter(new)),
            **self.impressions.select(**counts).row(0, named=True),
            "splits": {row.pop("split"): row for row in splits.to_dicts()},
        }


def numbered(names: pl.Expr, ids: pl.Enum) -> pl.Expr:
    """Each name's row among `ids`, or null where it has none."""
    return names.cast(ids, strict=False).to_physical().cast(pl.Int32)


def labelled_candidates(positives: Ragged, negatives: Ragged) -> dict[str, Any]:
    """The `candidates` and `labels` columns."""
    candidates = positives.extend(negatives)
    labels = candidates.with_values((candidates.columns < positives.lengths[candidates.rows]).astype(np.int8))
    return {"candidates": candidates.to_arrow(), "labels": labels.to_arrow()}


def count_words(texts: pl.Series) -> pl.Series:
    return texts.str.count_matches(r"\S+")


def mean(values: pl.Series) -> float | None:
    return round(values.sum() / len(values), 2) if len(values) else None  # type: ignore[return-value]
