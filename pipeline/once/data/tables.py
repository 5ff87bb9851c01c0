"""The three tables that every reader produces and all later code reads.

items        item_id, then the text columns of TEXT_FIELDS ("" where missing). Its row is its number.
users        user_id, history: the whole snapshot that prompts draw on. Its row is its number.
impressions  split, impression_id, user, history, history_length, candidates, labels.

A history lists item numbers, oldest first. An impression keeps only the newest, and `history_length`
counts them all.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from once.data.schema import NEW_USER_CLICKS, SPLITS
from once.errors import OnceError

Split = pl.Enum(SPLITS)


@dataclass(frozen=True)
class Tables:
    items: pl.DataFrame
    users: pl.DataFrame
    impressions: pl.DataFrame

    @staticmethod
    def build(items: pl.DataFrame, log: pl.DataFrame, *, history: int) -> "Tables":
        """From a log that has `user_id` and `time` where the impressions table has `user`.

        A user's snapshot is the history of their first impression, so it precedes all their targets.
        """
        log = log.with_columns(history_length=pl.col("history").list.len().cast(pl.Int32))
        first = (
            log.select("user_id", "time", "split", "history_length")
            .with_row_index("row")
            .sort("time", "split", "history_length", "row")
            .unique("user_id", keep="first")
            .sort("user_id")
        )
        users = log.select("user_id", "history")[first["row"]]
        user = pl.col("user_id").cast(pl.Enum(users["user_id"])).to_physical().cast(pl.Int32).alias("user")
        impressions = log.select(
            "split",
            "impression_id",
            user,
            pl.col("history").list.tail(history),
            "history_length",
            "candidates",
            "labels",
        )
        ranked = (pl.col("labels").list.max() == 1) & (pl.col("labels").list.min() == 0)
        usable = impressions.filter(ranked)["split"].unique()
        for split in ("train", "validation", "test"):
            if split not in usable:
                raise OnceError(f"The {split} split has no impression with both a click and a non-click.")
        return Tables(items, users, impressions)

    def write(self, folder: Path) -> None:
        for name, table in vars(self).items():
            table.write_parquet(folder / f"{name}.parquet")

    def statistics(self, *, history: int) -> dict[str, object]:
        """The paper's Table 1, and the size of each split."""
        clicks = self.users["history"].list.len()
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


def count_words(texts: pl.Series) -> pl.Series:
    return texts.str.count_matches(r"\S+")


def mean(values: pl.Series) -> float | None:
    return round(values.sum() / len(values), 2) if len(values) else None  # type: ignore[return-value]
