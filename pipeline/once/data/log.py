"""The interaction log as flat arrays. A history is a run of its rows, and is never copied."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.schema import SPLITS

NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Positions:
    """Some users, each at one moment: their history is in the rows from `start` up to `end` of a log."""

    user: Array
    start: Array
    end: Array

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: Array) -> "Positions":
        return Positions(self.user[rows], self.start[rows], self.end[rows])


@dataclass(frozen=True)
class Log:
    """Every event, liked or not, sorted by user and then in the order in which they happened."""

    events: Ragged  # for each user, the item of each event; a slot is a row of the log
    positive: Array
    time: Array  # NO_TIME where the data has none
    split: Array  # an index into SPLITS

    def through(self, split: str) -> "Log":
        """The log as far as `split` may know it: the rows stay, but later splits have no positives."""
        return replace(self, positive=self.positive & (self.split <= SPLITS.index(split)))

    @cached_property
    def positives(self) -> Ragged:
        """Each user's positive items, oldest first."""
        return Ragged(self.events.values[self.positive], self._positives_before[self.events.offsets])

    @cached_property
    def positive_times(self) -> Array:
        """The time of each slot of `positives`."""
        times: Array = self.time[self.positive]
        return times

    def latest(self) -> Positions:
        """Every user after their last event."""
        offsets = self.events.offsets
        return Positions(np.arange(len(self.events)), offsets[:-1], offsets[1:])

    def before(self, rows: Array) -> Positions:
        """The user of each of these rows, just before that event."""
        user = np.searchsorted(self.events.offsets, rows, side="right") - 1
        return Positions(user, self.events.offsets[user], rows)

    def history_lengths(self, at: Positions) -> Array:
        return self._positives_before[at.end] - self._positives_before[at.start]

    def histories(self, at: Positions, limit: int | None) -> Ragged:
        """The newest `limit` positive items before each position, oldest first."""
        return self._newest(self.positives.values, at, limit)

    def history_times(self, at: Positions, limit: int | None) -> Ragged:
        """The time of each item of `histories`."""
        return self._newest(self.positive_times, at, limit)

    def touched(self, at: Positions) -> Ragged:
        """The items of all events before each position, liked or not."""
        return Ragged.from_runs(self.events.values, at.start, at.end)

    def _newest(self, values: Array, at: Positions, limit: int | None) -> Ragged:
        first = self._positives_before[at.start]
        stop = self._positives_before[at.end]
        return Ragged.from_runs(values, np.maximum(first, stop - (limit or stop)), stop)

    @cached_property
    def _positives_before(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.positive)])
