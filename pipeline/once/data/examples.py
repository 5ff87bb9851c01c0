"""The examples of one split: who chose what, at which position in the log, and among which items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from once.arrays.numbering import distinct
from once.arrays.ragged import Array, Ragged
from once.data.log import Positions
from once.data.users import UserBatch, UserBuilder


@dataclass(frozen=True)
class Cases:
    """The examples of one split. Each is a user at a position in the log, and the items that they chose next.

    `shown` holds an impression's candidates, or a log's target and its drawn negatives. A log's training
    examples have none.
    """

    builder: UserBuilder
    ids: pa.ChunkedArray
    at: Positions
    targets: Ragged
    shown: Ragged
    labels: Ragged  # 1 where the item of `shown` is a target
    tied: Array  # True where the target has the time of the event before it

    @staticmethod
    def of_positives(builder: UserBuilder) -> "Cases":
        """One for each positive of the builder's log."""
        log = builder.log
        rows = np.flatnonzero(log.positive)
        targets = Ragged(log.positives.values, np.arange(len(rows) + 1))
        nothing = Ragged.empty(len(rows))
        ids = pa.chunked_array([rows])
        return Cases(builder, ids, log.before(rows), targets, nothing, nothing, np.zeros(len(rows), bool))

    def __len__(self) -> int:
        return len(self.at)

    def take(self, rows: Array) -> "Cases":
        return replace(
            self,
            ids=self.ids.take(rows),
            at=self.at.take(rows),
            targets=self.targets.take(rows),
            shown=self.shown.take(rows),
            labels=self.labels.take(rows),
            tied=self.tied[rows],
        )

    def sample(self, most: int) -> Array:
        """The rows of at most `most` cases, spread evenly over all."""
        return np.linspace(0, len(self), min(most, len(self)), endpoint=False, dtype=np.int64)

    @cached_property
    def users(self) -> UserBatch:
        """Every case's user at once. For a block of them, call `builder.build`."""
        return self.builder.build(self.at)

    @property
    def new(self) -> Array:
        return self.builder.is_new(self.at)

    def items(self) -> Array:
        """The distinct items that scoring what was shown needs."""
        return distinct(self.users.history.values, self.shown.values)
