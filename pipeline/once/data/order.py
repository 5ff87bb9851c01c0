"""The order in which a log's events happened: by time, else by the file's rows, else unknown."""

import zlib
from enum import Enum

import numpy as np
import polars as pl

from once.arrays.ragged import Array
from once.storage.hashing import derive_seed

MAX_RETURNS = 0.25  # in a grouped file, the share of a group's later rows that may stand apart from it
MIN_SORTED = 0.98  # the share of neighbouring rows that must be in order for a file to count as sorted


class RowOrder(Enum):
    """What is known about the order of a log's events. Each value is how `ingest` explains it."""

    TIMED = "by time, and equal times in the file's order"
    GLOBAL = "there is no time, so the file's order is taken as the order in time"
    PER_USER = "there is no time and the rows are grouped by user, so their order holds only within a user"
    UNKNOWN = "there is no time and the rows are merely sorted by item, so each user's get a seeded order"


def find_order(log: pl.DataFrame, item_ids: pl.Series) -> RowOrder:
    """`log` has `user`, `item`, `time` and `impression`, in the file's order."""
    if not log["time"].has_nulls():
        return RowOrder.TIMED
    if _grouped(log["user"]):
        # An impression may list its items by id, and the impressions still be in order.
        merely_sorted = log["impression"].has_nulls() and _sorted_by_item(log, item_ids)
        return RowOrder.UNKNOWN if merely_sorted else RowOrder.PER_USER
    return RowOrder.UNKNOWN if _grouped(log["item"]) else RowOrder.GLOBAL


def sort_events(log: pl.DataFrame, order: RowOrder, user_ids: pl.Series, seed: int) -> pl.DataFrame:
    """Sort by user, and each user's events as they happened."""
    log = log.sort(["user", "time"] if order is RowOrder.TIMED else "user", maintain_order=True)
    if order is not RowOrder.UNKNOWN:
        return log
    user = log["user"].to_numpy()
    position = (np.arange(len(user)) - np.searchsorted(user, user)).astype(np.uint64)
    return log.sort("user", pl.Series(_scramble(random_keys(user_ids, seed, "order")[user] + position)))


def random_keys(ids: pl.Series, seed: int, label: str) -> Array:
    """A seeded 64-bit number for each id, which stays the same when other ids come or go."""
    checksums = np.fromiter((zlib.crc32(name.encode()) for name in ids), np.uint64, len(ids))
    return _scramble(checksums + np.uint64(derive_seed(seed, label)))


def _scramble(keys: Array) -> Array:
    """The output function of the SplitMix64 generator."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)


def _grouped(column: pl.Series) -> bool:
    """Whether equal values stand together, also if the file is two such files joined."""
    groups = column.n_unique()
    returns = (column != column.shift()).sum() + 1 - groups
    return len(column) > groups and returns <= min(groups, MAX_RETURNS * (len(column) - groups))


def _sorted_by_item(log: pl.DataFrame, item_ids: pl.Series) -> bool:
    """Whether each user's rows rise or fall by item id: as text, as numbers, or as in i2 before i10."""
    user = log["user"].to_numpy()
    item = log["item"].to_numpy()
    neighbours = (user[1:] == user[:-1]) & (item[1:] != item[:-1])
    ids = pl.DataFrame({"id": item_ids})
    for key in (pl.col("id"), pl.col("id").str.len_chars(), pl.col("id").cast(pl.Float64, strict=False)):
        ranks = ids.select(pl.arg_sort_by(key.alias("key"), "id").arg_sort()).to_series().to_numpy()[item]
        rising = np.count_nonzero((ranks[1:] > ranks[:-1]) & neighbours)
        if max(rising, neighbours.sum() - rising) >= MIN_SORTED * max(neighbours.sum(), 1):
            return True
    return False
