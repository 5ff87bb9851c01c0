"""What prompts may see of each user: a snapshot of their first positives.

A snapshot is made from its user's own events alone, so nobody else's rows change a prompt. It may hold
held-out targets. What is written from it is therefore shown only to the cases that come after all of it.
"""

import numpy as np
import polars as pl

from once.arrays.ragged import Ragged
from once.config.datasets import SplitName
from once.data.split import TRAIN


def take_snapshots(log: pl.DataFrame, users: int, split: SplitName) -> pl.DataFrame:
    """The first half of each user's positives, so that the second half can show what it is worth.

    `log` is sorted by user and time. The columns are those of `users.parquet`, less the id.
    """
    user = log["user"].to_numpy()
    positive = log["positive"].to_numpy()
    # A cut in time moves with other users' rows, and leaves a late user nothing before it.
    rows = np.flatnonzero(positive if split == "time" else positive & (log["split"].to_numpy() == TRAIN))
    usable = Ragged.from_lengths(rows, np.bincount(user[rows], minlength=users))
    halves = (np.bincount(user[positive], minlength=users) + 1) // 2
    lengths = np.minimum(halves, usable.lengths)
    starts = usable.offsets[:-1]
    taken = Ragged.from_runs(rows, starts, starts + lengths)

    events = np.zeros(users, np.int64)
    filled = np.flatnonzero(lengths)
    events[filled] = taken.values[taken.offsets[filled + 1] - 1] + 1 - np.searchsorted(user, filled)
    return pl.DataFrame(
        {
            "history": taken.with_values(log["item"].to_numpy()[taken.values]).to_arrow(),
            "events": events,
            "shortest": (lengths + 1) // 2,
        }
    )


def stated_snapshots(users: pl.DataFrame) -> pl.DataFrame:
    """The same columns, for users whose `history` the data set states."""
    length = pl.col("history").list.len().cast(pl.Int64)
    return users.with_columns(events=length, shortest=length)
