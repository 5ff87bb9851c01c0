"""The users of some queries: what the log has of each, followed by this visit's clicks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.log import NO_TIME, Positions
from once.data.schema import NEW_USER_CLICKS
from once.data.users import UserBatch
from once.serving.bundle import KnownUsers
from once.serving.queries import NO_ROWS, Query


@dataclass(frozen=True)
class Visitors:
    """Builds the users that a model sees, whether it knows them or not."""

    known: KnownUsers
    generated: range  # the rows of the items that GENRE made up

    def of(self, queries: Sequence[Query]) -> tuple[UserBatch, Ragged]:
        """A user for each query, and the rows that their history rules out."""
        rows = np.array([-1 if query.user is None else query.user for query in queries])
        users, read = self.stored(rows[rows >= 0]) if rows.min() >= 0 else self._with_strangers(rows)
        if not any(len(query.visit) for query in queries):
            return users, read
        visits = Ragged.from_lists([query.visit.tolist() for query in queries])
        new = visits.where(visits.values >= self.generated.stop)
        read = read.extend(Ragged.from_lists([query.read.tolist() for query in queries]))
        return self._after(users, visits), read.extend(new).unique()

    def stored(self, rows: Array) -> tuple[UserBatch, Ragged]:
        """The same for known users with no visit."""
        builder = self.known.builder
        return builder.build(self.known.served.take(rows)), builder.excluded(self._latest.take(rows))

    def _with_strangers(self, rows: Array) -> tuple[UserBatch, Ragged]:
        known = rows >= 0
        stranger = self.known.builder.anonymous(NO_ROWS)
        if not known.any():
            return stranger.take(np.zeros(len(rows), np.int64)), Ragged.empty(len(rows))
        users, read = self.stored(rows[known])
        places = np.where(known, known.cumsum() - 1, len(users))
        return users.followed_by(stranger).take(places), Ragged.stack([read, Ragged.empty(1)]).take(places)

    def _after(self, users: UserBatch, visits: Ragged) -> UserBatch:
        """As if the log ended with these visits. A click that it has already counts once, as the later."""
        builder = self.known.builder
        rows = users.history.values
        made_up = (rows >= self.generated.start) & (rows < self.generated.stop)
        real = users.with_history(~made_up if builder.repeats else ~made_up & ~users.history.isin(visits))
        real = _extended(real, visits, visits.with_values(np.full(len(visits.values), self._now)))
        still_new = (real.history.lengths <= NEW_USER_CLICKS) | (visits.lengths == 0)
        generated = users.with_history(made_up & still_new[users.history.rows])
        real = real.newest(builder.history) if builder.history else real
        return _extended(real, generated.history, generated.times)

    @cached_property
    def _latest(self) -> Positions:
        return self.known.builder.log.latest()

    @cached_property
    def _now(self) -> int:
        return int(self.known.builder.log.time.max(initial=NO_TIME))


def _extended(users: UserBatch, items: Ragged, times: Ragged) -> UserBatch:
    return replace(users, history=users.history.extend(items), times=users.times.extend(times))
